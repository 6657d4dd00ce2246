"""The evaluated runs that a table or figure is made from, and the lines that say what they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qpwm.analysis.bootstrap import MIN_SEEDS, Interval, nested_bootstrap
from qpwm.errors import QpwmError


@dataclass(frozen=True)
class Results:
    """The runs' Parquet files, joined by name. docs/formats.md lists their columns."""

    episodes: pd.DataFrame
    diagnostics: pd.DataFrame
    geometry: pd.DataFrame
    losses: pd.DataFrame
    yardsticks: pd.DataFrame
    preset: str
    settings: dict[str, Any]  # of the first run, read from its files
    replicates: int

    def values(self, column: str) -> list[Any]:
        return list(self.episodes[column].unique())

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

    def interval(self, values: np.ndarray, where: np.ndarray | None = None) -> Interval:
        return nested_bootstrap(values, self.replicates, where=where)

    def stamp(self) -> dict[str, Any]:
        """Columns for every row of a table."""
        seeds = " ".join(map(str, self.values("seed")))
        return {"preset": self.preset, "seeds": seeds, "updates": self.updates}

    def notes(self) -> list[str]:
        seeds = self.values("seed")
        model, planner = self.settings["model"], self.settings["planner"]
        weights = ", ".join(f"{weight:g}" for weight in self.values("kl_weight"))
        notes = [
            f"Preset {self.preset}; seeds {', '.join(map(str, seeds))}; {self.updates:,} updates; "
            f"latent {model['deterministic']} + {model['stochastic']}; KL weight {weights}; "
            f"CEM {planner['population']} x {planner['iterations']}; "
            f"{len(self.values('episode'))} episodes per seed and split."
        ]
        if self.preset == "smoke":
            notes.append("The smoke preset tests wiring only: these numbers mean nothing.")
        if len(seeds) < MIN_SEEDS:
            notes.append(f"With fewer than {MIN_SEEDS} seeds, the intervals are too narrow.")
        return notes


def select(frame: pd.DataFrame, **equal: Any) -> pd.DataFrame:
    return frame[np.logical_and.reduce([frame[name] == value for name, value in equal.items()])]
