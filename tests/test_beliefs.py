from collections import Counter

import pytest

from qpwm import QpwmError
from qpwm.beliefs.exact import BeliefGraph, exact_posteriors
from qpwm.settings import HistorySettings
from qpwm.simulation.collection import collect_histories
from tests.toys import noisy_task


def enumerated(tables, observations, actions):
    """The posterior from every path of hidden states, with nothing merged until the end."""

    def likelihood(state, observation):
        return tables.emission.row(state).get(observation, 0) * (not tables.terminal[state])

    paths = [(s, p * likelihood(s, observations[0])) for s, p in tables.start.row(0).items()]
    for action, observation in zip(actions, observations[1:], strict=True):
        paths = [
            (following, weight * p * likelihood(following, observation))
            for state, weight in paths
            if weight
            for following, p in tables.transition.row(state * tables.n_actions + action).items()
        ]
    totals = Counter()
    for state, weight in paths:
        totals[state] += weight
    return {state: weight / totals.total() for state, weight in totals.items() if weight}


@pytest.mark.parametrize("toy", [None, 0, 1])
def test_the_filter_agrees_with_brute_force(task, toy):
    tables = task.tables if toy is None else noisy_task(toy)[0]
    histories, _ = collect_histories(tables, HistorySettings(200, 2), 0)
    posteriors = exact_posteriors(tables, histories)
    assert posteriors.values.shape[1] >= 3
    for i in range(len(histories)):
        assert posteriors.row(i) == pytest.approx(enumerated(tables, *histories[i]))


def test_an_impossible_history_is_an_error(task):
    graph = BeliefGraph(task.tables)
    first = int(task.tables.emission.values[0, 0])  # shows the cue, which never shows twice
    with pytest.raises(QpwmError, match="cannot follow this history"):
        graph.belief([first, first], [0])
