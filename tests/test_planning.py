from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot
from torch.testing import assert_close

from benchmarks.peers.layers import StockRSSM
from qpwm.streams import stream
from qpwm.study.agent.models.diagnostics import encode, open_loop_errors
from qpwm.study.agent.models.inference import RecurrentInference
from qpwm.study.agent.planning.cem import cem, gaussian_cem, plan_draws
from qpwm.study.agent.planning.evaluation import evaluate_model, evaluate_policy, split_of
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.agent.planning.scoring import score_densely
from qpwm.study.agent.training.batches import VectorActionExperience
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.config.suite import SUITE
from qpwm.study.fast.planning import PrefixTree, PruningScorer
from qpwm.tasks.collection import collect_replay
from qpwm.tasks.episodes import random_policy
from tests.conftest import data_of, inference_of
from tests.reference import planning as naive
from tests.reference.training import final_latents

CEM = PlannerSettings(horizon=8, population=40, iterations=4, elites=6)


@pytest.fixture(scope="module", params=["base", "tdmpc-value"])
def trainer(make_trainer, request):
    """Trained just enough that some imagined episodes end and others go on."""
    trainer = make_trainer(request.param, updates=400, learning_rate=0.02, batch=16)
    list(trainer.run())
    return trainer


def both_models(trainer, dtype):
    """Return the inference model that the study uses, and the plain one with the same weights."""
    stack = trainer.learner.model
    weights = {name: weight[0].to(dtype) for name, weight in stack.weights().items()}
    return inference_of(trainer, dtype), RecurrentInference(type(stack), weights)


def every_return(tree, plans):
    return torch.from_numpy(tree.returns(plans.numpy(), np.ones(plans.shape[:2], bool)))


def roots_of(model, data, count):
    return encode(model, data.experience.bank, data.supervision.histories)[:count]


def test_the_rssm_steps_as_torchs_gru_cell_and_linear_layers_do(make_trainer, data, float64):
    trainer = make_trainer("base")
    stock, frames = StockRSSM(trainer.learner.model), data.experience.bank[:6]
    latents, actions = torch.linspace(-1, 1, 96).view(6, 16), torch.arange(-1, 5)
    h, z = latents.split(stock.sizes, dim=1)
    h = stock.gru(torch.cat([z, one_hot(actions + 1)[:, 1:]], dim=1), h)  # zeros for NO_ACTION
    posterior = stock.posterior(torch.cat([h, stock.encoder(torch.tensor(frames).double())], dim=1))
    observed, imagined = (
        torch.cat([h, q.chunk(2, dim=1)[0]], dim=1) for q in (posterior, stock.prior(h))
    )
    outcome = stock.reward(latents)[:, 0], stock.continuation(latents)[:, 0].sigmoid()
    for model in both_models(trainer, torch.float64):
        assert_close(model.observe(latents, actions, model.embed(frames)), observed)
        assert_close(model.imagine(latents[1:], actions[1:]), imagined[1:])
        assert_close(model.outcome(latents), outcome)
        assert_close(model.value(latents), stock.value(latents)[:, 0])
        assert_close(model.predicted_features(latents), stock.observation(latents))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_both_scorers_give_the_reference_returns(trainer, data, dtype, tolerance):
    model, plain = both_models(trainer, dtype)
    roots = roots_of(model, data, 8)
    horizon = 16  # how many plans end varies with training's rounding, and at 8 it can be too few
    tree = PrefixTree(model, roots, 0.9, capacity=3 * 40 * horizon)
    for seed in (0, 1, 0):  # later calls find prefixes that earlier ones stepped
        plans = torch.randint(5, (8, 40, horizon), generator=torch.Generator().manual_seed(seed))
        expected = torch.stack(
            [naive.returns(plain, *inputs, 0.9) for inputs in zip(roots, plans, strict=True)]
        )
        assert_close(every_return(tree, plans).to(dtype), expected, rtol=0, atol=tolerance)
        assert_close(score_densely(model, roots, 0.9, plans), expected, rtol=0, atol=tolerance)

    # Some plans ended before their last action, so that it no longer matters, and some did not.
    plans[..., -1] = (plans[..., -1] + 1) % 5
    unchanged = (score_densely(model, roots, 0.9, plans) - expected).abs() < tolerance / 10
    assert 0.05 < unchanged.double().mean() < 0.95


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=["torch", "compiled"])
def test_both_planners_choose_the_reference_actions(trainer, data, dtype):
    model, plain = both_models(trainer, dtype)
    roots, draws = roots_of(model, data, 60), plan_draws(CEM, 0, np.arange(60), 0)
    expected = [
        naive.cem(plain, *inputs, CEM.elites, 0.9) for inputs in zip(roots, draws, strict=True)
    ]
    assert len(set(expected)) > 2
    planner = Planner(model, CEM, 0.9)
    for plan in planner, planner.plan_densely:
        # In single precision, rounding may swap two plans of nearly equal return.
        assert (plan(roots, draws).numpy() != expected).sum() <= 2 * (dtype == torch.float32)


