"""One battery over all six domains."""

import pickle
import sys
from collections import defaultdict
from copy import deepcopy
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import qpwm
from qpwm.envs import ENVS, LADDER
from qpwm.envs.environment import WAIT
from qpwm.study.agent.planning.evaluation import evaluate_policy
from qpwm.study.config.loading import load_settings
from qpwm.study.config.suite import SUITE
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.compiler import compile_split, compile_training_split
from qpwm.tasks.finite.policies import success_chances
from tests.conftest import FINITE, domain_of, policies_of, splits_of, task_of

# horizon, actions, training episodes, observation, probes, BD-S head
PUBLISHED = {
    "gridworld": (50, 5, 20_000, (4,), 6, "gaussian"),
    "keybox": (50, 4, 20_000, (14,), 6, "categorical"),
    "cartpole": (200, 2, 10_000, (4,), 6, "mixture"),
    "visual-gridworld": (50, 5, 20_000, (64, 64, 3), 6, "gaussian"),
    "miniworld": (100, 4, 10_000, (64, 64, 3), 9, "gaussian"),
    "minigrid": (100, 3, 10_000, (7, 7, 3), 7, "categorical"),
}
SPLITS = [(name, split) for name in FINITE for split in ("id", "shift", "delay")]
SPLITS += [("ring", "id"), ("ring", "shift"), ("visual-ring", "shift")]
ALL_SPLITS = [*SPLITS, ("cartpole", "id"), ("cartpole", "shift")]


def make(name, split="id", **options):
    domain_of(name)
    return gymnasium.make(f"qpwm/{ENVS[name].environment}-v0", split=split, **options)


@cache
def compiled(name, split):
    return compile_split(domain_of(name), split)


def steps(env, actions):
    taken = []
    for action in actions:
        taken.append(env.step(int(action)))
        if taken[-1][2]:
            break
    return taken


@pytest.mark.parametrize("name", SUITE)
def test_sizes_are_the_published_ones(name):
    task, env = task_of(name), make(name)
    if name in FINITE:
        tests = domain_of(name).tests
        assert len({(test.probe, test.continuation) for test in tests}) == 100
        n_probes = len({test.probe for test in tests})
    else:
        n_probes = len(np.unique(task.tests.parameters))
    sizes = task.simulator.horizon, env.action_space.n, task.train_episodes
    shape, head = env.observation_space.shape, task.belief_target.head
    assert (*sizes, shape, n_probes, head) == PUBLISHED[name]
    assert env.spec.max_episode_steps == task.simulator.horizon
    assert task.validation_episodes * 10 == task.train_episodes
    assert task.tests.weights.tolist() == [0.01] * 100


@pytest.mark.filterwarnings("ignore:.*infinity")  # Gymnasium's own CartPole has unbounded speeds
@pytest.mark.parametrize(("name", "split"), ALL_SPLITS)
def test_passes_the_gymnasium_checker(name, split):
    env = make(name, split, render_mode="rgb_array").unwrapped
    check_env(env, skip_render_check=True)
    assert (env.render().dtype, env.render().shape[2]) == (np.uint8, 3)


@pytest.mark.parametrize("name", SUITE)
def test_a_seed_fixes_an_episode_and_rewards_lie_in_the_unit_interval(name):
    envs, starts = [make(name), make(name)], set()
    for seed in range(10):
        actions = np.random.default_rng(seed).integers(envs[0].action_space.n, size=40)
        first, second = ([env.reset(seed=seed), *steps(env, actions)] for env in envs)
        np.testing.assert_equal(first, second)
        assert all(0 <= step[1] <= 1 for step in first[1:])
        envs[0].reset(seed=seed)
        starts.add(envs[0].unwrapped.get_state())
    assert len(starts) > 1


