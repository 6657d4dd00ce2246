"""`qpwm report`: a small copy of a run, with its statistics and its page computed afresh.

A copy has no model and no data. It keeps every run's and audit's measurements in one archive, so
it can be copied in its turn.
"""

import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from qpwm.errors import QpwmError
from qpwm.storage.files import forget_inputs, read_header, writing
from qpwm.storage.older import former_name, stored_name
from qpwm.study.config.loading import ROOT
from qpwm.study.config.settings import Settings
from qpwm.study.reports.making import make_report
from qpwm.study.storage.archives import pack, unpack
from qpwm.study.storage.frames import gather_episodes, load_frames
from qpwm.study.storage.study import STACKS, STUDY, copy_record
from qpwm.study.workflow.layout import animation_file, report_files
from qpwm.study.workflow.machine import cores, describe_start
from qpwm.study.workflow.measurements import is_current, measured_targets, measurements
from qpwm.study.workflow.page import make_page, recorded_settings
from qpwm.study.workflow.targets import SOURCES, in_all, inputs_of, summarised

ARCHIVE = "measurements.tar.xz"
_WORKERS = 4  # more would only wait for the main table


def copy_study(source: Path, out: Path) -> str:
    """Make a copy of a results folder in `out`, and return what to tell the user.

    Nothing in `out` changes until all has been computed.
    """
    settings, replaced = _settings_of(source), _replaceable_files(out)
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        _collect_measurements(source, work, settings)
        copy_record(source, work, describe_start(ROOT, local=True))
        try:
            made, kept = _make_targets(source, work, _with_finished_domains(work, settings))
        except QpwmError as error:
            raise QpwmError(str(error).replace(scratch, str(source))) from None
        _copy_existing(_files_of_a_copy(settings), work, out)
        for name in replaced:
            if not (work / name).exists():
                (out / name).unlink(missing_ok=True)
    lines = [f"Computed {len(made)} targets from the measurements."]
    if kept:
        lines.append(f"Kept as they were: {', '.join(kept)}.")
    if missing := [target for target in in_all(settings) if target not in (*made, *kept)]:
        lines.append(f"The run is partial. Not run: {', '.join(missing)}.")
    return "\n".join([*lines, f"Open {out / report_files('report')[0]}"])


def _collect_measurements(source: Path, work: Path, settings: Settings) -> None:
    """Put the source's current measurements into `work`, both loose and as the archive."""
    names = measurements(settings)
    if (source / ARCHIVE).exists():
        unpack(source / ARCHIVE, [*names, *map(former_name, names)], work)
        for name in names:
            if (stored := stored_name(work, name, load_frames)) != name:
                _copy_file(work / stored, work / name)
        _copy_file(source / ARCHIVE, work / ARCHIVE)
    elif current := [name for name in names if is_current(source, name, settings)]:
        for name in current:
            _copy_file(source / stored_name(source, name, load_frames), work / name)
        pack(work / ARCHIVE, current, work)
    else:
        raise QpwmError(f"{source} has no finished run or audit of its settings. Run the workflow.")


def _with_finished_domains(work: Path, settings: Settings) -> Settings:
    """Narrow the settings to the domains whose main results are all there, if any are."""
    finished = [
        domain
        for domain in settings.domains
        if _has_all(work, inputs_of(replace(settings, domains=[domain]), "table_main"))
    ]
    return replace(settings, domains=finished or settings.domains)


def _make_targets(source: Path, work: Path, settings: Settings) -> tuple[list[str], list[str]]:
    """Make in `work` all that its measurements allow, and keep from `source` what needs more.

    Returns the targets that were made, and those that were kept.
    """
    inputs = {target: inputs_of(settings, target) for target in measured_targets(settings)}
    inputs = {target: names for target, names in inputs.items() if _has_all(work, names)}
    with ProcessPoolExecutor(min(cores(), _WORKERS), get_context("spawn")) as pool:
        list(pool.map(partial(_make_target, work, settings), inputs, inputs.values()))
    made, kept = list(inputs), list[str]()
    gifs = list(map(animation_file, settings.domains)) if "table_main" in made else []
    _copy_existing(gifs, source, work)

    for target in in_all(settings):
        if SOURCES[target] in ("tables", "everything"):
            waited_for = [name for name in summarised(settings, target) if name in (*made, *kept)]
            names = [*(file for name in waited_for for file in report_files(name)), *gifs]
            _make_target(work, settings, target, [name for name in names if (work / name).exists()])
            made.append(target)
        elif _still_holds(source, settings, target, [*made, *kept]):
            _copy_existing(report_files(target), source, work)
            kept.append(target)
    return made, kept


def _still_holds(source: Path, settings: Settings, target: str, finished: list[str]) -> bool:
    """Say whether a table of the source's data or benchmarks, which a copy lacks, may be kept."""
    files = report_files(target)
    if SOURCES[target] == "measurements" or not _has_all(source, files):
        return False
    if SOURCES[target] == "data":
        return read_header(source / files[-1], "report")["data_seed"] == settings.data_seed
    return set(finished) >= set(summarised(settings, target))


def _make_target(work: Path, settings: Settings, target: str, names: list[str]) -> None:
    """Make one target in `work` from the named files, as its rule would."""
    forget_inputs()
    out, inputs = work / report_files(target)[0], [work / name for name in names]
    if target == "report":
        make_page(work, settings, inputs)
    elif target == "episodes":
        gather_episodes(out, inputs, settings.preset)
    else:
        make_report(target, inputs, out, settings.preset, settings.evaluation.replicates)


def _files_of_a_copy(settings: Settings) -> list[str]:
    """List every file that a copy may hold."""
    outputs = (name for target in in_all(settings) for name in report_files(target))
    return [STUDY, ARCHIVE, *outputs, *map(animation_file, settings.domains)]


def _settings_of(folder: Path) -> Settings:
    """Read a folder's settings, or say that it is no results folder."""
    if not (folder / STUDY).exists():
        raise QpwmError(
            f"{folder} has no {STUDY}. Name a results folder, such as results/laptop, in which "
            "the workflow has started."
        )
    return recorded_settings(folder)


def _replaceable_files(out: Path) -> list[str]:
    """List the files of an earlier copy in `out`. Raises QpwmError if it holds other results."""
    with writing(out / ".writable") as scratch:  # to fail now, and not after the work
        scratch.touch()
    (out / ".writable").unlink()
    if (out / ARCHIVE).exists() and not (out / STACKS).exists():
        return _files_of_a_copy(_settings_of(out))
    taken = STUDY, "episodes.parquet", "tables", "figures", "animations", "report"
    if any((out / name).exists() for name in taken):
        raise QpwmError(f"{out} holds other results, which would be lost. Give another --out.")
    return []


def _has_all(folder: Path, names: list[str]) -> bool:
    """Say whether a folder has all of the named files."""
    return all((folder / name).exists() for name in names)


def _copy_existing(names: list[str], source: Path, target: Path) -> None:
    """Copy those of the named files that one folder has into another."""
    for name in names:
        if (source / name).exists():
            _copy_file(source / name, target / name)


def _copy_file(source: Path, target: Path) -> None:
    """Copy a file atomically, making its folder if need be."""
    with writing(target) as scratch:
        shutil.copyfile(source, scratch)
