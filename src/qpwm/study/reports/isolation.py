"""`table_isolation`, appendix B.2: no held-out value is in anything stored but for evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from qpwm.errors import QpwmError
from qpwm.study.reports.files import save_report
from qpwm.study.reports.table import Table, exactly, row
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.continuous.simulator import ReturnTests
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, FrameCodes, Origins, PackedHistories
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.finite.tests import TestFamily
from qpwm.tasks.task import Split, Task

_UNITS = (
    "Counted are steps of replay and validation, training and held-out histories and their "
    "posteriors, VAE frames, tests, and distinct BD-S targets. A blank place does not exist. "
    "MiniWorld's BD-S target is a booth, and no booth is held out."
)


def measure(out: Path, preset: str, data: list[Path]) -> None:
    """Search each domain's DATA folder for held-out values, and fail if there are any."""
    audits = {path.name: audit(_stored(DataFolder(path))) for path in data}
    seed = DataFolder(data[0]).made_by("origins")["data_seed"]
    save_report(out, table(audits, preset, seed), {"preset": preset, "data_seed": seed})


def _stored(folder: DataFolder) -> "Stored":
    return Stored(
        task=folder.task,
        shift=folder.splits().splits["shift"],
        replays={part: folder.replay(part) for part in ("train", "validation")},
        histories=[folder.histories(part) for part in ("train", "heldout")],
        origins=folder.origins(),
        posteriors=[folder.posteriors(part) for part in ("train", "heldout")],
        codes=folder.codes() if folder.task.features == "pixels" else None,
    )


@dataclass(frozen=True)
class Stored:
    task: Task
    shift: Split
    replays: Mapping[str, Episodes]  # "train" and "validation"
    histories: list[PackedHistories]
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
        found["probes"] = support[cast(TestFamily, task.tests).probes].any(axis=1)
    # A target value is held out if only held-out states have it.
    has = np.isclose(task.belief_target.values[:, None], stored.shift.prior_targets).all(2)
    found["bds-targets"] = has[:, leaky_prior].any(1) & ~has[:, ~leaky_prior].any(1)
    return {place: Check(len(leaks), int(leaks.sum())) for place, leaks in found.items()}


def _all_values(simulator: Any) -> np.ndarray:
    return simulator.hidden if isinstance(simulator, Tabular) else simulator.parameters[:, None]


def _start_values(simulator: Any) -> np.ndarray:
    starts = list(simulator.start.row(0)) if isinstance(simulator, Tabular) else slice(None)
    return _all_values(simulator)[starts]


def _held_out_frames(own: Any, prior: Any, leaky: np.ndarray) -> np.ndarray:
    """Which of our frames only held-out states show, among those of every value."""
    if not isinstance(prior, Tabular):
        return np.zeros(0, bool)
    emitted = prior.emission.probabilities > 0
    innocent = np.unique(prior.emission.values[emitted & ~leaky[:, None]])
    telling = {frame.tobytes() for frame in np.delete(prior.observations, innocent, axis=0)}
    return np.array([frame.tobytes() in telling for frame in own.observations])


def table(audits: Mapping[str, Mapping[str, Check]], preset: str, data_seed: int) -> Table:
    """Raises if anything leaks, so that no such table is ever published."""
    rows = pd.DataFrame(
        row("leaks", domain, place, "shift", exactly(check.leaks)) | {"checked": check.checked}
        for domain, checks in audits.items()
        for place, check in checks.items()
    )
    rows["cell"] = [
        f"{n:,} of {of:,}" for n, of in zip(rows["value"], rows["checked"], strict=True)
    ]
    if len(leaks := rows[rows["value"] > 0]):
        places = "; ".join(leaks["domain"] + " " + leaks["condition"] + ": " + leaks["cell"])
        raise QpwmError(
            f"Held-out values have leaked into {places}. "
            "Take them out of the domain's `id` split and probes, and rebuild its data."
        )
    view = rows.pivot(index="domain", columns="condition", values="cell")
    places_in_order = max((list(checks) for checks in audits.values()), key=len)
    view = view.reindex(index=list(audits), columns=places_in_order).fillna("")
    views = {"held-out values found": view}
    notes = [f"Preset {preset}; data seed {data_seed}; no model is involved.", _UNITS]
    rows = rows.drop(columns="cell").assign(preset=preset, data_seed=data_seed)
    return Table("Isolation of the held-out shifts", rows, views, notes)