@pytest.mark.parametrize("iterations", [1, 2, 3, 8])
def test_leaving_plans_out_changes_no_action(trainer, data, iterations):
    model = both_models(trainer, torch.float32)[0]
    draws = plan_draws(replace(CEM, iterations=iterations), 1, np.arange(200), 0)
    whole, lazy = (
        PrefixTree(model, roots_of(model, data, 200), 0.9, draws[0].numel()) for _ in range(2)
    )
    scorers = partial(every_return, whole), PruningScorer(lazy, 200, iterations)
    assert torch.equal(*(cem(score, draws, 5, CEM.elites) for score in scorers))
    assert (lazy._size < whole._size) == (iterations > 1)


def test_threads_change_no_action(trainer, data, monkeypatch):
    planner = Planner(model := both_models(trainer, torch.float32)[0], CEM, 0.9)
    inputs = roots_of(model, data, 200), plan_draws(CEM, 1, np.arange(200), 0)
    alone = planner(*inputs)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert torch.equal(planner(*inputs), alone)


def test_the_compiled_step_equals_the_reference_at_odd_sizes(make_trainer, data):
    trainer = make_trainer("base", model={"deterministic": 37, "stochastic": 19, "hidden": 70})
    model, plain = both_models(trainer, torch.float32)
    states, out, rng = roots_of(model, data, 9), torch.empty(53, 56), np.random.default_rng(0)
    parents, actions = rng.integers(9, size=53), rng.integers(5, size=53)
    outcomes = torch.empty(2, 53, dtype=torch.float64)
    model.branch(states.numpy(), parents, actions, out.numpy(), outcomes.numpy())
    assert_close(out, expected := plain.imagine(states[parents], torch.tensor(actions)))
    assert_close(tuple(outcomes.float()), plain.outcome(expected))


def test_batched_evaluation_plays_the_reference_episodes(trainer, data, gridworld_splits):
    (model, plain), split = both_models(trainer, torch.float64), gridworld_splits.splits["id"]
    ours = evaluate_model(split, Planner(model, CEM, 0.9), 3, "id", 5)
    key = stream(3, "planner", "id")
    policy = naive.plain_policy(plain, split.simulator.observations, CEM, 0.9, key)
    np.testing.assert_equal(ours, evaluate_policy(split, policy, 3, "id", 5))


