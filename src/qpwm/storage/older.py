"""All that reads the older versions of the stored formats.

A task that an older version stored opens with every field. If its code is gone, it cannot be run.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.iqd import chance_iqd
from qpwm.storage.files import Provenance
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.responses.embedding import embedding
from qpwm.tasks.sampled.task import SampledTests
from qpwm.tasks.simulator import NO_BOUNDS
from qpwm.tasks.task import Split, Task
from qpwm.tasks.walks import Walks

if TYPE_CHECKING:
    from pandas import DataFrame

# Reads Parquet tables and their settings. The study passes it in, since the library has no pandas.
LoadFrames = Callable[[list[Path]], tuple["DataFrame", list[Provenance]]]

_REPORTS = 8  # tests that each of `Programs` answered
OUTDATED = (
    "These histories of a custom task were tested by an earlier qpwm, which could rank a clock "
    "above memory and misread a task. Renew them: collect or export them again."
)
# How the warnings of exports 2 and 3 began, where `collect` now refuses.
_KNOWN_WRONG = "The particle filter lost", "The test distances are unreliable", "The beliefs of"
_STAND_IN_AXES = 32
# Each audit's folder, and the one that held its rows before.
_FORMER_FOLDERS = {
    "audits/association": "audits/value_range",
    "audits/visited_calibration": "audits/calibration",
}
_LEAD_GROUP = (
    r"(?P<pool>all tasks|aligned tasks)(?: without (?P<left_out>.+))?"
    r"|(?P<task>\S+)(?: at (?P<dose>\S+))?"
)
_OF_THE_PAIRS = "task", "data_seed", "histories", "responses", "heldout_pairs"


def _refuse_to_run(*_: Any, **__: Any) -> NoReturn:
    """Stand in for each method whose code is gone, and say how to renew the task."""
    raise QpwmError(
        "This task was compiled by an earlier qpwm, which tested it in another way. "
        "Compile it again with --forcerun compile, or use a new results folder."
    )


@dataclass(frozen=True)
class Programs:
    """The control tests of a task that is not finite, up to version 4 of `task`."""

    programs: np.ndarray  # [J, L] or, for action vectors, [J, L, D]
    probes: np.ndarray  # [J]; 0 is the no-op
    low: np.ndarray  # [J, 8] the report whose chance is 0
    span: np.ndarray  # [J, 8]
    weights: np.ndarray  # [T], which is J x 8

    outcome_values: ClassVar[np.ndarray] = np.array([[0], [1]], np.float32)
    see_rewards: ClassVar[bool] = True

    layout = responses = _refuse_to_run

    @property
    def actions(self) -> np.ndarray:
        """The number of each test's program [T, 1], in place of its actions."""
        return np.repeat(np.c_[: len(self.programs)], _REPORTS, 0)

    @property
    def probe_numbers(self) -> np.ndarray:
        """The probe that each test [T] starts with."""
        return np.repeat(self.probes, _REPORTS)

    @property
    def probed(self) -> np.ndarray:
        """Whether each test [T] starts with a probe other than the no-op."""
        return self.probe_numbers > 0


@dataclass(frozen=True)
class BlackBox:
    """The simulator of a `BlackBoxTask`, which kept each state as a row of numbers."""

    source: str
    arguments: str  # JSON
    horizon: int
    action_names: list[str]
    has_success: bool
    reward_unit: float
    bandwidth: float
    mean: np.ndarray  # [D + X] of a state's numbers and then its observation's
    spread: np.ndarray  # [D + X]
    prototypes: np.ndarray  # [V, D]

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

    reset = observe = step = legal = ended = succeeded = _refuse_to_run
    was_cued = hidden_values = expert_policy = _refuse_to_run

    @property
    def n_actions(self) -> int:
        """The number of choices."""
        return len(self.action_names)

    @property
    def observations(self) -> np.ndarray:
        """An empty bank [0, X], which gives the size of an observation."""
        return np.zeros((0, len(self.mean) - self.prototypes.shape[1]), np.float32)


@dataclass(frozen=True)
class BlackBoxTask(Task):
    """A task that is not finite and has ordinary tests, up to version 5 of `task`."""

    simulator: BlackBox
    tests: Walks

    custom = True

    posteriors = build_responses = action_values = valued_beliefs = check_filter = _refuse_to_run


@dataclass(frozen=True)
class BlackBoxSplit(Split):
    """An evaluation split of a `BlackBoxTask`."""

    simulator: BlackBox
    prior: BlackBox


@dataclass(frozen=True)
class ParticlePosteriors(Categoricals):
    """The beliefs of a `BlackBoxTask`: equally likely particles, and their cells as `values`."""

    particles: np.ndarray  # [H, particles, row]
    collapsed: np.ndarray  # [H] whether at some step no particle came near what was seen


# The types that are no longer written, by the type that they are read as and their stored name.
RETIRED_TYPES: dict[Any, dict[str, type]] = {
    Task: {"black-box": BlackBoxTask},
    Split: {"black-box": BlackBoxSplit},
    SampledTests: {"programs": Programs},
    Categoricals: {"black-box": ParticlePosteriors},
}
# Each unnamed type but "tabular" had a field that no other had.
_TELLING_FIELDS = {
    "bandwidth": "black-box",
    "particles": "black-box",
    "parameters": "continuous",
    "visible": "continuous",
    "has_success": "custom-tabular",
    "span": "programs",
}