@pytest.mark.parametrize("name", SUITE)
def test_a_saved_state_goes_on_the_same_in_another_environment(name):
    source, target = make(name).unwrapped, make(name).unwrapped
    for seed in range(10):
        actions = np.random.default_rng(seed).integers(source.action_space.n, size=40)
        source.reset(seed=seed), target.reset(seed=seed + 100)
        steps(source, actions[:5])
        target.set_state(source.get_state())
        source.np_random, target.np_random = np.random.default_rng(0), np.random.default_rng(0)
        np.testing.assert_equal(steps(source, actions[5:]), steps(target, actions[5:]))


@pytest.mark.parametrize(("name", "split"), SPLITS)
def test_tables_agree_with_the_environment_step_for_step(name, split):
    env, rng, (tables, states) = make(name, split), np.random.default_rng(0), compiled(name, split)
    assert 0 <= tables.reward.min() < tables.reward.max() <= 1
    frames = tables.observations[tables.emission.values[:, 0]]
    for episode in range(100):
        observation, _ = env.reset(seed=episode)
        state = states.index(env.unwrapped.get_state())
        assert state in tables.start.row(0) and np.array_equal(frames[state], observation)
        for time in range(1, tables.horizon + 1):
            action = rng.integers(tables.n_actions)
            observation, reward, terminated, truncated, info = env.step(action)
            assert reward == tables.reward[state, action]
            (state,) = tables.transition.row(state * tables.n_actions + action)
            assert (terminated, info["success"]) == (tables.terminal[state], tables.success[state])
            assert truncated == (time == tables.horizon)
            assert np.array_equal(frames[state], observation)
            if terminated:
                break


@pytest.mark.parametrize(
    ("name", "training", "held_out"),
    [
        ("gridworld", "goal (1, 1)|goal (1, 5)|goal (5, 1)", "goal (5, 5)"),
        ("visual-gridworld", "goal (1, 1)|goal (1, 4)|goal (4, 1)", "goal (4, 4)"),
        ("miniworld", "on the desk|on the shelf|on the table", "on the cabinet"),
        ("minigrid", "key top-left|key top-right", "key bottom-centre"),
        ("keybox", "A", "B"),
    ],
)
def test_the_splits_hold_the_published_values(name, training, held_out):
    describe = (lambda s: "ABC"[s.key_room]) if name == "keybox" else domain_of(name).describe
    for split, values in {"id": training, "delay": training, "shift": held_out}.items():
        starts = make(name, split).unwrapped.start_states()
        assert set(map(describe, starts)) == set(values.split("|"))


@pytest.mark.parametrize("name", FINITE)
def test_the_metric_separates_just_the_cues_that_call_for_different_choices(name):
    task, (_, states) = task_of(name), compile_training_split(domain_of(name))
    just_cued = [i for i, state in enumerate(states) if state.held == WAIT - 1]
    responses = np.stack(list(task.tests.state_responses(task.simulator)), axis=1)[just_cued]
    spread = responses[..., :-1] + responses[..., -1:] / task.tests.n_outcomes
    distances = np.abs(spread[:, None] - spread).sum(-1) @ task.tests.weights / 2
    choice = task.belief_target.of_state[just_cued]
    differ = choice[:, None] != choice
    assert distances[differ].min() > 0.1 and distances[~differ].max() < 0.01


def forgetful_bound(tables):
    """The best success of an agent that recalls all but what it saw while no action had any effect.

    A memoryless policy is such an agent, so it cannot do better. This walks the tables apart from
    the library's filter.
    """
    following = tables.transition.values.reshape(tables.reward.shape)
    seen = tables.emission.values[:, 0]
    powerless = (following == following[:, :1]).all(1) & ~tables.terminal
    seen = np.where(powerless, -1, seen)

    @cache
    def best(mass, steps):
        groups = defaultdict(lambda: defaultdict(float))
        won = sum(weight for state, weight in mass if tables.success[state])
        for state, weight in mass:
            if steps and not tables.terminal[state]:
                groups[seen[state]][state] += weight
        for group in groups.values():
            won += max(
                best(tuple(sorted((following[s, a], w) for s, w in group.items())), steps - 1)
                for a in range(tables.n_actions)
            )
        return won

    return best(tuple(tables.start.row(0).items()), tables.horizon)


