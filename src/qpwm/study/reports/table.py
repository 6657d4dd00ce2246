"""A table: tidy rows for programs, and the same figures laid out for people."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from html import escape
from math import isnan
from typing import Any

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES, tabulate

from qpwm.metrics.bootstrap import Interval
from qpwm.study.config.loading import PUBLISHED

# These are the columns of config/published.csv, so that the two join on the keys.
KEY_COLUMNS = ["quantity", "domain", "condition", "split"]
FIGURE_COLUMNS = ["value", "ci_low", "ci_high"]
COLUMNS = [*KEY_COLUMNS, *FIGURE_COLUMNS]
NOT_RUN = "not run"
_PAPER = "paper"  # the column with the words that `pivot` puts after a published figure
_REMARK = " (paper: "
_OPEN_VIEWS, _ROWS_ON_A_PAGE = 4, 30

Row = dict[str, Any]  # the COLUMNS, and any that its table adds


@dataclass(frozen=True)
class Table:
    """A finished table. Its `rows` become the CSV, and its `views` are what people read."""

    title: str
    rows: pd.DataFrame
    views: dict[str, pd.DataFrame]  # heading: cells as text
    notes: list[str]

    def renderings(self) -> dict[str, str]:
        """Render the table as CSV, Markdown, LaTeX and HTML, by file suffix."""
        figures = self.rows.drop(columns=_PAPER, errors="ignore")
        return {
            ".csv": figures.to_csv(index=False, float_format="%.6g"),
            ".md": "\n\n".join(self._markdown()) + "\n",
            ".tex": "\n\n".join(self._latex()) + "\n",
            ".html": "\n".join(self._html()) + "\n",
        }

    def _markdown(self) -> Iterator[str]:
        """Yield the paragraphs of the Markdown rendering."""
        yield f"# {self.title}"
        yield "\n".join(f"- {note}" for note in self.notes)
        for heading, view in self.views.items():
            yield f"## {heading}\n\n{_text_grid(view, 'github')}"

    def _html(self) -> Iterator[str]:
        """Yield the lines of an HTML fragment for the report. Only its first views start open."""
        for number, (heading, view) in enumerate(self.views.items()):
            tag = "details open" if number < _OPEN_VIEWS else "details"
            yield f"<{tag}><summary>{escape(heading)}</summary>"
            yield f"{html_grid(view)}</details>"
        yield f'<p class="notes">{escape(" ".join(self.notes))}</p>'

    def _latex(self) -> Iterator[str]:
        """Yield a LaTeX table for each view, or several if the view is too long for a page."""
        yield r"% Needs \usepackage{booktabs,adjustbox}."
        for heading, view in self.views.items():
            caption = f"{self.title}: {heading}. {' '.join(self.notes)}"
            for first in range(0, len(view), _ROWS_ON_A_PAGE):
                text = f"{self.title}: {heading}, continued." if first else caption
                yield "\n".join(
                    [
                        r"\begin{table}[htp]\centering",
                        rf"\caption{{{''.join(LATEX_ESCAPE_RULES.get(c, c) for c in text)}}}",
                        r"\begin{adjustbox}{max width=\linewidth}",
                        _text_grid(view.iloc[first : first + _ROWS_ON_A_PAGE], "latex_booktabs"),
                        r"\end{adjustbox}\end{table}",
                    ]
                )


def row(quantity: str, domain: str, condition: str, split: str, value: Interval) -> Row:
    """Make one tidy row of a table from its four keys and its figure, with any of the paper's."""
    key = quantity, domain, condition, split
    return dict(zip(COLUMNS, (*key, *value), strict=True)) | {_PAPER: _remarks().get(key, "")}


@cache
def _remarks() -> dict[tuple[str, ...], str]:
    """Word each of the paper's figures as " (paper: 0.19)", by its four keys."""
    # `load_rows` would note the file as an input, which no rule gives, and tables would rerun.
    published = pd.read_csv(PUBLISHED).fillna(dict.fromkeys(KEY_COLUMNS, ""))
    published.loc[published["value"].notna(), ["ci_low", "ci_high"]] = float("nan")
    return {
        tuple(key): f"{_REMARK}{published_cell(value, low, high)})"
        for *key, value, low, high in published.itertuples(index=False)
    }


def contrast_row(
    quantity: str, domain: str, first: str, second: str, split: str, value: Interval
) -> Row:
    """Make the row of one condition minus another. Each of the two gets a column as well."""
    labelled = row(quantity, domain, contrast_label(first, second), split, value)
    return labelled | {"first": first, "second": second}


def contrast_label(first: str, second: str) -> str:
    """Name the difference of two conditions or splits, as config/published.csv does."""
    return f"{first}-minus-{second}"


def exactly(value: float) -> Interval:
    """Wrap a number as a figure that has no interval."""
    return Interval(value, float("nan"), float("nan"))


def pivot(rows: pd.DataFrame, index: str, columns: str, digits: int | None = 2) -> pd.DataFrame:
    """Lay rows out as a view: a grid of "value [low, high]", ordered by first appearance."""
    figures = rows[FIGURE_COLUMNS].itertuples(index=False)
    ours = [cell(Interval(*figure), digits) for figure in figures]
    remarks = rows.reindex(columns=[_PAPER], fill_value="")[_PAPER].fillna("")
    cells = rows.assign(
        cell=[text and text + more for text, more in zip(ours, remarks, strict=True)]
    )
    view = cells.pivot(index=index, columns=columns, values="cell")
    return view.reindex(index=rows[index].unique(), columns=rows[columns].unique()).fillna("")


def cell(figure: Interval, digits: int | None) -> str:
    """Format a figure as "value [low, high]". A missing figure gives an empty string."""
    value, low, high = (_format_number(number, digits) for number in figure)
    if isnan(figure.estimate):
        return ""
    return value if isnan(figure.low) else f"{value} [{low}, {high}]"


def published_cell(value: float, low: float, high: float) -> str:
    """Format a published figure, which may be a bound alone, as in "below 0.02"."""
    if isnan(value):
        return f"below {high:g}" if isnan(low) else f"above {low:g}"
    return cell(Interval(value, low, high), None)


def _format_number(number: float, digits: int | None) -> str:
    """Format with so many decimals or, for None, whole or to three significant digits."""
    if digits is None:
        return f"{number:z.3g}" if abs(number) < 100 else f"{number:,.0f}"
    return f"{number:z.{digits}f}"


def html_grid(view: pd.DataFrame) -> str:
    """Render a view as an HTML table that scrolls sideways, with its text escaped."""

    def html_row(tag: str, cells: Iterable[Any]) -> str:
        """Render one row, with each cell in the given tag and the paper's figure below ours."""
        texts = (escape(str(text)).replace(_REMARK, f"<br>{_REMARK}") for text in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    head = html_row("th", (view.index.name, *view.columns))
    body = "\n".join(html_row("td", cells) for cells in view.itertuples())
    return f'<div class="scroll"><table><thead>{head}</thead><tbody>\n{body}</tbody></table></div>'


def _text_grid(view: pd.DataFrame, style: str) -> str:
    """Render a view in one of tabulate's styles."""
    headers = [str(name) for name in (view.index.name, *view.columns)]
    return tabulate(view.reset_index().to_numpy(), headers, style, disable_numparse=True)
