from collections import Counter

import numpy as np
import pytest

from qpwm import QpwmError
from qpwm.study.agent.models.vae import train_vae
from qpwm.study.config.settings import VaeSettings
from qpwm.tasks.collection import collect_histories
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.particles import agreement, log_likelihoods, particle_posteriors
from qpwm.tasks.settings import HistorySettings
from tests.conftest import data_of, task_of
from tests.toys import noisy_task, task_on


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
    tables = task.simulator if toy is None else noisy_task(toy)[0]
    histories, _, _ = collect_histories(tables, HistorySettings(200, 2), 0)
    posteriors = task_on(tables).posteriors(histories)
    assert posteriors.values.shape[1] >= 3
    for i in range(len(histories)):
        assert posteriors.row(i) == pytest.approx(enumerated(tables, *histories[i]))


def test_an_impossible_history_is_an_error(task):
    graph = BeliefGraph(task.simulator)
    first = int(task.simulator.emission.values[0, 0])  # shows the cue, which never shows twice
    with pytest.raises(QpwmError, match="cannot follow this history"):
        graph.belief([first, first], [0])


def against_exact(tables, n_particles, codes=None, key=0):
    histories = collect_histories(tables, HistorySettings(200, 2), 0)[0]
    found = particle_posteriors(tables, histories, log_likelihoods(tables, codes), n_particles, key)
    return agreement(found, task_on(tables).posteriors(histories))


@pytest.mark.parametrize("toy", [0, 1])
def test_particles_converge_to_the_exact_filter_on_noisy_tables(toy):
    few, many = (against_exact(noisy_task(toy)[0], n) for n in (1000, 30_000))
    assert many.mean_total_variation < few.mean_total_variation / 3 < 0.01
    assert many.worst_total_variation < 0.03


def test_particles_with_exact_likelihoods_agree_on_minigrid():
    found = against_exact(task_of("minigrid").simulator, 1000)
    assert found.worst_total_variation < 0.02 and found.collapses == 0


@pytest.mark.parametrize("name", ["visual-gridworld", "miniworld"])
@pytest.mark.full
def test_particles_on_vae_codes_agree_with_the_exact_filter(name):
    tables, replay = task_of(name).simulator, data_of(name).experience
    frames = replay.histories.observations
    learned, losses = train_vae(tables.observations, frames, VaeSettings(15_000, 10), 0)
    assert learned.codes.shape == (len(tables.observations), 32) and losses[-1] < losses[0] / 2
    assert len(learned.trained_on) == 15_000 and set(learned.trained_on) <= set(frames)
    assert against_exact(tables, 1000, learned.codes).mean_total_variation < 0.05
    assert against_exact(tables, 1000, 0 * learned.codes).mean_total_variation > 0.3


def test_the_likelihood_of_codes_is_a_gaussian_of_width_a_tenth():
    tables = task_of("visual-gridworld").simulator
    codes = np.random.default_rng(0).normal(size=(len(tables.observations), 32))
    gap = codes[3] - codes[tables.emission.values[0, 0]]
    assert log_likelihoods(tables, codes)[3, 0] == pytest.approx(-gap @ gap / (2 * 0.1**2))


def test_losing_every_particle_is_an_error():
    with pytest.raises(QpwmError, match=r"Raise beliefs\.particles"):
        against_exact(task_of("minigrid").simulator, 2)


def test_particles_on_the_wrong_states_count_as_a_collapse():
    found = agreement(*(Categoricals.of([{0: 1.0}, {state: 1.0}]) for state in (1, 2)))
    assert found == (0.5, 1, 1)
