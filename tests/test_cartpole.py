"""The fast equations, kernel and filter against Gymnasium's CartPole."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from scipy.stats import norm

from qpwm.envs.cartpole import DOMAIN, DYNAMICS, CartPole
from qpwm.envs.cartpole.physics import VELOCITY_NOISE
from qpwm.tasks.continuous.responses import build_returns
from qpwm.tasks.continuous.simulator import Continuous
from qpwm.tasks.episodes import play
from qpwm.tasks.responses.profiles import RETURN_LEVELS
from tests.conftest import data_of
from tests.reference.rollouts import plain_returns

SYSTEM, TESTS = DOMAIN.task.simulator, DOMAIN.task.tests


def gymnasium_step(visible, mass, action):
    env = CartPole()
    env.set_state((*map(float, visible), mass, 0))
    return CartPoleEnv.step(env, int(action))[2], env.state


def balanced(system, count):
    def policy(time, episodes, states, seen):
        return system.expert_policy(DOMAIN.task.experts, 0 * episodes, states).argmax(1)

    return play(system, policy, count, 0)


def test_the_masses_are_the_published_ones():
    splits = DOMAIN.splits
    masses = {name: split.simulator.parameters.tolist() for name, split in splits.items()}
    assert masses == {"id": [0.8, 1.0, 1.2], "shift": [0.6, 1.4]}
    probes, counts = np.unique(TESTS.parameters, return_counts=True)
    assert (probes[:5].tolist(), counts.tolist()) == ([0.7, 0.85, 1, 1.15, 1.3], [4] * 5 + [80])


def test_the_equations_and_noise_are_the_environments():
    rng, env = np.random.default_rng(0), CartPole()
    states = rng.uniform(-1, 1, (2000, 5)) * [2.5, 2, 0.22, 2, 0.4] + [0, 0, 0, 0, 1]
    actions, errors = rng.integers(2, size=2000), []
    after, rewards = SYSTEM.step(states, actions, 0, np.arange(2000), 0)
    means = DYNAMICS.mean_step(states[:, :4], states[:, 4], actions)
    env.reset(seed=0)
    for i, state in enumerate(states):
        failed, expected = gymnasium_step(state[:4], state[4], actions[i])
        assert means[i] == pytest.approx(expected, abs=1e-12) and failed == SYSTEM.ended(
            after[i, None]
        )
        env.set_state((*state, 0))
        assert env.step(actions[i])[1] == pytest.approx(rewards[i])
        errors.append(env.state - expected)
    for noise in (np.array(errors), after[:, :4] - means):
        assert noise.std(0) == pytest.approx(DYNAMICS.noise, rel=0.05, abs=1e-12)


@pytest.mark.parametrize("start", [(0.01, 0, -0.02, 0.1), (2.3, 1, 0.1, -0.5)])
def test_the_kernel_follows_gymnasium_step_for_step(start):
    """Cut at every length, so that each step's reward is compared."""
    rng = np.random.default_rng(0)
    masses = rng.uniform(0.6, 1.4, (100, 2)).astype(np.float32)
    noise = (DYNAMICS.noise[:, None] * rng.normal(size=(100, 30, 4, 2))).astype(np.float32)
    for length in range(1, 31):
        tests = replace(TESTS, lengths=TESTS.lengths.clip(max=length))
        fast, steps = DYNAMICS.roll_out(np.float32(start), masses, tests, noise)
        plain, plain_steps = plain_returns(CartPole(), start, masses, tests, noise)
        assert np.allclose(fast, plain, atol=1e-4) and steps == plain_steps
    assert steps < 2 * TESTS.lengths.sum()  # some rollouts failed


def test_the_filter_is_bayes_rule_on_gymnasiums_step():
    histories = data_of("cartpole").supervision.histories
    posteriors = DOMAIN.task.posteriors(histories)
    for h in range(20):
        (seen, actions), weights = histories[h], np.ones(3)
        for before, action, after in zip(seen, actions, seen[1:], strict=False):
            for i, mass in enumerate(SYSTEM.parameters):
                errors = after - gymnasium_step(before, mass, action)[1]
                weights[i] *= norm.pdf(errors[[1, 3]] / VELOCITY_NOISE).prod()
        assert posteriors.probabilities[h] == pytest.approx(weights / weights.sum(), abs=1e-9)
        assert posteriors.visible[h].tolist() == seen[-1]


def test_the_posterior_takes_10_to_30_steps_to_settle():
    episodes, rows = balanced(SYSTEM, 300), np.arange(300)
    truth = np.searchsorted(SYSTEM.parameters, episodes.states[episodes.histories.offsets[:-1], 4])

    def on_truth(steps):
        prefixes = episodes.histories.prefixes(rows, np.full(300, steps + 1))
        return np.median(DOMAIN.task.posteriors(prefixes).probabilities[rows, truth])

    assert on_truth(9) < 0.9 < on_truth(30)


@pytest.mark.parametrize("mass", [0.6, 0.8, 1.0, 1.2, 1.4])
def test_one_memoryless_controller_balances_every_mass(mass):
    assert not balanced(Continuous("cartpole", np.array([mass]), 200), 200).terminal.any()


def test_returns_fork_from_the_posterior_and_do_not_depend_on_threads():
    posteriors = data_of("cartpole").posteriors

    def built(beliefs, threads=1):
        out = np.zeros((len(beliefs), 100, 20), np.uint16)
        build_returns(SYSTEM, TESTS, beliefs, 20, 0, out.__setitem__, threads)
        return out / RETURN_LEVELS

    assert np.array_equal(built(posteriors), built(posteriors, threads=2))
    light, heavy = (
        built(replace(posteriors, probabilities=np.tile(sure, (len(posteriors), 1))))
        for sure in np.eye(3)[[0, 2]]
    )
    # A probe that sets the mass erases the belief, and the no-op does not.
    assert np.array_equal((light != heavy).any(axis=(0, 2)), np.isnan(TESTS.parameters))