@pytest.mark.parametrize(("name", "split"), SPLITS)
def test_the_optimum_beats_the_proved_memoryless_bound_by_25_points(name, split):
    evaluated = splits_of(name).splits[split]
    assert forgetful_bound(evaluated.prior) == pytest.approx(evaluated.memoryless)
    graph = BeliefGraph(evaluated.prior)
    chances = success_chances(graph)[0].max(1)
    starts = graph.branches(graph.BEFORE_START, -1).values()
    assert sum(chance * chances[node] for chance, node in starts) >= evaluated.memoryless + 0.25


@pytest.mark.parametrize(("name", "split"), ALL_SPLITS)
@pytest.mark.full
def test_cem_on_the_simulator_is_within_10_points_of_the_optimum(name, split):
    s, evaluated, cued = load_settings(), splits_of(name).splits[split], {}
    for agent, policy in policies_of(evaluated, s).items():
        played = evaluate_policy(evaluated, policy, 0, "validation", 60)
        cued[agent] = played["success"][played["cued"]].mean()
        assert agent != "optimal" or not played["timeout"].any()
    assert cued["optimal"] == 1 and cued["simulator-cem"] >= 0.9 and cued["random"] < 0.6


@pytest.mark.parametrize("name", SUITE)
def test_a_mistyped_split_or_action_says_what_is_valid(name):
    with pytest.raises(qpwm.QpwmError, match="Did you mean 'shift'"):
        make(name, "shifted")
    with pytest.raises(qpwm.QpwmError, match="Actions are 0 to"):
        make(name).unwrapped.step(7)


def test_minigrid_is_the_real_package():
    from minigrid.minigrid_env import MiniGridEnv

    grid = make("minigrid").unwrapped
    assert np.array_equal(grid.reset(seed=0)[0], MiniGridEnv.gen_obs(grid)["image"])


def test_miniworld_says_why_it_cannot_draw_and_recovers(tmp_path, monkeypatch):
    domain_of("miniworld")
    from qpwm.envs import miniworld_views as views

    view = views.View((0, 0, 0), (0, 1, 2, 3), True, None, None, None)
    (tmp_path / "pyglet.py").write_text("raise OSError('no driver')")
    views._painter.cache_clear()
    with monkeypatch.context() as patch, pytest.raises(qpwm.QpwmError, match="no driver"):
        patch.syspath_prepend(tmp_path)
        views.frame_of.__wrapped__(view)
    assert views.frame_of.__wrapped__(view).std() > 10


@pytest.mark.parametrize("name", ENVS)
@pytest.mark.parametrize("copy", [deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_its_original(name, copy):
    (env := domain_of(name).make("id", "rgb_array")).reset(seed=0)
    env.step(0), env.render()
    other, actions = copy(env), np.random.default_rng(0).integers(env.action_space.n, size=12)
    np.testing.assert_equal(
        *([steps(each, actions), each.render(), each.reset()] for each in (env, other))
    )


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", [name for name in ENVS if name not in LADDER])
def test_both_vector_modes_play_the_same_episodes(name):
    env = make(name)
    if name == "miniworld":  # so that it draws both before the fork and after it
        sys.modules["qpwm.envs.miniworld_views"].frame_of.cache_clear()
    env.reset(seed=99)
    played = []
    for mode in "async", "sync":
        envs = gymnasium.make_vec(f"qpwm/{ENVS[name].environment}-v0", 2, mode, split="all")
        actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(30, 2))
        played.append([envs.reset(seed=0)[0], *(envs.step(pair)[:4] for pair in actions)])
        envs.close()
    np.testing.assert_equal(*played)


@pytest.mark.parametrize("name", SUITE)
def test_nothing_is_rendered_without_a_mode(name):
    (env := make(name)).reset(seed=0)
    with pytest.warns(UserWarning, match="render_mode"):
        assert env.render() is None


def test_cartpole_starts_within_the_bounds_that_reset_is_given():
    start, _ = make("cartpole").reset(seed=0, options={"low": 0.1, "high": 0.11})
    assert ((start >= 0.1) & (start <= 0.11)).all()
