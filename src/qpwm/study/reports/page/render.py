"""`report`: one page that holds the verdicts and everything behind them, and needs no network."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import pandas as pd
import yaml
from jinja2 import DictLoader, Environment, StrictUndefined
from PIL import Image

from qpwm.study.config.settings import REFERENCE_POLICIES, Settings
from qpwm.study.reports.files import DPI
from qpwm.study.reports.methods import METHOD_KEY
from qpwm.study.reports.registry import REPORTS, SECTIONS
from qpwm.study.reports.table import html_grid, pivot

_PIXELS = 96 / DPI  # of a page, per pixel of a figure


@dataclass(frozen=True)
class PageContents:
    """All that the page shows of one run."""

    settings: Settings
    differences: Mapping[str, tuple[Any, Any]]  # key: the paper preset's value, and this run's
    missing: list[str]  # the domains, methods and targets of a whole run that this one lacks
    left_out: list[str]  # the targets that its preset excludes
    starts: list[dict[str, str]]
    copied: Mapping[str, str] | None  # like a start, if this is a copy
    packages: Mapping[str, str]
    verdicts: Mapping[str, Any]  # what the page opens with
    main: pd.DataFrame | None
    coefficients: Mapping[str, float]  # of the main table's methods, as trained
    tables: Mapping[str, str]  # by target, as HTML
    figures: Mapping[str, bytes]
    animations: Mapping[str, bytes]  # by domain


def render_page(run: PageContents, templates: Mapping[str, str]) -> str:
    """Fill page.html. `templates` holds the texts of that file and its CSS, by file name."""
    jinja = Environment(
        loader=DictLoader(templates), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    jinja.filters["anchor"] = lambda text: text.lower().replace(" ", "-")
    settings, listed = run.settings, {*run.tables, *run.figures, *run.missing}
    sections = {
        section: {
            target: report
            for target, report in REPORTS.items()
            if report.section == section and target in listed
        }
        for section in SECTIONS
        if section != "Claims"  # the page opens with these, in a form of its own
    }
    differences = pd.DataFrame(run.differences, index=["paper", "this run"], dtype=object).T
    return jinja.get_template("page.html").render(
        run=run,
        **run.verdicts,
        methods=METHOD_KEY,
        sizes=_sizes_note(settings),
        coefficients=_coefficients_note(run.coefficients, settings),
        sections={title: reports for title, reports in sections.items() if reports},
        figures={target: _embedded_figure(png) for target, png in run.figures.items()},
        references={} if run.main is None else _reference_grids(run.main),
        animations={domain: _data_url(gif, "gif") for domain, gif in run.animations.items()},
        differences=html_grid(differences.rename_axis("setting")),
        starts=html_grid(pd.DataFrame(run.starts).set_index("time")),
        settings=yaml.safe_dump(settings.recorded(), sort_keys=False, default_flow_style=None),
    )


def _sizes_note(settings: Settings) -> str:
    """Say in one line how large the run is."""
    model, training = settings.model, settings.training
    return (
        f"Preset {settings.preset}; seeds {', '.join(map(str, settings.seeds))}; "
        f"{training.updates:,} updates; latent {model.deterministic} + {model.stochastic}; "
        f"KL weight {training.kl_weight:g}."
    )


def _coefficients_note(ours: Mapping[str, float], settings: Settings) -> str:
    """List the methods' coefficients, the paper's beside any that differs, and what chose them."""
    published, phrases = settings.selection.published, []
    for name, coefficient in ours.items():
        departs = published.get(name, coefficient) != coefficient
        theirs = f" (published: {published[name]:g})" if departs else ""
        phrases.append(f"{name} {coefficient:g}{theirs}")
    origin = (
        "No sweep was run to choose them, so another coefficient may suit a method better."
        if settings.coefficients == "published"
        else f"The sweep's seeds are {', '.join(map(str, settings.tuning_seeds))}."
    )
    return f"Coefficients: {', '.join(phrases)}. {origin}" if phrases else ""


def _reference_grids(main: pd.DataFrame) -> dict[str, str]:
    """Render the reference policies' scores in the main table as HTML, with a grid per split."""
    rows = main[
        main["condition"].isin(REFERENCE_POLICIES) & main["quantity"].isin(["success", "return"])
    ]
    named = rows["domain"].where(rows["quantity"] == "success", rows["domain"] + " (return)")
    return {
        split: html_grid(pivot(cells, "domain", "condition"))
        for split, cells in rows.assign(domain=named).groupby("split", sort=False)
    }


def _embedded_figure(png: bytes) -> dict[str, Any]:
    """Give a figure's data URL, and its size on the page."""
    width, height = (round(_PIXELS * size) for size in Image.open(BytesIO(png)).size)
    return {"address": _data_url(png, "png"), "width": width, "height": height}


def _data_url(image: bytes, kind: str) -> str:
    """Encode an image as a URL, so that the page needs no other file."""
    return f"data:image/{kind};base64,{b64encode(image).decode()}"
