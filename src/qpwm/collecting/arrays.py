"""Lay out histories, their beliefs and their responses as the arrays of an export."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import NO_ACTION, PackedHistories, ragged
from qpwm.tasks.responses.pairs import TrainingPairs
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.simulator import unscaled
from qpwm.tasks.task import Task

_QUANTILES = 10  # kept of a scalar response
_LABELLED = 20  # values of a hidden variable whose chances are all written out


def export_arrays(
    task: Task,
    histories: PackedHistories,
    profiles: Profiles,
    pairs: TrainingPairs,
    posteriors: Categoricals,
    doubts: list[str],
) -> dict[str, np.ndarray]:
    """Give the arrays of histories that have beliefs. `doubts` become their warnings."""
    marginals = task.belief_target.marginals(posteriors)
    arrays: dict[str, Any] = {
        "lengths": histories.lengths,
        "n_actions": task.simulator.n_actions,
        "beliefs": belief_labels(marginals),
        "posteriors": marginals.astype(np.float32),
        "responses": kept_responses(profiles, np.unique(pairs.classes, return_index=True)[1]),
        "warnings": np.array(doubts, str),
        "weights": profiles.weights,
    }
    steps = step_arrays(task, histories)
    return {name: np.asarray(part) for name, part in (steps | arrays | vars(pairs)).items()}


def kept_responses(profiles: Profiles, rows: np.ndarray) -> np.ndarray:
    """Give these rows' responses [rows, T, K] as an export keeps them."""
    responses = profiles.targets(rows)
    if profiles.scalar:  # all the samples would be ten times the size, and say no more
        ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * responses.shape[2]
        responses = responses[..., ranks.astype(int)]
    return responses.astype(np.float32)


def step_arrays(task: Task, histories: PackedHistories) -> dict[str, np.ndarray]:
    """Give the distinct frames, and each step's frame and action [H, L] by its number."""
    simulator = task.simulator
    bank, steps, bounds = simulator.observations, ragged(histories.lengths), simulator.action_bounds
    seen, actions = np.full((2, len(histories), histories.lengths.max()), NO_ACTION, np.int32)
    numbers = np.arange(len(histories.actions))
    seen[steps] = histories.observations if len(bank) else numbers
    actions[steps] = np.where(steps[1], numbers, NO_ACTION) if bounds.size else histories.actions
    arrays = {"frames": bank if len(bank) else histories.observations, "seen": seen}
    if bounds.size:
        arrays["action_vectors"] = unscaled(histories.actions, bounds).astype(np.float32)
    return arrays | {"actions": actions}


def own_arrays(observations: list[Any], actions: Sequence[Any]) -> dict[str, np.ndarray]:
    """Give each frame and each choice in the environment's own form: an array for each leaf."""
    leaves: list[np.ndarray] = []

    def form(values: Sequence[Any]) -> Any:
        if isinstance(values[0], dict):
            return {name: form([value[name] for value in values]) for name in values[0]}
        if isinstance(values[0], tuple):
            return list(map(form, zip(*values, strict=True)))
        leaves.append(np.array(["" if value is None else value for value in values]))
        return len(leaves) - 1

    arrays = {
        "own_form": np.array(json.dumps(form(observations))),
        "own_actions": np.array(actions),
    }
    return arrays | {f"own_{number}": leaf for number, leaf in enumerate(leaves)}


def belief_labels(beliefs: np.ndarray) -> list[str]:
    """Write beliefs [H, V] as text: every chance, or of many the likeliest as value:chance."""
    if beliefs.shape[1] <= _LABELLED:
        return [" ".join(f"{p:.2f}" for p in belief) for belief in beliefs]
    likeliest = zip(beliefs, np.argsort(-beliefs, kind="stable")[:, :3], strict=True)
    return [" ".join(f"{v}:{row[v]:.2f}" for v in top if row[v]) for row, top in likeliest]
