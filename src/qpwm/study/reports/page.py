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
from qpwm.study.reports.table import html_grid, pivot

_PIXELS = 96 / 150  # of a page, per pixel of a figure


@dataclass(frozen=True)
class Study:
    settings: Settings
    differences: Mapping[str, tuple[Any, Any]]  # key: the paper preset's value, and this run's
    missing: list[str]  # the domains, methods and targets of a whole run that this one lacks
    starts: list[dict[str, str]]
    copied: Mapping[str, str] | None  # like a start, if this is a copy
    packages: Mapping[str, str]
    verdicts: Mapping[str, Any]  # what the page opens with
    main: pd.DataFrame | None
    coefficients: Mapping[str, float]  # of the main table's methods, as trained
    tables: Mapping[str, str]  # by target, as HTML
    figures: Mapping[str, bytes]
    animations: Mapping[str, bytes]  # by domain


def page(run: Study, templates: Mapping[str, str], contents: Mapping[str, Any]) -> str:
    """The last two are the files of workflow/report/."""
    jinja = Environment(
        loader=DictLoader(templates), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    jinja.filters["anchor"] = lambda text: text.lower().replace(" ", "-")
    s = run.settings
    listed = {*run.tables, *run.figures, *run.missing}
    differences = pd.DataFrame(run.differences, index=["paper", "this run"], dtype=object).T
    return jinja.get_template("page.html").render(
        run=run,
        **run.verdicts,
        sizes=f"Preset {s.preset}; seeds {', '.join(map(str, s.seeds))}; {s.training.updates:,} "
        f"updates; latent {s.model.deterministic} + {s.model.stochastic}; "
        f"KL weight {s.training.kl_weight:g}; tuning seeds {', '.join(map(str, s.tuning_seeds))}.",
        coefficients=_coefficients(run.coefficients, s.selection.published),
        sections={
            title: {target: texts for target, texts in entries.items() if target in listed}
            for title, entries in contents["sections"].items()
            if title != "Claims"
        },
        figures={target: _figure(png) for target, png in run.figures.items()},
        references={} if run.main is None else _references(run.main),
        animations={domain: _address(gif, "gif") for domain, gif in run.animations.items()},
        departures=contents["departures"],
        differences=html_grid(differences.rename_axis("setting")),
        starts=html_grid(pd.DataFrame(run.starts).set_index("time")),
        settings=yaml.safe_dump(s.recorded(), sort_keys=False, default_flow_style=None),
    )


def _coefficients(ours: Mapping[str, float], published: Mapping[str, float]) -> str:
    """A method's coefficient can decide a verdict, so the page opens with those that depart."""
    each = [
        f"{name} {own:g}"
        + (f" (published: {published[name]:g})" if published.get(name, own) != own else "")
        for name, own in ours.items()
    ]
    return f"Coefficients: {', '.join(each)}." if each else ""


def _references(main: pd.DataFrame) -> dict[str, str]:
    rows = main[
        main["condition"].isin(REFERENCE_POLICIES) & main["quantity"].isin(["success", "return"])
    ]
    named = rows["domain"].where(rows["quantity"] == "success", rows["domain"] + " (return)")
    return {
        split: html_grid(pivot(own, "domain", "condition"))
        for split, own in rows.assign(domain=named).groupby("split", sort=False)
    }


def _figure(png: bytes) -> dict[str, Any]:
    width, height = (round(_PIXELS * size) for size in Image.open(BytesIO(png)).size)
    return {"address": _address(png, "png"), "width": width, "height": height}


def _address(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(image).decode()}"
