"""A table: tidy rows for programs, and the same figures laid out for people."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from math import isnan
from typing import Any

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES, tabulate

from qpwm.metrics.bootstrap import Interval

# The columns of config/published.csv, so that the two join on the first four.
COLUMNS = ["quantity", "domain", "condition", "split", "value", "ci_low", "ci_high"]
NOT_RUN = "not run"
_OPEN_VIEWS, _ROWS_ON_A_PAGE = 4, 30


@dataclass(frozen=True)
class Table:
    title: str
    rows: pd.DataFrame
    views: dict[str, pd.DataFrame]  # heading: cells as text
    notes: list[str]

    def renderings(self) -> dict[str, str]:
        """By file suffix."""
        return {
            ".csv": self.rows.to_csv(index=False, float_format="%.6g"),
            ".md": "\n\n".join(self._markdown()) + "\n",
            ".tex": "\n\n".join(self._latex()) + "\n",
            ".html": "\n".join(self._html()) + "\n",
        }

    def _markdown(self) -> Iterator[str]:
        yield f"# {self.title}"
        yield "\n".join(f"- {note}" for note in self.notes)
        for heading, view in self.views.items():
            yield f"## {heading}\n\n{_grid(view, 'github')}"

    def _html(self) -> Iterator[str]:
        """A fragment, for the report. Of many views only the first few start open."""
        for number, (heading, view) in enumerate(self.views.items()):
            yield f"<details{' open' * (number < _OPEN_VIEWS)}><summary>{escape(heading)}</summary>"
            yield f"{html_grid(view)}</details>"
        yield f'<p class="notes">{escape(" ".join(self.notes))}</p>'

    def _latex(self) -> Iterator[str]:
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
                        _grid(view.iloc[first : first + _ROWS_ON_A_PAGE], "latex_booktabs"),
                        r"\end{adjustbox}\end{table}",
                    ]
                )


def row(quantity: str, domain: str, condition: str, split: str, value: Interval) -> dict[str, Any]:
    return dict(zip(COLUMNS, (quantity, domain, condition, split, *value), strict=True))


def exactly(value: float) -> Interval:
    return Interval(value, float("nan"), float("nan"))


def pivot(rows: pd.DataFrame, index: str, columns: str, digits: int | None = 2) -> pd.DataFrame:
    """Cells of "value [low, high]", with rows and columns in the order that they first appear."""
    figures = rows[["value", "ci_low", "ci_high"]].itertuples(index=False)
    cells = rows.assign(cell=[cell(Interval(*figure), digits) for figure in figures])
    view = cells.pivot(index=index, columns=columns, values="cell")
    return view.reindex(index=rows[index].unique(), columns=rows[columns].unique()).fillna("")


def cell(figure: Interval, digits: int | None) -> str:
    """With so many decimals; or, for None, as whole numbers or three significant digits."""
    value, low, high = (_number(number, digits) for number in figure)
    if isnan(figure.estimate):
        return ""
    return value if isnan(figure.low) else f"{value} [{low}, {high}]"


def _number(number: float, digits: int | None) -> str:
    if digits is None:
        return f"{number:z.3g}" if abs(number) < 100 else f"{number:,.0f}"
    return f"{number:z.{digits}f}"


def html_grid(view: pd.DataFrame) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(one))}</{tag}>" for one in cells) + "</tr>"

    head = line("th", (view.index.name, *view.columns))
    body = "\n".join(line("td", cells) for cells in view.itertuples())
    return f'<div class="scroll"><table><thead>{head}</thead><tbody>\n{body}</tbody></table></div>'


def _grid(view: pd.DataFrame, style: str) -> str:
    headers = [str(name) for name in (view.index.name, *view.columns)]
    return tabulate(view.reset_index().to_numpy(), headers, style, disable_numparse=True)
