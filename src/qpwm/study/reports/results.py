"""The runs and audits that a table or figure is made from, and the lines that say what they are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from qpwm.errors import QpwmError
from qpwm.metrics.bootstrap import MIN_SEEDS, Interval, nested_bootstrap
from qpwm.metrics.selection import measure_of
from qpwm.storage.files import SCOPES
from qpwm.study.agent.objectives import is_ours
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.table import exactly, row

SMOKE = "The smoke preset tests wiring only: these numbers mean nothing."
FEW_SEEDS = f"With fewer than {MIN_SEEDS} seeds, the intervals are too narrow."
_OF_ONE_RUN = "domain", "name", "seed", "coefficient", "device", *SCOPES


@dataclass(frozen=True)
class Results:
    """The runs' Parquet files, joined by name. docs/formats.md lists their columns."""

    episodes: pd.DataFrame
    diagnostics: pd.DataFrame
    geometry: pd.DataFrame
    losses: pd.DataFrame
    references: pd.DataFrame
    preset: str
    settings: dict[str, Any]  # of the first run, or else the first audit, read from its files
    replicates: int
    audit: pd.DataFrame = field(default_factory=pd.DataFrame)
    conditions: dict[str, Any] = field(default_factory=dict)  # as each was trained
    inapplicable: list[str] = field(default_factory=list)  # why an audit left a domain out

    def values(self, column: str) -> list[Any]:
        found = (self.episodes if len(self.episodes) else self.audit)[column].dropna().unique()
        return list(found.astype(int) if column == "seed" else found)

    def measure(self, domain: str) -> str:
        """The column of the episodes that says how well an agent did."""
        return measure_of(select(self.episodes, domain=domain))

    def splits(self, domain: str) -> list[str]:
        return list(select(self.episodes, domain=domain)["split"].unique())

    @property
    def updates(self) -> int:
        return self.settings["training"]["updates"]

    def matched(self, rows: pd.DataFrame, column: str) -> np.ndarray:
        """[1, seed, episode] of one condition and split, averaged over any snapshots."""
        rows = rows if "episode" in rows else rows.assign(episode=0)
        grid = rows.groupby(["seed", "episode"])[column].mean().unstack()
        grid = grid.reindex(self.values("seed")).astype(float)
        if missing := list(grid.index[grid.isna().any(axis=1) | grid.empty]):
            raise QpwmError(
                f"'{column}' is missing for seeds {missing} of {set(rows['condition'])}. "
                "Delete those runs' folders and run the workflow again."
            )
        return grid.to_numpy()[None]

    def final(self, **equal: Any) -> pd.DataFrame:
        """The final models' episodes."""
        return select(self.episodes, update=self.updates, **equal)

    def mean(self, rows: pd.DataFrame, column: str) -> Interval:
        return self.interval(self.matched(rows, column))

    def interval(self, values: np.ndarray, where: np.ndarray | None = None) -> Interval:
        if values.size == 1:  # one seed's one figure: there is nothing to resample
            return Interval(values.item(), np.nan, np.nan)
        return nested_bootstrap(values, self.replicates, where=where)

    def levels(self, quantities: Iterable[str]) -> pd.DataFrame:
        """A table's rows, from an audit with one row per domain and a column for each quantity."""
        return pd.DataFrame(
            row(quantity, own["domain"], "", "", exactly(own[quantity]))
            for quantity in quantities
            for own in self.audit.to_dict("records")
            if pd.notna(own.get(quantity))
        ).assign(**self.stamp())

    def provenance(self) -> dict[str, Any]:
        shared = {key: value for key, value in self.settings.items() if key not in _OF_ONE_RUN}
        return (
            shared | self.stamp() | {"conditions": self.conditions, "replicates": self.replicates}
        )

    def stamp(self) -> dict[str, Any]:
        """Columns for every row of a table."""
        if "training" not in self.settings:
            return {"preset": self.preset, "data_seed": self.settings["data_seed"]}
        seeds = " ".join(map(str, self.values("seed")))
        return {"preset": self.preset, "seeds": seeds, "updates": self.updates}

    def notes(self, intervals: bool = True) -> list[str]:
        notes = ["; ".join([f"Preset {self.preset}", *self._sizes()]) + "."]
        if used := [
            f"{name} {own['coefficient']:g}" + " (selected)" * own["selected"]
            for name, own in self.conditions.items()
            if own["objective"]
        ]:
            notes.append(f"Coefficients: {', '.join(used)}.")
        if ours := [name for name, own in self.conditions.items() if is_ours(own)]:
            notes.append(f"Ours, and not the paper's: {', '.join(ours)}.")
        if self.preset == "smoke":
            notes.append(SMOKE)
        if intervals and "training" in self.settings and len(self.values("seed")) < MIN_SEEDS:
            notes.append(FEW_SEEDS)
        return notes + self.inapplicable

    def _sizes(self) -> Iterator[str]:
        s = self.settings
        if "training" not in s:
            yield f"data seed {s['data_seed']}; no model is involved"
            return
        in_rows = "kl_weight" in self.episodes or "kl_weight" in self.audit
        weights = self.values("kl_weight") if in_rows else [s["training"]["kl_weight"]]
        yield f"seeds {', '.join(map(str, self.values('seed')))}; {self.updates:,} updates"
        yield f"latent {s['model']['deterministic']} + {s['model']['stochastic']}"
        yield f"KL weight {', '.join(f'{weight:g}' for weight in weights)}"
        if "planner" in s:
            yield f"CEM {s['planner']['population']} x {s['planner']['iterations']}"
        if "episodes" in s:
            yield f"{s['episodes']} episodes per seed and split"


def select(frame: pd.DataFrame, **equal: Any) -> pd.DataFrame:
    return frame[np.logical_and.reduce([frame[name] == value for name, value in equal.items()])]


def suite_name(domains: Iterable[str]) -> str:
    """The paper's name goes only to the paper's set of domains."""
    return "suite" if set(domains) == set(SUITE) else "chosen-domains"
