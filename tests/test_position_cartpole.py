"""CartPole without velocities: a history gives them exactly, and one observation does not."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from qpwm.envs.cartpole.positions import DOMAIN, PositionCartPole
from qpwm.study.config.loading import load_settings
from qpwm.tasks.continuous.beliefs import parameter_posteriors
from qpwm.tasks.episodes import play, random_play
from tests.conftest import policies_of

SYSTEM = DOMAIN.task.simulator


def test_a_history_gives_the_state_and_the_belief_that_seeing_it_would():
    played = play(SYSTEM, random_play(SYSTEM, 0), 50, 0)
    histories, states = played.histories, played.states[:, :4]
    assert histories.observations.shape[1] == 2 and np.abs(states[:, 3]).max() > 1
    assert SYSTEM.visible(histories) == pytest.approx(states, abs=1e-4)
    seeing = replace(SYSTEM, domain="cartpole"), replace(histories, observations=states)
    assert parameter_posteriors(SYSTEM, histories).probabilities == pytest.approx(
        parameter_posteriors(*seeing).probabilities, abs=1e-3
    )


def test_the_environment_shows_what_the_simulator_does():
    env = PositionCartPole()
    seen = [env.reset(seed=0)[0]]
    states = [np.array(env.state)]
    for action in (0, 1, 1, 0):
        seen.append(env.step(action)[0])
        states.append(np.array(env.state))
    assert np.array(seen) == pytest.approx(SYSTEM.dynamics.shown(np.array(states)))
    assert all(frame in env.observation_space for frame in seen) and not states[0][1::2].any()


def test_memory_balances_it_where_linear_rules_of_one_observation_fail():
    optimal = policies_of(DOMAIN.splits["id"], load_settings({"preset": "smoke"}))["optimal"]
    assert (play(SYSTEM, optimal, 50, 0).histories.lengths > SYSTEM.horizon).all()

    slopes = np.linspace(-0.5, 0.5, 41)
    rules = np.array([(x, 1, b) for x, b in product(slopes, np.linspace(-0.02, 0.02, 5))])

    def rule(time, episodes, states, seen):
        rule = rules[episodes % len(rules)]
        return ((rule[:, :2] * seen).sum(1) + rule[:, 2] > 0).astype(int)

    lasted = play(SYSTEM, rule, 50 * len(rules), 0).histories.lengths > SYSTEM.horizon
    assert lasted.reshape(50, -1).mean(0).max() < 0.1
