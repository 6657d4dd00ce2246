from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from qpwm import QpwmError
from qpwm.study.agent.objectives import is_supervised, md
from qpwm.study.agent.training.adam import Adam
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import SUITE
from tests.conftest import CONDITIONS, VARIANTS, data_for
from tests.reference.training import one_seed, reference_terms


def trained(trainer):
    list(trainer.run())
    return trainer


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


# All on GridWorld; elsewhere those whose head depends on the domain, and a pairwise one.
CASES = [("gridworld", condition) for condition in CONDITIONS + VARIANTS]
CASES += [("cartpole", "ph"), ("cartpole", "tr-mean-only"), ("minigrid", "tdmpc-qp")]
CASES += [("visual-gridworld", "stress-conv"), ("cartpole", "tr-shuffled")]
CASES += [(name, condition) for name in list(SUITE)[1:] for condition in ("tr", "bds", "qp")]


def gradients_of(loss, learner):
    names, weights = zip(*learner.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, weights), strict=True))


@pytest.mark.parametrize(("name", "condition"), CASES)
def test_losses_and_gradients_equal_those_of_padded_episodes(
    make_trainer, float64, monkeypatch, name, condition
):
    """Both in plain PyTorch, and with the GPU's fixed shapes and hand-written backward pass."""
    data = data_for(name, condition)
    monkeypatch.setattr(md, "_PAIRS_AT_ONCE", 50)  # several blocks, the last one short
    plain, as_on_gpu = (
        make_trainer(condition, seeds=[3, 4], static=static, on=data, auxiliary_batch=16)
        for static in (False, True)
    )
    draws, expected = [plain.batches.draw(seed, 0) for seed in plain.seeds], []
    for m, draw in enumerate(draws):
        learner = one_seed(plain.learner, m)
        terms = reference_terms(learner, plain.config, data, draw)
        expected.append((terms, gradients_of(terms["loss"], learner)))

    for trainer in plain, as_on_gpu:
        terms = trainer.learner(*trainer.batches.pack(draws))
        gradients = gradients_of(terms["loss"].sum(), trainer.learner)
        for m, (right_terms, right_gradients) in enumerate(expected):
            assert_close(
                {key: terms[key][m] for key in right_terms}, right_terms, rtol=1e-7, atol=1e-9
            )
            found = {key: stack[m : m + 1] for key, stack in gradients.items()}
            assert_close(found, right_gradients, rtol=1e-6, atol=1e-9)


def has_fused_update(condition):
    definition = load_settings().definitions[condition]
    objective = definition.objective
    return definition.backbone == "rssm" and (not objective or is_supervised(objective))


@pytest.mark.parametrize(("name", "condition"), [c for c in CASES if has_fused_update(c[1])])
def test_the_compiled_update_gives_the_plain_losses_and_gradients(make_trainer, name, condition):
    """No size is a multiple of a register's, and MD's 300 pairs are more than one block."""
    data, size = data_for(name, condition), {"deterministic": 37, "stochastic": 19, "hidden": 70}
    trainer = make_trainer(condition, seeds=[3, 4], on=data, model=size, auxiliary_batch=25)
    trainer.update()  # so that gradients left from an earlier batch would show
    draws = [trainer.batches.draw(seed, 1) for seed in trainer.seeds]
    plain = deepcopy(trainer.learner)  # since QP's scale moves with each call
    expected = plain(*trainer.batches.pack(draws))
    terms, gradients = trainer._fused(draws)

    assert_close(terms, expected, rtol=1e-4, atol=1e-6)
    plain_gradients = gradients_of(expected["loss"].sum(), plain)
    for found, (key, right) in zip(gradients, plain_gradients.items(), strict=True):
        errors, sizes = (found - right).norm(dim=(1, 2)), right.norm(dim=(1, 2))
        assert (errors <= 1e-3 * sizes + 1e-6).all(), key


@pytest.mark.parametrize("name", ["gridworld", "minigrid"])
def test_the_smallest_compiled_model_follows_the_plain_one(make_trainer, name):
    data, size = data_for(name, "md"), dict.fromkeys(["deterministic", "stochastic", "hidden"], 1)
    trainer, plain = (
        make_trainer("md", fast=fast, on=data, model=size, batch=1) for fast in (True, False)
    )
    for _ in range(5):
        assert trainer.update()[0].item() == pytest.approx(plain.update()[0].item(), rel=1e-4)


