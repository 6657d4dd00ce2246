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
from qpwm.study.config.loading import ROOT
from qpwm.study.config.settings import Settings
from qpwm.study.storage.archives import pack, unpack
from qpwm.study.storage.frames import gather_episodes
from qpwm.study.storage.study import STACKS, STUDY, copy_record
from qpwm.study.workflow.layout import animation_file, report_files
from qpwm.study.workflow.machine import cores, describe_start
from qpwm.study.workflow.measurements import is_current, measured, measurements
from qpwm.study.workflow.page import make_page, recorded_settings
from qpwm.study.workflow.reports import make_report
from qpwm.study.workflow.targets import COMPARISONS, DATA_REPORTS, in_all, inputs_of, summarised

ARCHIVE = "measurements.tar.xz"
_WORKERS = 4  # more would only wait for the main table


def copy_study(source: Path, out: Path) -> str:
    """Returns what to tell the user. Nothing in `out` changes until all has been computed."""
    settings, replaced = _settings_of(source), _earlier_copy(out)
    with TemporaryDirectory() as scratch:
        _collect(source, work := Path(scratch), settings)
        copy_record(source, work, describe_start(ROOT, local=True))
        try:
            made, kept = _compute(source, work, _finished(work, settings))
        except QpwmError as error:
            raise QpwmError(str(error).replace(scratch, str(source))) from None
        _copy(_published(settings), work, out)
        for name in (name for name in replaced if not (work / name).exists()):
            (out / name).unlink(missing_ok=True)
    lines = [f"Computed {len(made)} targets from the measurements."]
    lines += [f"Kept as they were: {', '.join(kept)}."] * bool(kept)
    if missing := [t for t in in_all(settings) if t not in (*made, *kept)]:
        lines.append(f"The run is partial. Not run: {', '.join(missing)}.")
    return "\n".join([*lines, f"Open {out / report_files('report')[0]}"])


def _collect(source: Path, work: Path, s: Settings) -> None:
    """The current measurements, both loose and as the archive."""
    if (source / ARCHIVE).exists():
        unpack(source / ARCHIVE, measurements(s), work)
        _copy([ARCHIVE], source, work)
    elif current := [name for name in measurements(s) if is_current(source, name, s)]:
        _copy(current, source, work)
        pack(work / ARCHIVE, current, work)
    else:
        raise QpwmError(f"{source} has no finished run or audit of its settings. Run the workflow.")


def _finished(work: Path, s: Settings) -> Settings:
    """Narrowed to the domains whose main results are all there, if any are."""
    whole = [d for d in s.domains if _has(work, inputs_of(replace(s, domains=[d]), "table_main"))]
    return replace(s, domains=whole or s.domains)


def _compute(source: Path, work: Path, s: Settings) -> tuple[list[str], list[str]]:
    """The targets that were made here, and those that need the data and so were only kept."""
    made = [target for target in measured(s) if _has(work, inputs_of(s, target))]
    with ProcessPoolExecutor(min(cores(), _WORKERS), get_context("spawn")) as pool:
        list(pool.map(partial(_make, work, s), made, [inputs_of(s, target) for target in made]))

    kept = [t for t in in_all(s) if t in DATA_REPORTS and _data_seed(source, t) == s.data_seed]
    if {*made, *kept} >= set(summarised(s, "table_compute")):
        kept += ["table_compute"] * _has(source, report_files("table_compute"))
    gifs = [animation_file(domain) for domain in s.domains if "table_main" in made]
    _copy([*gifs, *(name for target in kept for name in report_files(target))], source, work)

    for target in (*COMPARISONS, "report"):
        outputs = [name for t in in_all(s) if t in (*made, *kept) for name in report_files(t)]
        _make(work, s, target, [name for name in (*outputs, *gifs) if (work / name).exists()])
        made.append(target)
    return made, kept


def _make(work: Path, s: Settings, target: str, names: list[str]) -> None:
    forget_inputs()
    out, inputs = work / report_files(target)[0], [work / name for name in names]
    if target == "report":
        make_page(work, s, inputs)
    elif target == "episodes":
        gather_episodes(out, inputs, s.preset)
    else:
        make_report(target, inputs, out, s.preset, s.evaluation.replicates)


def _data_seed(folder: Path, target: str) -> int | None:
    files = report_files(target)
    return read_header(folder / files[-1], "report")["data_seed"] if _has(folder, files) else None


def _published(s: Settings) -> list[str]:
    """Every file that a copy may hold."""
    outputs = (name for target in in_all(s) for name in report_files(target))
    return [STUDY, ARCHIVE, *outputs, *map(animation_file, s.domains)]


def _settings_of(folder: Path) -> Settings:
    if not (folder / STUDY).exists():
        raise QpwmError(
            f"{folder} has no {STUDY}. Name a results folder, such as results/laptop, in which "
            "the workflow has started."
        )
    return recorded_settings(folder)


def _earlier_copy(out: Path) -> list[str]:
    """The files that may be replaced."""
    with writing(out / ".writable") as scratch:  # to fail now, and not after the work
        scratch.touch()
    (out / ".writable").unlink()
    if (out / ARCHIVE).exists() and not (out / STACKS).exists():
        return _published(_settings_of(out))
    taken = STUDY, "episodes.parquet", "tables", "figures", "animations", "report"
    if any((out / name).exists() for name in taken):
        raise QpwmError(f"{out} holds other results, which would be lost. Give another --out.")
    return []


def _has(folder: Path, names: list[str]) -> bool:
    return all((folder / name).exists() for name in names)


def _copy(names: list[str], source: Path, target: Path) -> None:
    for name in (name for name in names if (source / name).exists()):
        with writing(target / name) as scratch:
            shutil.copyfile(source / name, scratch)
