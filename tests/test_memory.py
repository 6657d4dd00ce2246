"""The memory audit, on hand-made models whose memory is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qpwm import QpwmError
from qpwm.envs.gridworld import MOVES
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.reports.tables.memory import memory_curve, memory_trial, probe_accuracy
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.simulator import NO_BOUNDS
from tests.conftest import FINITE, task_of

EXACT = ResponseSettings(rollouts=1, pseudocount=0, exact=True)
CEM = PlannerSettings(horizon=8, population=100, iterations=2, elites=10)


class Handmade:
    """A perfect GridWorld model until it has imagined `span` steps, when the goal becomes (-1, -1).

    Its latent is (position, goal, steps held, steps imagined), scaled so that the goal dominates.
    """

    action_bounds, compiled, branch = NO_BOUNDS, False, InferenceModel.branch
    device, n_actions, latent_size = torch.device("cpu"), 5, 6
    UNITS = torch.tensor([0.01, 0.01, 1, 1, 0.001, 0.001])

    def __init__(self, span):
        self._span = span

    def start(self, rows):
        return torch.zeros(rows, 6)

    def embed(self, observations):
        return torch.tensor(observations)

    def observe(self, latents, actions, seen):
        z, cued = latents / self.UNITS, seen[:, 2:].any(1)
        z[:, :2], z[:, 4], z[:, 5] = seen[:, :2], (z[:, 4].round() - 1).clamp(min=0), -100
        z[cued, 2:4], z[cued, 4], z[cued, 5] = seen[cued, 2:], 4, 0
        return z * self.UNITS

    def imagine(self, latents, actions):
        z = latents / self.UNITS
        free = z[:, 4:5].round() == 0
        z[:, :2] = (z[:, :2] + free * torch.tensor(MOVES)[actions] / 2).clamp(-1, 1)
        z[:, 4], z[:, 5] = (z[:, 4].round() - 1).clamp(min=0), z[:, 5].round() + 1
        z[z[:, 5] > self._span, 2:4] = -1
        return z * self.UNITS

    def outcome(self, latents):
        z = latents / self.UNITS
        return ((z[:, :2] - z[:, 2:4]).abs().sum(1) < 0.1) * 1.0, (
            z[:, :2].abs().sum(1) < 1.9
        ) * 1.0

    def value(self, latents):
        z = latents / self.UNITS
        return 0.3 - 0.05 * (z[:, :2] - z[:, 2:4]).abs().sum(1)

    def observation_errors(self, latents, observations):
        predicted = torch.nn.functional.pad((latents / self.UNITS)[:, :2], (0, 2))
        return (predicted - torch.tensor(observations)).square().mean(1)


@pytest.fixture(scope="module")
def trial(task):
    return memory_trial(task, depth=8, count=120, n_pairs=500, responses=EXACT, key=0)


def test_a_model_that_remembers_passes_at_every_depth(trial):
    curve = list(memory_curve(Planner(Handmade(span=99), CEM, 0.9), trial, 30, key=0))
    assert [one["depth"] for one in curve] == list(range(1, 9))
    for one in curve:
        assert one["goal_probe_accuracy"] == 1 and one["terminal_choice_error"] == 0
        assert one["observation_mse"] < 1e-10 and one["iqd"] < 0.25


def test_one_that_forgets_fails_from_that_depth_while_it_still_predicts(trial):
    curve = list(memory_curve(Planner(Handmade(span=5), CEM, 0.9), trial, 60, key=0))
    assert all(one["observation_mse"] < 1e-10 for one in curve)
    assert all(one["goal_probe_accuracy"] == 1 and one["iqd"] < 0.25 for one in curve[:5])
    for one in curve[5:]:
        assert one["goal_probe_accuracy"] < 0.5 < one["iqd"] and one["timeout"] == 0
        assert one["terminal_choice_error"] == np.mean(trial.goals[60:] != 0)


def test_the_probe_is_scored_on_other_episodes_than_it_was_fitted_on():
    rng = np.random.default_rng(0)
    assert probe_accuracy(rng.normal(size=(200, 150)), rng.integers(2, size=200), 100) < 0.65


@pytest.mark.parametrize("name", FINITE)
def test_after_the_cue_nothing_but_memory_tells_the_goal(name):
    task = task_of(name)
    trial = memory_trial(task, depth=20, count=400, n_pairs=50, responses=EXACT, key=0)
    assert not task.simulator.terminal[trial.states].any() and len(set(trial.goals)) > 1
    assert np.array_equal(task.belief_target.of_state[trial.states[-1]], trial.goals)
    assert all(pairs.distances.any() for pairs in trial.pairs)

    def guessed(columns):
        one_hot = np.concatenate([np.eye(c.max() + 1)[c] for c in columns], axis=1)
        return probe_accuracy(one_hot, trial.goals, 200) - 1 / len(set(trial.goals))

    cues = trial.prefixes.observations[trial.prefixes.offsets[1:] - 1]
    assert guessed([*trial.actions, *trial.frames]) < 0.12 < guessed([cues])


def test_a_domain_without_a_cue_is_refused(task):
    with pytest.raises(QpwmError, match="needs a finite task"):
        memory_trial(task_of("cartpole"), 3, 20, 10, EXACT, key=0)
    with pytest.raises(QpwmError, match=r"Lower memory\.depth"):
        memory_trial(
            replace(task, simulator=replace(task.simulator, horizon=5)), 8, 20, 10, EXACT, 0
        )
