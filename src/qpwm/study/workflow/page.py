"""Make `report/index.html` from the tables, figures and GIFs of a results folder."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from qpwm.storage.files import read_header, reading, write_text
from qpwm.study.claims.answers import answers
from qpwm.study.claims.wording import verdicts
from qpwm.study.config.loading import TEMPLATES, load_settings, restore_settings
from qpwm.study.config.settings import Settings
from qpwm.study.reports.files import load_rows
from qpwm.study.reports.page.render import PageContents, render_page
from qpwm.study.storage.study import STUDY, load_study
from qpwm.study.workflow.layout import SELECTED, animation_file, report_files
from qpwm.study.workflow.targets import in_all

# Settings that change no figure, and so are no departure from the paper.
_NO_DEPARTURE = (
    *("preset", "results", "compute", "cluster", "shards", "quickstart"),
    *("extras", "include", "exclude"),
)


def recorded_settings(results: Path) -> Settings:
    """Read the settings with which the workflow last started in a results folder."""
    with reading(results / STUDY):
        return restore_settings(load_study(results)["settings"])


def make_page(results: Path, settings: Settings, inputs: list[Path]) -> None:
    """Write a results folder's page from the given tables, figures and GIFs.

    It shows no others, since the folder may hold some from a run with other settings.
    """
    record = load_study(results)
    whole, paper = (load_settings({"preset": name}) for name in (settings.preset, "paper"))
    files = {path.relative_to(results).as_posix(): path for path in inputs}
    made = [target for target in in_all(settings) if files.keys() >= set(report_files(target))]

    def read(name: str) -> bytes:
        """Read one of the inputs."""
        with reading(files[name]):
            return files[name].read_bytes()

    def renderings(suffix: str) -> dict[str, bytes]:
        """Read the file with this suffix of each target that has one."""
        return {
            target: read(name)
            for target in made
            for name in report_files(target)
            if name.endswith(suffix)
        }

    wanted = dict.fromkeys([*whole.domains, *paper.conditions, *in_all(whole), *in_all(settings)])
    present = {*settings.domains, *settings.conditions, *made, "report"}
    rows = {
        name: load_rows(results / f"tables/{name}.csv")
        for name in ("claims", "main", "leads", "probe", "dose_response")
        if name == "claims" or f"table_{name}" in made
    }
    coefficients = _trained_coefficients(results / "tables/main.json") if "main" in rows else {}
    gifs = {domain: animation_file(domain) for domain in settings.domains}
    contents = PageContents(
        settings,
        differences=dict(_departures(paper, settings)),
        missing=[name for name in wanted if name not in present],
        left_out=[name for name in in_all(replace(whole, exclude=[])) if name not in wanted],
        starts=record["starts"],
        copied=record.get("copied"),
        packages=record["packages"],
        verdicts=verdicts(rows["claims"], settings.preset) | answers(rows, coefficients),
        main=rows.get("main"),
        coefficients=coefficients,
        tables={target: html.decode() for target, html in renderings(".html").items()},
        figures=renderings(".png"),
        animations={domain: read(gif) for domain, gif in gifs.items() if gif in files},
    )
    templates = {path.name: path.read_text(encoding="utf-8") for path in TEMPLATES.glob("page.*")}
    write_text(results / report_files("report")[0], render_page(contents, templates))


def _trained_coefficients(header: Path) -> dict[str, float]:
    """Read from a table's header the coefficient at which each of its methods was trained."""
    conditions = read_header(header, "report")["conditions"]
    return {
        name: trained["coefficient"] for name, trained in conditions.items() if trained["objective"]
    }


def _departures(paper: Settings, ours: Settings) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Yield each setting that differs from the paper preset's, with the paper's value and ours."""
    theirs = dict(_flattened(asdict(paper)))
    for key, value in _flattened(asdict(ours)):
        section = key.partition(".")[0]
        of_sweep = section == "selection" or key.endswith(".selected_as")
        if section in _NO_DEPARTURE or (of_sweep and ours.coefficients != SELECTED):
            continue
        if theirs.get(key, value) != value:
            yield key, (theirs[key], value)


def _flattened(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested settings under dotted keys, with each list as one string."""
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else value
