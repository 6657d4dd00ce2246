"""`qpwm report`: a small copy of a run, with its statistics and its page computed afresh.

A copy has no model and no data. It keeps every run's and audit's measurements in one archive, so
it can be copied in its turn.
"""

import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from qpwm.errors import QpwmError
from qpwm.settings import Settings
from qpwm.store.archives import pack, unpack
from qpwm.store.files import forget_inputs, read_header, writing
from qpwm.store.frames import gather_episodes
from qpwm.store.study import STACKS, STUDY
from qpwm.study import layout
from qpwm.study.audits import audit_of
from qpwm.study.layout import report_files
from qpwm.study.machine import cores
from qpwm.study.reports import make_page, make_report, recorded_settings
from qpwm.study.targets import COMPARISONS, REPORTS, in_all, summarised

ARCHIVE = "measurements.tar.xz"
_WORKERS = 4  # more would only wait for the main table


def copy_study(source: Path, out: Path) -> str:
    """Returns what to tell the user. Nothing in `out` changes until all has been computed."""
    settings, replaced = _settings_of(source), _earlier_copy(out)
    measured = _measurements(settings)
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        if archived := (source / ARCHIVE).exists():
            unpack(shutil.copyfile(source / ARCHIVE, work / ARCHIVE), measured, work)
        _copy([*measured, *_published(settings)], source, work)
        computed, kept = _compute(work, _finished(work, settings))
        if not archived:
            pack(work / ARCHIVE, [name for name in measured if (work / name).exists()], work)
        _copy(_published(settings), work, out)
        for name in replaced:
            if not (work / name).exists():
                (out / name).unlink(missing_ok=True)
    lines = [f"Computed {len(computed)} targets from the measurements."]
    lines += [f"Kept as they were: {', '.join(kept)}."] * bool(kept)
    if missing := [t for t in in_all(settings) if t not in (*computed, *kept)]:
        lines.append(f"The run is partial. Not run: {', '.join(missing)}.")
    return "\n".join([*lines, f"Open {out / report_files('report')[0]}"])


def _finished(work: Path, s: Settings) -> Settings:
    """Narrowed to the domains whose main results are all there, if any are."""
    needed = {domain: _inputs(replace(s, domains=[domain]), "table_main") for domain in s.domains}
    domains = [d for d, names in needed.items() if all((work / name).exists() for name in names)]
    return replace(s, domains=domains or s.domains)


def _compute(work: Path, s: Settings) -> tuple[list[str], list[str]]:
    """The targets that were made here, and those whose files could only be kept."""

    def present(names: list[str]) -> bool:
        return bool(names) and all((work / name).exists() for name in names)

    fresh = [target for target in in_all(s) if present(_inputs(s, target))]
    with ProcessPoolExecutor(min(cores(), _WORKERS), get_context("spawn")) as pool:
        list(pool.map(partial(_make, work, s), fresh, [_inputs(s, target) for target in fresh]))

    valid: list[str] = []
    for target in in_all(s):
        if target in (*COMPARISONS, "report"):
            _make(work, s, target, [name for one in valid for name in report_files(one)])
            fresh.append(target)
        if present(report_files(target)) and _belongs(work, s, target, valid):
            valid.append(target)
        else:
            for name in report_files(target):
                (work / name).unlink(missing_ok=True)
    return [t for t in valid if t in fresh], [t for t in valid if t not in fresh]


def _make(work: Path, s: Settings, target: str, names: list[str]) -> None:
    forget_inputs()
    out, inputs = work / report_files(target)[0], [work / name for name in names]
    if target == "report":
        make_page(work, s, [*inputs, *work.glob(layout.animation_file("*"))])
    elif target == "episodes":
        gather_episodes(out, inputs, s.preset)
    else:
        make_report(target, inputs, out, s.preset, s.evaluation.replicates)


def _belongs(work: Path, s: Settings, target: str, earlier: list[str]) -> bool:
    if target == "table_compute":
        return set(summarised(s, target)) <= set(earlier)
    if target == "episodes":
        return "table_main" in earlier
    return target not in REPORTS or not _is_stale(s, target, work / report_files(target)[-1])


def _is_stale(s: Settings, target: str, header: Path) -> bool:
    """Whether it is from other settings, as in a folder whose rerun is not finished."""
    needs, found = REPORTS[target].needs(s), read_header(header, "report")
    runs = [*needs.runs, *(r for d in needs.audited for r in audit_of(needs.audit, d).runs(s, d))]
    runs += [run for method in needs.selections for run in layout.sweep_runs(s, method)]
    valid: dict[str, list[object]] = {
        "training": [asdict(layout.recipe(s, *run[:-1]).training) for run in runs],
        "seeds": [" ".join(dict.fromkeys(str(run.seed) for run in runs))],
        "episodes": [s.evaluation.episodes],
        "data_seed": [s.data_seed],
    }
    for name in ("model", "planner", "replay", "histories", "responses"):
        valid[name] = [asdict(getattr(s, name))]
    return any(key in found and found[key] not in own for key, own in valid.items())


def _inputs(s: Settings, target: str) -> list[str]:
    if target == "episodes":
        return layout.episode_files(s)
    return REPORTS[target].needs(s).files() if target in REPORTS else []


def _measurements(s: Settings) -> list[str]:
    names = dict.fromkeys(name for target in in_all(s) for name in _inputs(s, target))
    return [name for name in names if ".." not in Path(name).parts]  # a copy may be a stranger's


def _published(s: Settings) -> list[str]:
    """Every file that a copy may hold."""
    outputs = (name for target in in_all(s) for name in report_files(target))
    return [STUDY, ARCHIVE, *outputs, *map(layout.animation_file, layout.ours(s.domains))]


def _settings_of(folder: Path) -> Settings:
    if not (folder / STUDY).exists():
        raise QpwmError(
            f"{folder} has no {STUDY}. Name a results folder, such as results/laptop, in which "
            "the workflow has started."
        )
    return recorded_settings(folder)


def _earlier_copy(out: Path) -> list[str]:
    """The files that may be replaced."""
    if (out / ARCHIVE).exists() and not (out / STACKS).exists():
        return _published(_settings_of(out))
    if out.is_file() or any(
        (out / name).exists() for name in (STUDY, "tables", "figures", "report")
    ):
        raise QpwmError(f"{out} holds other results, which would be lost. Give another --out.")
    return []


def _copy(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            with writing(target / name) as scratch:
                shutil.copyfile(source / name, scratch)
