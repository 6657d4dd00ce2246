"""Make `report/index.html` from the tables, figures and GIFs of a results folder."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qpwm.storage.files import read_header, reading, write_text
from qpwm.study.claims.answers import answers
from qpwm.study.claims.claims_table import verdicts
from qpwm.study.config.loading import TEMPLATES, load_settings, restore_settings
from qpwm.study.config.settings import Settings
from qpwm.study.reports.files import load_rows
from qpwm.study.reports.page import Study, page
from qpwm.study.storage.study import STUDY, load_study
from qpwm.study.workflow.layout import animation_file, report_files
from qpwm.study.workflow.targets import contents, in_all

_NO_DEPARTURE = (
    *("preset", "results", "compute", "cluster", "shards", "quickstart", "extras", "include"),
)


def recorded_settings(results: Path) -> Settings:
    with reading(results / STUDY):
        return restore_settings(load_study(results)["settings"])


def make_page(results: Path, settings: Settings, inputs: list[Path]) -> None:
    """Of these files alone: the folder may hold others, from a run with other settings."""
    record = load_study(results)
    whole, paper = (load_settings({"preset": name}) for name in (settings.preset, "paper"))
    files = {path.relative_to(results).as_posix(): path for path in inputs}
    made = [t for t in in_all(settings) if files.keys() >= set(report_files(t))]

    def read(name: str) -> bytes:
        with reading(files[name]):
            return files[name].read_bytes()

    def renderings(suffix: str) -> dict[str, bytes]:
        return {t: read(name) for t in made for name in report_files(t) if name.endswith(suffix)}

    wanted = dict.fromkeys([*whole.domains, *paper.conditions, *in_all(whole), *in_all(settings)])
    has = {*settings.domains, *settings.conditions, *made, "report"}
    rows = {
        name: load_rows(results / f"tables/{name}.csv")
        for name in ("claims", "main", "leads", "probe", "dose_response")
        if name == "claims" or f"table_{name}" in made
    }
    coefficients = _coefficients(results / "tables/main.json") if "main" in rows else {}
    study = Study(
        settings,
        differences=dict(_differences(paper, settings)),
        missing=[name for name in wanted if name not in has],
        starts=record["starts"],
        copied=record.get("copied"),
        packages=record["packages"],
        verdicts=verdicts(rows["claims"], settings.preset) | answers(rows, coefficients),
        main=rows.get("main"),
        coefficients=coefficients,
        tables={target: html.decode() for target, html in renderings(".html").items()},
        figures=renderings(".png"),
        animations={d: read(gif) for d in settings.domains if (gif := animation_file(d)) in files},
    )
    templates = {path.name: path.read_text(encoding="utf-8") for path in TEMPLATES.glob("page.*")}
    text = page(study, templates, contents())
    write_text(results / report_files("report")[0], text)


def _coefficients(header: Path) -> dict[str, float]:
    conditions = read_header(header, "report")["conditions"]
    return {name: own["coefficient"] for name, own in conditions.items() if own["objective"]}


def _differences(paper: Settings, own: Settings) -> Iterator[tuple[str, tuple[Any, Any]]]:
    theirs = dict(_flat(asdict(paper)))
    for key, value in _flat(asdict(own)):
        if theirs.get(key, value) != value and key.partition(".")[0] not in _NO_DEPARTURE:
            yield key, (theirs[key], value)


def _flat(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, ", ".join(map(str, value)) if isinstance(value, list) else value