def unnamed_type(group: Any) -> str:
    """Work out the type of a Zarr group that does not name it, from the fields that it has.

    Versions 1 and 2 named no type, and `Programs` was never named.
    """
    telling = group.get("simulator", group)
    for field, name in _TELLING_FIELDS.items():
        if field in telling.attrs or field in telling:
            return name
    return "tabular"


def predates(group: Any, field: Field) -> bool:
    """Say whether a Zarr group was written before this field was added, and so takes its default.

    A field that is added to a stored dataclass has a `default_factory`.
    """
    return field.default_factory is not MISSING and field.name not in group


def upgraded_export(
    arrays: dict[str, np.ndarray], settings: Provenance, version: int
) -> dict[str, np.ndarray]:
    """Add to the arrays of an export before version 4 what later code reads.

    A custom task's is marked `outdated`, with a `refusal` if it recorded wrong distances.
    Version 1 kept no responses, so points that lie as far apart stand in for them.
    """
    if version >= 4:
        return arrays
    added, warnings = {}, arrays["warnings"].tolist() if "warnings" in arrays else []
    if "task" in settings or "own_form" in arrays:
        added["outdated"] = np.array(OUTDATED)
        for warning in warnings:
            if warning.startswith(_KNOWN_WRONG):
                added["refusal"] = np.array(f"These histories must be collected again. {warning}")
    if version == 1:
        added["stand_ins"] = embedding(arrays["distances"], arrays["classes"], _STAND_IN_AXES)
        if ":" not in arrays["beliefs"][0]:  # the text has every chance
            added["posteriors"] = np.array([text.split() for text in arrays["beliefs"]], float)
    return arrays | added | {"warnings": np.array(warnings, str)}


def former_name(name: str) -> str:
    """Give the name under which earlier releases kept a measurement. Most have not changed."""
    folder, file = PurePosixPath(name).parent.as_posix(), PurePosixPath(name).name
    return f"{_FORMER_FOLDERS[folder]}/{file}" if folder in _FORMER_FOLDERS else name


def stored_name(results: Path, name: str, load_frames: LoadFrames) -> str:
    """Give the name under which a results folder has a measurement: today's, or its former one."""
    former = former_name(name)
    if (results / name).exists() or not (results / former).exists():
        return name
    # Both audits that moved read trained models, and today's audits/calibration reads none.
    _, (made_by,) = load_frames([results / former])
    return former if "training" in made_by else name


def with_lead_columns(rows: "DataFrame") -> "DataFrame":
    """Recover the methods, tasks and doses of a table of leads that has them in labels alone."""
    if "pool" in rows:
        return rows
    pairs = rows["condition"].str.extract(r"(?P<first>.+)-minus-(?P<second>.+)")
    groups = rows["domain"].str.extract(_LEAD_GROUP)
    doses = groups.pop("dose").astype(float)
    return rows.assign(**pairs.fillna(""), **groups.fillna(""), dose=doses)


def with_memory_columns(audit: "DataFrame", updates: int) -> "DataFrame":
    """Complete a probe audit that scored the final models alone, and gave them no memory score.

    If some tasks' audits are of that kind, the others' earlier snapshots are left out too.
    """
    audit = audit.reindex(columns=audit.columns.union(["update", "memory", "memory_untrained"]))
    if audit["update"].notna().all():
        return audit
    return audit[audit["update"].fillna(updates) == updates].assign(update=updates)


def with_chance(
    frame: "DataFrame", paths: list[Path], settings: list[Provenance], load_frames: LoadFrames
) -> "DataFrame":
    """Add the IQD's chance level to a table of version 1, which has none.

    Any run on the same held-out pairs keeps their test distances, in `geometry.parquet`. An audit
    that draws pairs of its own kept none, so its level stays blank.
    """
    if "iqd" not in frame and "smacof_stress" not in frame:
        return frame
    frame = frame if "iqd_chance" in frame else frame.assign(iqd_chance=np.nan)
    lacking, levels = set(frame.loc[frame["iqd_chance"].isna(), "domain"]), {}
    for path, made_by in zip(paths, settings, strict=True):
        if made_by["domain"] not in lacking or made_by["domain"] in levels:
            continue
        if path.stem == "diagnostics":
            levels[made_by["domain"]] = _recovered_chance(
                path.absolute().parents[5], made_by, load_frames
            )
        elif path.parent.name in ("target_fit", "reliability"):
            levels[made_by["domain"]] = _recovered_chance(
                path.absolute().parents[2], made_by, load_frames
            )
    return frame.assign(iqd_chance=frame["iqd_chance"].fillna(frame["domain"].map(levels)))


def _recovered_chance(results: Path, made_by: Provenance, load_frames: LoadFrames) -> float:
    """Compute the chance IQD from a run on the same pairs; NaN if the folder has none."""
    for path in sorted(results.glob(f"*/{made_by['domain']}/*/*/*/geometry.parquet")):
        pairs, (theirs,) = load_frames([path])
        if all(theirs.get(key) == made_by.get(key) for key in _OF_THE_PAIRS):
            return chance_iqd(pairs["test_distance"])
    return np.nan