@pytest.mark.parametrize("name", SUITE)
def test_the_deployed_state_is_the_one_that_objectives_shape(make_trainer, name):
    data = data_of(name)
    trainer = make_trainer("base", on=data)
    bank, histories = data.experience.bank, data.supervision.histories
    expected = final_latents(trainer.learner.model, bank, histories, np.arange(40))
    for model in both_models(trainer, torch.float32):
        assert_close(encode(model, bank, histories)[:40], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("trainer", ["base"], indirect=True)
def test_open_loop_errors_equal_a_plain_loop(trainer, data, task):
    model, plain = both_models(trainer, torch.float64)
    replay = collect_replay(task, load_settings({"preset": "smoke"}).replay, 0, "validation")
    bank, histories, errors = data.experience.bank, replay.histories, []
    for i, length in enumerate(histories.lengths):
        latent, first = plain.start(1), histories.offsets[i]
        for step in range(first, first + length):
            action, frame = (
                torch.tensor(histories.actions[[step]]),
                bank[histories.observations[[step]]],
            )
            if step - first < max(1, length - 10):
                latent = plain.observe(latent, action, plain.embed(frame))
                continue
            latent = plain.imagine(latent, action)
            frame_error = plain.predicted_features(latent) - torch.tensor(frame)  # they are raw
            reward_error = plain.outcome(latent)[0] - replay.rewards[step]
            errors.append([frame_error.square().mean().item(), reward_error.square().item()])
    measured = open_loop_errors(model, bank, replay, 10)
    assert list(measured.values()) == pytest.approx(np.mean(errors, axis=0))


def test_cem_finds_a_plan_that_random_shooting_would_miss():
    settings = PlannerSettings(horizon=10, population=200, iterations=10, elites=20)
    wanted, tried = torch.arange(10) % 5, []

    def score(plans):
        tried.append((plans == wanted).sum(-1))
        return tried[-1]

    assert cem(score, plan_draws(settings, 0, np.arange(20), 0), 5, 20).tolist() == [0] * 20
    assert tried[0].max() < 10 and tried[-1].double().mean() > 9.8


def test_policies_meet_matched_episodes_and_validation_has_its_own(gridworld_splits):
    def starts(seed, split, key):
        policy = random_policy(5, key)
        return evaluate_policy(split_of(gridworld_splits, split), policy, seed, split, 2000)["cued"]

    assert np.array_equal(starts(0, "id", 1), starts(0, "id", 2))
    assert not np.array_equal(starts(0, "id", 1), starts(1, "id", 1))
    assert not np.array_equal(starts(0, "id", 1), starts(0, "validation", 1))
    assert starts(0, "id", 1).mean() == pytest.approx(0.8, abs=0.03)


def test_standing_still_is_a_time_out(gridworld_splits):
    played = evaluate_policy(
        gridworld_splits.splits["id"], lambda _, e, *__: e * 0 + 4, 0, "id", 10
    )
    assert played["timeout"].all() and not played["success"].any() and set(played["steps"]) == {50}


def test_gaussian_cem_finds_a_known_optimum_for_each_episode():
    best = torch.tensor([[0.6, -0.3], [-1.5, 0.0]])  # the second lies beyond a bound
    draws = plan_draws(PlannerSettings(3, 200, 8, 20), 0, np.arange(2), 0, size=2)
    actions = gaussian_cem(
        lambda plans: -(plans - best[:, None, None]).square().sum((2, 3)), draws, 20
    )
    torch.testing.assert_close(actions, best.clamp(-1, 1), atol=0.08, rtol=0)


@pytest.mark.parametrize("condition", ["base", "tdmpc-value"])
def test_one_hot_vectors_train_and_step_as_the_choices_do(make_trainer, data, condition, float64):
    """So the plain reference for choices is one for vectors too."""
    replay, vector_of = data.experience.histories, np.eye(6, 5, dtype=np.float32)
    vectors = replace(data.experience, histories=replace(replay, actions=vector_of[replay.actions]))
    as_vectors = data._replace(
        experience=VectorActionExperience(*vars(vectors).values(), np.ones((2, 5)))
    )
    trainers = make_trainer(condition), make_trainer(condition, on=as_vectors)
    for _ in range(2):
        torch.testing.assert_close(*(trainer.update() for trainer in trainers))
    first, second = map(inference_of, trainers)
    states = encode(first, vectors.bank, replay)[:5]
    torch.testing.assert_close(states, encode(second, vectors.bank, vectors.histories)[:5])
    torch.testing.assert_close(
        first.imagine(states, torch.arange(5)), second.imagine(states, torch.eye(5))
    )
