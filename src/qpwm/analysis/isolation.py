"""Appendix B.2, checked on what was stored: no held-out value reaches anything but evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpwm.simulation.episodes import Episodes, FrameCodes, Histories, Origins
from qpwm.simulation.live import Live
from qpwm.simulation.sequences import Walks
from qpwm.simulation.systems import ReturnTests, System
from qpwm.simulation.tables import Categoricals, Tables
from qpwm.simulation.task import Task, World


@dataclass(frozen=True)
class Stored:
    task: Task
    shift: World
    replays: Mapping[str, Episodes]  # "train" and "validation"
    histories: list[Histories]
    origins: Origins
    posteriors: list[Categoricals]
    codes: FrameCodes | None


class Check(NamedTuple):
    checked: int
    leaks: int


def audit(stored: Stored) -> dict[str, Check]:
    """For each place: how many states, frames or values it holds, and how many are held out."""
    task, simulator, shift = stored.task, stored.task.simulator, stored.shift.simulator
    prior = stored.shift.prior
    assert not isinstance(simulator, Live) and not isinstance(shift, Live)
    assert not isinstance(prior, Live) and not isinstance(task.tests, Walks)
    held_out = _start_values(shift)

    def leaking(values: np.ndarray) -> np.ndarray:
        return np.any([np.isin(*factor) for factor in zip(values.T, held_out.T, strict=True)], 0)

    # What posteriors and BD-S targets range over: states, or a system's parameters.
    support = leaking(_all_values(simulator))
    leaky_prior = leaking(_all_values(prior))
    leaky_frames = _held_out_frames(simulator, prior, leaky_prior)

    def in_states(states: np.ndarray) -> np.ndarray:
        return leaking(simulator.hidden_values(states))

    def in_frames(frames: np.ndarray) -> np.ndarray:
        return leaky_frames[frames] if len(leaky_frames) else np.zeros(len(frames), bool)

    found = {
        name: in_states(stored.replays[part].states)
        | in_frames(stored.replays[part].histories.observations)
        for name, part in {"replay": "train", "validation": "validation"}.items()
    }
    seen = [
        np.logical_or.reduceat(in_frames(h.observations), h.offsets[:-1]) for h in stored.histories
    ]
    found["histories"] = in_states(stored.origins.states) | np.concatenate(seen)
    if stored.codes is not None:
        found["vae-frames"] = in_frames(stored.codes.trained_on)
    found["posteriors"] = np.concatenate(
        [p.expect(support.astype(float)) > 0 for p in stored.posteriors]
    )
    if isinstance(task.tests, ReturnTests):
        found["probes"] = leaking(task.tests.parameters[:, None])
    else:
        found["probes"] = support[task.tests.probes].any(axis=1)
    # A target value is held out if only held-out states have it.
    has = np.isclose(task.belief_target.values[:, None], stored.shift.prior_targets).all(2)
    found["bds-targets"] = has[:, leaky_prior].any(1) & ~has[:, ~leaky_prior].any(1)
    return {place: Check(len(leaks), int(leaks.sum())) for place, leaks in found.items()}


def _all_values(simulator: Tables | System) -> np.ndarray:
    return simulator.hidden if isinstance(simulator, Tables) else simulator.parameters[:, None]


def _start_values(simulator: Tables | System) -> np.ndarray:
    starts = list(simulator.start.row(0)) if isinstance(simulator, Tables) else slice(None)
    return _all_values(simulator)[starts]


def _held_out_frames(own: Tables | System, prior: Tables | System, leaky: np.ndarray) -> np.ndarray:
    """Which of our frames only held-out states show, among those of every value."""
    if not isinstance(prior, Tables):
        return np.zeros(0, bool)
    emitted = prior.emission.probabilities > 0
    innocent = np.unique(prior.emission.values[emitted & ~leaky[:, None]])
    telling = {frame.tobytes() for frame in np.delete(prior.observations, innocent, axis=0)}
    return np.array([frame.tobytes() in telling for frame in own.observations])
