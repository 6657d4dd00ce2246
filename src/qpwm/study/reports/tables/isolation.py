"""`table_isolation`, appendix B.2: no held-out value is in anything stored but for evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from qpwm.envs import codes
from qpwm.errors import QpwmError
from qpwm.study.reports.declarations import Report, built_in_domains, from_data
from qpwm.study.reports.table import Table, exactly, row
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.continuous.simulator import ReturnTests
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, FrameCodes, Origins, PackedHistories
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.finite.tests import TestFamily
from qpwm.tasks.task import Split, Task

_SEARCHED_STORES = [
    "worlds",
    "train/replay",
    "validation/replay",
    "train/histories",
    "heldout/histories",
    "origins",
    "train/posteriors",
    "heldout/posteriors",
]
TABLE = Report(
    "Isolation of the held-out shifts",
    "Every count must be 0, or a held-out value has reached training.",
    needs=from_data(built_in_domains, lambda domain: [*_SEARCHED_STORES, *codes(domain)]),
    source="data",
)

_UNITS = (
    "Counted are steps of replay and validation, training and held-out histories and their "
    "posteriors, VAE frames, tests, and distinct BD-S targets. A blank place does not exist. "
    "MiniWorld's BD-S target is a booth, and no booth is held out."
)


def table(folders: list[Path], preset: str) -> Table:
    """Search each domain's data folder for held-out values. Raises QpwmError if there are any."""
    checks = {path.name: find_leaks(_load_searched(DataFolder(path))) for path in folders}
    return leak_table(checks, preset, DataFolder(folders[0]).made_by("origins")["data_seed"])


def _load_searched(folder: DataFolder) -> "SearchedData":
    """Load all of a data folder that the search looks through."""
    return SearchedData(
        task=folder.task,
        shift=folder.splits().splits["shift"],
        replays={part: folder.replay(part) for part in ("train", "validation")},
        histories=[folder.histories(part) for part in ("train", "heldout")],
        origins=folder.origins(),
        posteriors=[folder.posteriors(part) for part in ("train", "heldout")],
        codes=folder.codes() if folder.task.features == "pixels" else None,
    )


@dataclass(frozen=True)
class SearchedData:
    """The data of one domain that must be free of held-out values, and the split that has them."""

    task: Task
    shift: Split
    replays: Mapping[str, Episodes]  # "train" and "validation"
    histories: list[PackedHistories]
    origins: Origins
    posteriors: list[Categoricals]
    codes: FrameCodes | None


class LeakCount(NamedTuple):
    """How many items of one place were looked at, and how many hold a held-out value."""

    checked: int
    leaks: int


def find_leaks(data: SearchedData) -> dict[str, LeakCount]:
    """Count, for each place in the data, its items and those with a held-out value."""
    task, simulator, shift = data.task, data.task.simulator, data.shift.simulator
    prior = data.shift.prior
    held_out = _start_values(shift)

    def is_held_out(values: np.ndarray) -> np.ndarray:
        """Mark the rows of hidden values [n, factor] in which any factor has a held-out value."""
        return np.any([np.isin(*factor) for factor in zip(values.T, held_out.T, strict=True)], 0)

    # What posteriors and BD-S targets range over: states, or a system's parameters.
    support = is_held_out(_all_values(simulator))
    leaky_prior = is_held_out(_all_values(prior))
    leaky_frames = _held_out_frames(simulator, prior, leaky_prior)

    def in_states(states: np.ndarray) -> np.ndarray:
        """Mark the states that have a held-out value."""
        return is_held_out(simulator.hidden_values(states))

    def in_frames(frames: np.ndarray) -> np.ndarray:
        """Mark the frames that only a state with a held-out value shows."""
        return leaky_frames[frames] if len(leaky_frames) else np.zeros(len(frames), bool)

    found = {
        name: in_states(data.replays[part].states)
        | in_frames(data.replays[part].histories.observations)
        for name, part in {"replay": "train", "validation": "validation"}.items()
    }
    seen = [
        np.logical_or.reduceat(in_frames(histories.observations), histories.offsets[:-1])
        for histories in data.histories
    ]
    found["histories"] = in_states(data.origins.states) | np.concatenate(seen)
    if data.codes is not None:
        found["vae-frames"] = in_frames(data.codes.trained_on)
    found["posteriors"] = np.concatenate(
        [beliefs.expect(support.astype(float)) > 0 for beliefs in data.posteriors]
    )
    if isinstance(task.tests, ReturnTests):
        found["probes"] = is_held_out(task.tests.parameters[:, None])
    else:
        found["probes"] = support[cast(TestFamily, task.tests).probes].any(axis=1)
    # A target value is held out if only held-out states have it. This is [value, state].
    state_has = np.isclose(task.belief_target.values[:, None], data.shift.prior_targets).all(2)
    found["bds-targets"] = state_has[:, leaky_prior].any(1) & ~state_has[:, ~leaky_prior].any(1)
    return {place: LeakCount(len(leaks), int(leaks.sum())) for place, leaks in found.items()}


def _all_values(simulator: Any) -> np.ndarray:
    """Give the hidden values [n, factor] of every state, or of every parameter of a system."""
    return simulator.hidden if isinstance(simulator, Tabular) else simulator.parameters[:, None]


def _start_values(simulator: Any) -> np.ndarray:
    """Give the hidden values with which a simulator's episodes can start."""
    starts = list(simulator.start.row(0)) if isinstance(simulator, Tabular) else slice(None)
    return _all_values(simulator)[starts]


def _held_out_frames(simulator: Any, prior: Any, leaky: np.ndarray) -> np.ndarray:
    """Mark the simulator's frames that only held-out states show.

    `prior` has the states of every value, and `leaky` marks the held-out ones. A continuous task
    has no frames to mark.
    """
    if not isinstance(prior, Tabular):
        return np.zeros(0, bool)
    emitted = prior.emission.probabilities > 0
    innocent = np.unique(prior.emission.values[emitted & ~leaky[:, None]])
    telling = {frame.tobytes() for frame in np.delete(prior.observations, innocent, axis=0)}
    return np.array([frame.tobytes() in telling for frame in simulator.observations])


def leak_table(audits: Mapping[str, Mapping[str, LeakCount]], preset: str, data_seed: int) -> Table:
    """Tabulate each domain's counts. It raises if anything leaks, so that no such table is made."""
    rows = pd.DataFrame(
        row("leaks", domain, place, "shift", exactly(check.leaks)) | {"checked": check.checked}
        for domain, checks in audits.items()
        for place, check in checks.items()
    )
    rows["cell"] = [
        f"{leaks:,} of {checked:,}"
        for leaks, checked in zip(rows["value"], rows["checked"], strict=True)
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
    return Table(TABLE.title, rows, views, notes)
