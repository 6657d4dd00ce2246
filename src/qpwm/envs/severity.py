"""Graded shifts. A level is the `id` split with one thing changed, so nothing is trained for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qpwm.envs import ENVS
from qpwm.errors import QpwmError
from qpwm.streams import uniform
from qpwm.tasks.task import Split, Task

_WALL, _KEY = 2, (5, 4, 0)  # MiniGrid's codes: an object's, and a yellow key's whole cell


class Grades(NamedTuple):
    changed: str
    usual: float  # on `id`
    values: Sequence[float]  # from the mildest
    level: Callable[[Any, Any, float], Split]  # of the task, its `id` split and a value


def grades_of(domain: str) -> Grades:
    return _GRADES[ENVS[domain].graded]


def levels(domain: str, task: Task, usual: Split) -> dict[float, Split]:
    """By value, with `id` first."""
    grades = grades_of(domain)
    return {grades.usual: usual} | {one: grades.level(task, usual, one) for one in grades.values}


def _faint(task: Any, split: Any, strength: float) -> Split:
    """A cue's frame is blended into the next, in which the agent is still held."""
    tables = split.simulator
    following, frame = tables.transition.values.reshape(tables.reward.shape), tables.emission.values
    held = (following == following[:, :1]).all(1)
    shown, plain = frame[held, 0], frame[following[held, 0], 0]
    bank = tables.observations.astype(float)
    bank[shown] = bank[plain] + strength * (bank[shown] - bank[plain])
    return _seen_as(task, split, bank.round() if tables.observations.dtype.kind == "u" else bank)


def _cluttered(task: Any, split: Any, share: float) -> Split:
    """In a fixed part of the view, walls look like keys."""
    bank = split.simulator.observations.copy()
    order = uniform(0, range(bank[0, ..., 0].size)).argsort().reshape(bank.shape[1:3])
    bank[(bank[..., 0] == _WALL) & (order < share * order.size)] = _KEY
    return _seen_as(task, split, bank)


def _seen_as(task: Any, split: Any, bank: np.ndarray) -> Split:
    """Frames that stay distinct tell what they told, so the optimum and the bound still hold."""
    usual = split.simulator.observations
    frames = [one.tobytes() for one in bank.astype(usual.dtype)]
    new = {frame for frame, old in zip(frames, usual, strict=True) if frame != old.tobytes()}
    if len(set(frames)) < len(frames):
        raise QpwmError("A level makes two frames alike, and so changes the task. Make it milder.")
    _check_isolated(new, {one.tobytes() for one in task.simulator.observations})
    tables = replace(split.simulator, observations=bank.astype(usual.dtype))
    return replace(split, simulator=tables, prior=tables)


def _heavy(task: Any, split: Any, mass: float) -> Split:
    known = split.prior.parameters
    _check_isolated({mass}, {*known, *task.tests.parameters})
    prior = replace(split.prior, parameters=np.append(known, mass))
    return replace(split, simulator=replace(prior, parameters=np.array([mass])), prior=prior)


def _check_isolated(new: set[Any], trained: set[Any]) -> None:
    if not new or new & trained:
        raise QpwmError("A level must hold out something that neither training nor a test shows.")


_GRADES = {
    "faint": Grades("strength of the cue", 1, (0.7, 0.5, 0.35, 0.2, 0.1), _faint),
    "cluttered": Grades("share of walls as keys", 0, (0.2, 0.35, 0.5, 0.75, 1), _cluttered),
    "heavy": Grades("mass of the pole", 1, (8, 12, 16, 20, 24), _heavy),
}
