"""Structural tests run on deep copies of the Gymnasium environment, one rollout at a time."""

from copy import deepcopy

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

from qpwm.tasks.finite.tests import Heuristic
from qpwm.tasks.task import REACTIVE


def plain_responses(domain, states, belief, fork_draws, fork=deepcopy):
    """Outcome frequencies [T, K + 1] for one belief {state index: probability}, and the steps."""
    original, steps = domain.make("id"), 0
    support, cumulative = list(belief), np.cumsum(list(belief.values()))
    counts = np.zeros((len(domain.tests), domain.n_outcomes + 1))
    for tally, test, draws in zip(counts, domain.tests, fork_draws, strict=True):
        reactive = isinstance(test.continuation, Heuristic)
        for u in draws:
            env = fork(original)
            env.set_state(test.probe(states[support[np.searchsorted(cumulative, u, "right")]]))
            ended = False
            for action in [None] * test.continuation.steps if reactive else test.continuation:
                if ended or test.outcome(env.get_state()) is not None:
                    break
                ended = env.step(test.continuation.act(env.observe()) if reactive else action)[2]
                steps += 1
            outcome = test.outcome(env.get_state())
            tally[-1 if outcome is None else outcome] += 1
    return counts / fork_draws.shape[1], steps


def plain_returns(env, visible, masses, tests, noise):
    """CartPole's outcomes [T, R] and steps, from Gymnasium's own step and the given noise."""
    returns, steps = np.zeros(masses.shape), 0
    for t, r in np.ndindex(masses.shape):
        env.set_state((*visible, float(masses[t, r]), 0))
        for step, action in enumerate(tests.actions[t, : tests.lengths[t]]):
            action = int(tests.gains[t] @ env.state > 0) if action == REACTIVE else int(action)
            failed, steps = CartPoleEnv.step(env, action)[2], steps + 1
            if failed:
                break
            env.state = env.state + noise[t, step, :, r]
            returns[t, r] += (1 - abs(env.state[2]) / env.theta_threshold_radians) / tests.lengths[
                t
            ]
    return returns, steps
