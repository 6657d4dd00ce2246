"""One look for all figures: a colour and marker per condition, safe for colour-blind readers."""

from textwrap import fill
from typing import Any
from zlib import crc32

from matplotlib.figure import Figure

from qpwm.plotting import ACCENT
from qpwm.study.reports.results import Results

# Okabe and Ito's palette.
_STYLES = {
    "base": ("#444444", "o"),
    "rnc": ("#E69F00", "v"),
    "tr": ("#56B4E9", "s"),
    "md": ("#009E73", "^"),
    "bds": ("#CC79A7", "D"),
    "qp": ("#D55E00", "*"),
    "qp-stress": ("#0072B2", "h"),
    "stress-shuffled": ("#999933", "x"),
}
REFERENCE_DASHES = {"optimal": "-", "simulator-cem": "--", "memoryless": "-.", "random": ":"}
REFERENCE_DASHES["solver"] = "-"  # a custom task has it in place of the first three
_OTHERS = [(colour, marker) for marker in "xP<>" for colour in (ACCENT, "#000000", "#999933")]


def line_style(condition: str) -> dict[str, Any]:
    colour, marker = _STYLES.get(condition, _OTHERS[crc32(condition.encode()) % len(_OTHERS)])
    size = 8 if marker == "*" else 4.5
    return {"color": colour, "marker": marker, "markersize": size, "label": condition}


def finish(
    figure: Figure, results: Results, title: str, note: str = "", intervals: bool = True
) -> Figure:
    """Add the title, one legend for all panels, and the line that says what made the figure."""
    figure.suptitle(title)
    note = fill(
        " ".join([note, *results.notes(intervals)]).strip(), int(17 * figure.get_figwidth())
    )
    figure.supxlabel(note, fontsize=7.5, color="#555555")
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        axes.tick_params(which="both", labelsize=8.5)
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set_fontsize(9.5)
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        figure.legend(entries.values(), list(entries), loc="outside right center", frameon=False)
    return figure
