"""Load the measurements that a report reads, and save the table or figure that it makes."""

from collections.abc import Collection
from io import BytesIO
from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from qpwm.storage.files import Provenance, check_alike, reading, write_header, write_text, writing
from qpwm.storage.older import with_chance
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import FIGURE_COLUMNS, Table
from qpwm.study.storage.frames import WHY_NOT, conditions_of, load_frames
from qpwm.study.storage.headers import with_digest

DPI = 150
_KINDS = "episodes", "diagnostics", "geometry", "losses", "yardsticks", "audit"
_NUMERIC_COLUMNS = [
    *FIGURE_COLUMNS,
    *(f"published_{name}" for name in FIGURE_COLUMNS),
    *("coefficient", "dose", "iqd_chance", "alignment", "wide_low", "wide_high"),
]


def load_results(
    files: list[Path], preset: str, replicates: int, varying: Collection[str] = ()
) -> Results:
    """Load the files of runs, reference policies and audits, joining those of each kind.

    A file in a seed's folder is of the kind that its name says. Any other counts as an audit's,
    a selection or an agent's curve too. Raises QpwmError if the runs differ in a setting that is
    not in `varying`.
    """
    paths: dict[str, list[Path]] = {kind: [] for kind in _KINDS}
    for path in files:
        paths[path.stem if path.parent.name.isdecimal() else "audit"].append(path)
    frames, headers = {}, {}
    for kind in _KINDS:
        frame, headers[kind] = load_frames(paths[kind]) if paths[kind] else (pd.DataFrame(), [])
        frames[kind] = with_chance(frame, paths[kind], headers[kind], load_frames)
    runs = headers["episodes"]
    check_alike(paths["episodes"], runs, varying)
    audits = sorted(headers["audit"], key=lambda audit: WHY_NOT in audit)
    conditions = {}
    for audit in audits:
        conditions.update(audit.get("conditions", {}))
    return Results(
        references=frames.pop("yardsticks"),
        **frames,
        preset=preset,
        settings=dict([*runs, *audits][0]),
        conditions=conditions | conditions_of(runs),
        replicates=replicates,
        inapplicable=[
            f"Not applicable to {audit['domain']}: {audit[WHY_NOT]}"
            for audit in audits
            if WHY_NOT in audit
        ],
    )


def load_rows(path: Path) -> pd.DataFrame:
    """Load a table's CSV. A blank label is an empty string, and a blank number is NaN."""
    with reading(path):
        blanks = dict.fromkeys(_NUMERIC_COLUMNS, "")
        return pd.read_csv(path, keep_default_na=False, na_values=blanks)


def save_report(stem: Path, report: Table | Figure, settings: Provenance) -> None:
    """Save a table in each of its renderings, or a figure as .png and .pdf, with a .json header."""
    write_header(stem.with_suffix(".json"), "report", with_digest(stem, settings))
    if isinstance(report, Table):
        for suffix, text in report.renderings().items():
            write_text(stem.with_suffix(suffix), text)
        return
    report.savefig(drawn := BytesIO(), dpi=DPI, format="tiff")
    # 256 colours take a third of the space. Without k-means, greys come out tinted.
    image = (
        Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1000)
    )
    with writing(stem.with_suffix(".png")) as scratch:
        image.save(scratch, dpi=(DPI, DPI))
    report.set_layout_engine(None)  # laying out takes most of the time, and once is enough
    # Publishers refuse the Type 3 fonts that a PDF would have by default.
    with writing(stem.with_suffix(".pdf")) as scratch, rc_context({"pdf.fonttype": 42}):
        report.savefig(scratch, dpi=DPI, metadata={"CreationDate": None})
