"""The memory audit of appendix G: what is left of the cue after imagining without observations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from qpwm.analysis.diagnostics import encode, latent_distances
from qpwm.analysis.distortion import iqd_columns
from qpwm.beliefs.exact import BeliefGraph
from qpwm.errors import QpwmError
from qpwm.planning.cem import plan_draws
from qpwm.planning.planner import Planner
from qpwm.responses.building import profiles_of
from qpwm.responses.pairing import heldout_pairs
from qpwm.responses.pairs import HeldoutPairs
from qpwm.settings import ResponseSettings
from qpwm.simulation.episodes import Episodes, Histories, play
from qpwm.simulation.streams import stream, uniform
from qpwm.simulation.tables import Tables, choose
from qpwm.simulation.task import Task

_OVERSAMPLING = 4  # episodes played for each that must see the cue in time


class Trial(NamedTuple):
    """E episodes that saw the cue and then wandered. The first half are the probe's to fit."""

    tables: Tables
    prefixes: Histories  # up to the cue
    goals: np.ndarray  # [E] which value the hidden variable has
    actions: np.ndarray  # [depth, E]
    frames: np.ndarray  # [depth, E] what was seen after them, which the model is not shown
    states: np.ndarray  # [depth, E]
    pairs: list[HeldoutPairs]  # at each depth, within the second half


def harmless_actions(tables: Tables) -> np.ndarray:
    """[O, A]: true if, whatever state shows O, the episode goes on and can still be won.

    A walk on these depends on the observation alone, so its actions cannot give the goal away.
    """
    winnable = tables.success
    while not np.array_equal(
        winnable, more := winnable | (tables.after_step(winnable * 1.0) > 0).any(1)
    ):
        winnable = more
    open_ = winnable & ~tables.terminal
    harms = (tables.after_step(~open_ * 1.0) > 0) & open_[:, None]
    state, entry = np.nonzero(tables.emission.probabilities)
    harmless = np.ones((len(tables.observations), tables.n_actions), bool)
    np.logical_and.at(harmless, tables.emission.values[state, entry], ~harms[state])
    return harmless


def memory_trial(
    task: Task, depth: int, count: int, n_pairs: int, responses: ResponseSettings, key: int
) -> Trial:
    """The cue is the step at which the exact belief becomes certain of the hidden variable."""
    if not isinstance(tables := task.simulator, Tables):
        raise QpwmError("The memory audit needs a finite domain with a cue. Choose another.")
    played, graph = _wander(tables, _OVERSAMPLING * count, key), BeliefGraph(tables)
    whole = played.histories
    (lasted,) = np.nonzero(~played.ended)
    nodes = np.array([graph.trace(*whole[i]) for i in lasted.tolist()], np.int64).reshape(
        -1, tables.horizon + 1
    )
    beliefs = graph.distributions()
    marginals = task.belief_target.marginals(beliefs)
    certain = np.isclose(marginals.max(1), 1)[nodes[:, : max(0, tables.horizon + 1 - depth)]]
    if len(kept := np.flatnonzero(certain.any(1))[:count]) < count:
        raise QpwmError(
            f"Only {len(kept)} of {len(whole)} walks see a cue and last {depth} steps more. "
            "Lower memory.depth, or choose a domain with a cue."
        )
    cue = certain[kept].argmax(1)
    times = cue + np.c_[1 : depth + 1]
    steps = whole.offsets[lasted[kept]] + times

    measured, pairs = slice(count // 2, None), []
    for row in nodes[kept, times][:, measured]:
        profiles = profiles_of(task, beliefs.take(row), responses, stream(key, "responses"))
        most = len(row) * (len(row) - 1) // 2
        pairs.append(heldout_pairs(profiles, min(n_pairs, most), stream(key, "pairs")))
    goals = marginals[nodes[kept, cue]].argmax(1)
    recorded = whole.actions[steps], whole.observations[steps], played.states[steps]
    return Trial(tables, whole.prefixes(lasted[kept], cue + 1), goals, *recorded, pairs)


def memory_curve(
    planner: Planner, trial: Trial, n_choices: int, key: int
) -> Iterator[dict[str, float]]:
    """One model's measures at depths 1, 2, ..."""
    model, bank, half = planner.model, trial.tables.observations, len(trial.goals) // 2
    latents, choosing = encode(model, bank, trial.prefixes), slice(half, half + n_choices)
    evidence = model.embed(bank)
    for step, pairs in enumerate(trial.pairs):
        latents = model.imagine(latents, torch.tensor(trial.actions[step]).long())
        errors = model.observation_errors(latents[half:], bank[trial.frames[step, half:]])
        states = trial.states[step, choosing]
        last = _play_on(planner, trial.tables, evidence, latents[choosing], states, key)
        yield {
            "depth": step + 1,
            "observation_mse": float(errors.mean()),
            "goal_probe_accuracy": probe_accuracy(latents.numpy(), trial.goals, half),
            "goal_probe_chance": np.bincount(trial.goals[half:]).max() / len(trial.goals[half:]),
            **iqd_columns(latent_distances(latents[half:], pairs), pairs.distances),
            "terminal_choice_error": float(np.mean(~trial.tables.success[last])),
            "timeout": float(np.mean(~trial.tables.terminal[last])),
        }


def probe_accuracy(latents: np.ndarray, goals: np.ndarray, n_fitted: int) -> float:
    """Of a logistic regression fitted on the first rows, on the rest."""
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probe.fit(latents[:n_fitted].astype(float), goals[:n_fitted])
    return float(probe.score(latents[n_fitted:].astype(float), goals[n_fitted:]))


def _wander(tables: Tables, count: int, key: int) -> Episodes:
    harmless = harmless_actions(tables)
    chances = (harmless | ~harmless.any(1, keepdims=True)) * 1.0

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return choose(chances[frames], uniform(stream(key, "actions"), episodes, time))

    return play(tables, policy, count, key)


def _play_on(
    planner: Planner,
    tables: Tables,
    evidence: Tensor,
    latents: Tensor,
    states: np.ndarray,
    key: int,
) -> np.ndarray:
    """The last states of agents that start from these latents, and then observe and plan."""
    model, last, running = planner.model, states.copy(), np.arange(len(states))
    for time in range(tables.horizon):
        actions = planner(latents, plan_draws(planner.settings, key, running, time))
        last[running], _ = tables.advance(last[running], actions.numpy(), key, running, time)
        goes_on = ~tables.terminal[last[running]]
        if len(running := running[goes_on]) == 0:
            break
        frames = tables.emit(last[running], key, running, time + 1)
        latents = model.observe(latents[goes_on], actions[goes_on], evidence[frames])
    return last
