"""What the display ends with: the report's path, or else the main table and the files made."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from rich.box import SIMPLE_HEAD
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

_GEOMETRY = {"iqd": "IQD", "iqd_chance": "chance", "alignment": "alignment"}
_SHOWN = ".md", ".png", ".parquet", ".npz", ".zarr", ".gif"  # one of each target's files
_KEY = {
    "id": "episodes like those of training",
    "shift": "episodes of a kind never trained on, where a model may well score 0",
    "delay": "episodes with a longer wait after the cue",
    "alignment": "1 if latent distances match the tests'; 0 or less if IQD is no lower than chance",
    "base": "a plain model, to which each other method adds a loss",
    "rnc": "pulls together histories that the tests call close",
    "tr": "predicts the tests' results",
    "md": "predicts the test distance from two latents",
    "bds": "predicts the belief about the hidden variable",
    "qp": "the paper's loss, which makes latent distances match the tests'",
    "qp-stress": "our version of that, with no scale",
    "memoryless": "the most that an agent with no memory can score",
    "simulator-cem": "the same planner on the true dynamics; a model can beat it",
}
_UNTUNED = "The coefficients were not tuned, so do not rank the methods by this table."


def ending(files: Sequence[Path]) -> Iterator[RenderableType]:
    """Yield what to show about the files that were asked for, once the run has made them."""
    for page in (path for path in files if path.match("report/index.html")):
        yield Text(f"The report is {page}")
        return
    for path in (path for path in files if path.match("tables/main.csv")):
        yield from _main_table(path)
    for path in [path for path in files if path.suffix in _SHOWN] or files:
        yield Text(str(path))


def _main_table(path: Path) -> Iterator[RenderableType]:
    """Show the main table's CSV file as one short table for each domain, with a key."""
    cells: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    for row in rows:
        if heading := _heading(row):
            cells[row["domain"]][row["condition"]][heading] = f"{float(row['value'] or 'nan'):z.2f}"
    for domain, by_condition in cells.items():
        headings = list(dict.fromkeys(chain.from_iterable(by_condition.values())))
        table = Table(domain, box=SIMPLE_HEAD)
        for heading in headings:
            table.add_column(heading, justify="right")
        for condition, values in by_condition.items():
            table.add_row(condition, *(values.get(heading, "") for heading in headings))
        yield table
    made_by = "Preset {preset}; seeds {seeds}; {updates} updates.".format_map(rows[0])
    yield _key({row[column] for row in rows for column in ("quantity", "condition", "split")})
    yield Text(f"\n{made_by} The full table has the intervals.")
    yield Text(f"{_UNTUNED}\n" if path.match("quickstart/tables/*") else "")


def _heading(row: dict[str, str]) -> str | None:
    """Return the heading of the column that shows a row of the CSV file, if any does."""
    if row["quantity"] in ("success", "return"):
        return f"{row['quantity']}\n{row['split']}"
    return _GEOMETRY.get(row["quantity"])


def _key(shown: set[str]) -> Table:
    """Explain those terms of the main table that are shown."""
    key = Table.grid(padding=(0, 2), pad_edge=True)
    for term in filter(shown.__contains__, _KEY):
        key.add_row(term, _KEY[term])
    return key
