"""Structural tests run on deep copies of the Gymnasium environment, one rollout at a time."""

from copy import deepcopy

import numpy as np

from qpwm.simulation.domain import Heuristic


def plain_responses(domain, states, belief, fork_draws):
    """Outcome frequencies [T, K + 1] for one belief {state index: probability}, and the steps."""
    original, steps = domain.make("id"), 0
    support, cumulative = list(belief), np.cumsum(list(belief.values()))
    counts = np.zeros((len(domain.tests), domain.n_outcomes + 1))
    for tally, test, draws in zip(counts, domain.tests, fork_draws, strict=True):
        reactive = isinstance(test.continuation, Heuristic)
        for u in draws:
            env = deepcopy(original)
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
