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
    """One graded shift: what it changes in a task, and by how much at each level."""

    changed: str  # in words
    usual: float  # its value on `id`
    values: Sequence[float]  # from the mildest
    level: Callable[[Any, Any, float], Split]  # makes a level from the task, `id` and a value


def grades_of(domain: str) -> Grades:
    """Give the graded shift that a built-in domain is tested on."""
    return _GRADES[ENVS[domain].graded]


def levels(domain: str, task: Task, usual: Split) -> dict[float, Split]:
    """Make a split for each level of a domain's graded shift, keyed by the value that it changes.

    The `id` split, `usual`, comes first.
    """
    grades = grades_of(domain)
    shifted = {value: grades.level(task, usual, value) for value in grades.values}
    return {grades.usual: usual} | shifted


def _faint(task: Any, split: Any, strength: float) -> Split:
    """Make the level in which the cue has faded to this `strength`.

    A cue's frame is blended into the next one, in which the agent is still held.
    """
    tables = split.simulator
    following, frame = tables.transition.values.reshape(tables.reward.shape), tables.emission.values
    held = (following == following[:, :1]).all(1)  # no action makes a difference
    shown, plain = frame[held, 0], frame[following[held, 0], 0]
    bank = tables.observations.astype(float)
    bank[shown] = bank[plain] + strength * (bank[shown] - bank[plain])
    is_pixels = tables.observations.dtype.kind == "u"
    return _with_frames(task, split, bank.round() if is_pixels else bank)


def _cluttered(task: Any, split: Any, share: float) -> Split:
    """Make the MiniGrid level in which walls look like keys, in a fixed `share` of the view."""
    bank = split.simulator.observations.copy()
    order = uniform(0, range(bank[0, ..., 0].size)).argsort().reshape(bank.shape[1:3])
    bank[(bank[..., 0] == _WALL) & (order < share * order.size)] = _KEY
    return _with_frames(task, split, bank)


def _with_frames(task: Any, split: Any, bank: np.ndarray) -> Split:
    """Give a split with its observations replaced by `bank`, after checking that this is fair.

    Frames must stay distinct, so that they tell what they told and the optimum and the memoryless
    bound still hold. Those that changed must be new to training.
    """
    usual = split.simulator.observations
    tables = replace(split.simulator, observations=bank.astype(usual.dtype))
    frames = [frame.tobytes() for frame in tables.observations]
    if len(set(frames)) < len(frames):
        raise QpwmError("A level makes two frames alike, and so changes the task. Make it milder.")
    changed = {frame for frame, old in zip(frames, usual, strict=True) if frame != old.tobytes()}
    _check_isolated(changed, set(task.simulator.observation_numbers()))
    return replace(split, simulator=tables, prior=tables)


def _heavy(task: Any, split: Any, mass: float) -> Split:
    """Make the CartPole level whose pole has this mass, which is added to the prior's masses."""
    known = split.prior.parameters
    _check_isolated({mass}, {*known, *task.tests.parameters})
    prior = replace(split.prior, parameters=np.append(known, mass))
    return replace(split, simulator=replace(prior, parameters=np.array([mass])), prior=prior)


def _check_isolated(new: set[Any], trained: set[Any]) -> None:
    """Refuse a level that holds nothing new, or whose new values also occur in training."""
    if not new or new & trained:
        raise QpwmError("A level must hold out something that neither training nor a test shows.")


_GRADES = {
    "faint": Grades("strength of the cue", 1, (0.7, 0.5, 0.35, 0.2, 0.1), _faint),
    "cluttered": Grades("share of walls as keys", 0, (0.2, 0.35, 0.5, 0.75, 1), _cluttered),
    "heavy": Grades("mass of the pole", 1, (8, 12, 16, 20, 24), _heavy),
}
