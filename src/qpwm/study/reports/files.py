"""Evaluated runs and audits in, tables and figures out."""

from collections.abc import Collection
from io import BytesIO
from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from qpwm.storage.files import Provenance, check_alike, reading, write_header, write_text, writing
from qpwm.study.reports.recovered_chance import with_chance
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import COLUMNS, Table
from qpwm.study.storage.frames import WHY_NOT, conditions_of, load_frames
from qpwm.study.storage.headers import with_digest

_RUN_TABLES = "episodes", "diagnostics", "geometry", "losses"
_DPI = 150


def load_results(
    files: list[Path], preset: str, replicates: int, varying: Collection[str] = ()
) -> Results:
    """Files in a seed's folder are told apart by name; any other is an audit's or a selection."""
    paths: dict[str, list[Path]] = {name: [] for name in (*_RUN_TABLES, "yardsticks", "audit")}
    for path in files:
        paths[path.stem if path.parent.name.isdecimal() else "audit"].append(path)
    loaded = {
        name: load_frames(own) if own else (pd.DataFrame(), []) for name, own in paths.items()
    }
    runs, audits = loaded["episodes"][1], loaded["audit"][1]
    check_alike(paths["episodes"], runs, varying)
    left_out = [f"Not applicable to {a['domain']}: {a[WHY_NOT]}" for a in audits if WHY_NOT in a]
    audits = sorted(audits, key=lambda made_by: WHY_NOT in made_by)
    conditions = {
        name: own for audit in audits for name, own in audit.get("conditions", {}).items()
    }
    frames = {name: with_chance(own, paths[name], made) for name, (own, made) in loaded.items()}
    return Results(
        references=frames.pop("yardsticks"),
        **frames,
        preset=preset,
        settings=dict([*runs, *audits][0]),
        conditions=conditions | conditions_of(runs),
        replicates=replicates,
        inapplicable=left_out,
    )


def load_rows(path: Path) -> pd.DataFrame:
    """A table's CSV, in which a blank key is text and a blank figure is missing."""
    figures = [prefix + name for prefix in ("", "published_") for name in COLUMNS[4:]]
    figures += ["coefficient", "iqd_chance", "alignment", "wide_low", "wide_high"]
    with reading(path):
        return pd.read_csv(path, keep_default_na=False, na_values=dict.fromkeys(figures, ""))


def save_report(stem: Path, report: Table | Figure, settings: Provenance) -> None:
    """A table in each of its renderings; a figure as .png and .pdf; and a header as .json."""
    write_header(stem.with_suffix(".json"), "report", with_digest(stem, settings))
    if isinstance(report, Table):
        for suffix, text in report.renderings().items():
            write_text(stem.with_suffix(suffix), text)
        return
    report.savefig(drawn := BytesIO(), dpi=_DPI, format="tiff")
    with writing(stem.with_suffix(".png")) as scratch:  # in 256 colours, for a third of the size
        image = Image.open(drawn).convert("RGB")
        # Without k-means, greys come out tinted.
        image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1000).save(
            scratch, dpi=(_DPI, _DPI)
        )
    report.set_layout_engine(None)  # laying out takes most of the time, and once is enough
    # Publishers refuse the Type 3 fonts that a PDF would have by default.
    with writing(stem.with_suffix(".pdf")) as scratch, rc_context({"pdf.fonttype": 42}):
        report.savefig(scratch, dpi=_DPI, metadata={"CreationDate": None})