def test_adam_is_that_of_torch():
    weight, *gradients = torch.randn(6, 2, 3, 5, generator=torch.Generator().manual_seed(0))
    ours, theirs = Adam([weight.clone()], 0.01), torch.optim.Adam([weight], 0.01)
    for gradient in gradients:
        weight.grad = gradient
        theirs.step()
        ours.step([gradient])
    assert_close(ours.weights, [weight])


@pytest.mark.parametrize("condition", ["md", "qp"])
def test_threads_do_not_change_a_compiled_run(make_trainer, monkeypatch, condition):
    alone = trained(make_trainer(condition, [1, 2, 3], updates=6))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert same(trained(make_trainer(condition, [1, 2, 3], updates=6)).state(), alone.state())


@pytest.mark.parametrize("condition", CONDITIONS)
def test_compiled_updates_follow_the_plain_ones(make_trainer, condition):
    trainer, plain = make_trainer(condition), make_trainer(condition, fast=False)
    assert trainer._fused and not plain._fused
    for _ in range(10):
        assert trainer.update()[0].item() == pytest.approx(plain.update()[0].item(), rel=1e-4)
    assert_close(trainer.learner.state_dict(), plain.learner.state_dict(), rtol=0, atol=2e-4)


@pytest.mark.parametrize("condition", [*CONDITIONS, "qp-shuffled", "bisimulation", "tdmpc-qp"])
def test_a_seed_does_not_depend_on_its_stack(make_trainer, float64, condition):
    alone = trained(make_trainer(condition, [5], updates=5))
    stacked = trained(make_trainer(condition, [1, 5, 9], updates=5))
    middle = {name: weight[1:2] for name, weight in stacked.snapshots.items()}
    assert_close(middle, alone.snapshots, rtol=0, atol=1e-8)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_same_seed_gives_the_same_weights(make_trainer, condition):
    first, again, other = (trained(make_trainer(condition, [s], updates=6)) for s in (1, 1, 2))
    assert same(first.state(), again.state())
    assert not same(first.snapshots, other.snapshots)


def test_methods_share_initial_weights_and_batches(make_trainer):
    base, qp, *others = (make_trainer(name) for name in ["base", "qp", *CONDITIONS[1:]])
    for other in others:
        assert same(other.learner.model.state_dict(), base.learner.model.state_dict())
        draw = other.batches.draw(0, 7)
        assert draw.episodes.tolist() == base.batches.draw(0, 7).episodes.tolist()
        assert torch.equal(draw.noise, base.batches.draw(0, 7).noise)
        assert draw.rows.tolist() == qp.batches.draw(0, 7).rows.tolist()
    assert base.batches.draw(0, 7).episodes.tolist() != base.batches.draw(0, 8).episodes.tolist()


def test_a_supervised_history_is_sampled_like_the_replay_up_to_its_last_step(make_trainer):
    """With no noise in them, RNC shrank their latents alone, and the agent planned from those."""
    batches = make_trainer("rnc", auxiliary_batch=64).batches
    draw = batches.draw(0, 0)
    histories = draw.history_noise.split(batches.lengths[batches.n_episodes + draw.rows].tolist())
    assert not any(noise[-1].any() for noise in histories)
    earlier = torch.cat([noise[:-1] for noise in histories])
    assert earlier.all() and earlier.std().item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("condition", "stop"), [("md", 3), ("qp", 15), ("qp", 28)])
def test_a_resumed_run_equals_an_undisturbed_one(make_trainer, condition, stop):
    stopped, resumed = make_trainer(condition), make_trainer(condition)
    assert stop in stopped.run() and stopped.done == stop
    resumed.restore(stopped.state())
    assert same(trained(resumed).state(), trained(make_trainer(condition)).state())


def test_the_log_holds_means_between_its_entries(make_trainer):
    by_hand = make_trainer("qp")
    losses = [by_hand.update()[0].item() for _ in range(30)]
    logged = {u: v for u, term, v in trained(make_trainer("qp")).losses(0) if term == "loss"}
    spans = {15: losses[:15], 25: losses[15:25], 30: losses[25:]}
    assert logged == pytest.approx({update: sum(s) / len(s) for update, s in spans.items()})


def test_a_diverged_run_stops_and_names_its_seed(make_trainer, data):
    poisoned = replace(data.experience, rewards=data.experience.rewards * float("nan"))
    with pytest.raises(QpwmError, match="Seed 7 diverged"):
        trained(make_trainer("base", [7], on=data._replace(experience=poisoned)))
