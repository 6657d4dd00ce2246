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
from qpwm.study.storage.edition import OUTDATED, SAMPLED, is_outdated

_FEW_SEEDS = f"With fewer than {MIN_SEEDS} seeds, the intervals are too narrow."
_SETTINGS_OF_ONE_RUN = "domain", "name", "seed", "coefficient", "device", SAMPLED, *SCOPES
_SETTINGS_OF_ONE_AGENT = "steps", "candidate"


@dataclass(frozen=True)
class Results:
    """The measurements behind one table or figure. docs/formats.md lists the frames' columns."""

    episodes: pd.DataFrame
    diagnostics: pd.DataFrame
    geometry: pd.DataFrame
    losses: pd.DataFrame
    references: pd.DataFrame  # the episodes of the reference policies
    preset: str
    settings: dict[str, Any]  # of the first run, or else the first audit, read from its files
    replicates: int  # of the bootstrap
    audit: pd.DataFrame = field(default_factory=pd.DataFrame)
    conditions: dict[str, Any] = field(default_factory=dict)  # as each was trained
    inapplicable: list[str] = field(default_factory=list)  # why an audit left a domain out

    def values(self, column: str) -> list[Any]:
        """List a column's distinct values in the episodes or, if there are none, in the audit."""
        found = (self.episodes if len(self.episodes) else self.audit)[column].dropna().unique()
        return list(found.astype(int) if column == "seed" else found)

    def measure(self, domain: str) -> str:
        """Name the column that says how well an agent did in a domain: success, or else return."""
        return measure_of(select(self.episodes, domain=domain))

    def splits(self, domain: str) -> list[str]:
        """List the splits that were played in a domain."""
        return list(select(self.episodes, domain=domain)["split"].unique())

    @property
    def updates(self) -> int:
        """The number of updates that the final models were trained for."""
        return self.settings["training"]["updates"]

    def final(self, **equal: Any) -> pd.DataFrame:
        """Select the final models' episodes whose columns have the given values."""
        return select(self.episodes, update=self.updates, **equal)

    def final_diagnostics(self, **equal: Any) -> pd.DataFrame:
        """Select the final models' diagnostics whose columns have the given values."""
        return select(self.diagnostics, update=self.updates, **equal)

    def matched(self, rows: pd.DataFrame, column: str) -> np.ndarray:
        """Arrange a column as [1, seed, episode], so that two conditions can be subtracted.

        The rows are of one condition and split. Any snapshots among them are averaged. Raises
        QpwmError if a seed is missing.
        """
        rows = rows if "episode" in rows else rows.assign(episode=0)
        grid = rows.groupby(["seed", "episode"])[column].mean().unstack()
        grid = grid.reindex(self.values("seed")).astype(float)
        if missing := list(grid.index[grid.isna().any(axis=1) | grid.empty]):
            raise QpwmError(
                f"'{column}' is missing for seeds {missing} of {set(rows['condition'])}. "
                "Delete those runs' folders and run the workflow again."
            )
        return grid.to_numpy()[None]

    def mean(self, rows: pd.DataFrame, column: str) -> Interval:
        """Give a column's mean over one condition's rows, with its bootstrap interval."""
        return self.interval(self.matched(rows, column))

    def interval(self, values: np.ndarray, where: np.ndarray | None = None) -> Interval:
        """Bootstrap the mean of values [task, seed, episode], or of those that `where` marks."""
        if values.size == 1:  # there is nothing to resample
            return exactly(values.item())
        return nested_bootstrap(values, self.replicates, where=where)

    def audit_rows(self, quantities: Iterable[str]) -> pd.DataFrame:
        """Make a table's rows from an audit with a row per domain and a column per quantity."""
        return pd.DataFrame(
            row(quantity, record["domain"], "", "", exactly(record[quantity]))
            for quantity in quantities
            for record in self.audit.to_dict("records")
            if pd.notna(record.get(quantity))
        ).assign(**self.stamp())

    def provenance(self) -> dict[str, Any]:
        """Give the settings that a report's header records: those that all of its runs share."""
        own = *_SETTINGS_OF_ONE_RUN, *(_SETTINGS_OF_ONE_AGENT if "ppo" in self.settings else ())
        shared = {key: value for key, value in self.settings.items() if key not in own}
        return (
            shared | self.stamp() | {"conditions": self.conditions, "replicates": self.replicates}
        )

    def stamp(self) -> dict[str, Any]:
        """Give the columns that say, on every row of a table, what size of run made it."""
        if "ppo" in self.settings:
            return {"preset": self.preset}
        if "training" not in self.settings:
            return {"preset": self.preset, "data_seed": self.settings["data_seed"]}
        seeds = " ".join(map(str, self.values("seed")))
        return {"preset": self.preset, "seeds": seeds, "updates": self.updates}

    def notes(self, intervals: bool = True) -> list[str]:
        """Write the notes that every report starts with: its sizes, coefficients and cautions.

        A report that shows `intervals` is also warned if it has too few seeds for them.
        """
        notes = ["; ".join([f"Preset {self.preset}", *self._sizes()]) + "."]
        coefficients = [
            f"{name} {trained['coefficient']:g}" + (" (selected)" if trained["selected"] else "")
            for name, trained in self.conditions.items()
            if trained["objective"]
        ]
        if coefficients:
            notes.append(f"Coefficients: {', '.join(coefficients)}.")
        if ours := [name for name, trained in self.conditions.items() if is_ours(trained)]:
            notes.append(f"Ours, and not the paper's: {', '.join(ours)}.")
        if old := [name for name, trained in self.conditions.items() if is_outdated(trained)]:
            notes.append(f"Train {', '.join(old)} again: {OUTDATED}.")
        notes += smoke_warning(self.preset)
        if intervals and "training" in self.settings and len(self.values("seed")) < MIN_SEEDS:
            notes.append(_FEW_SEEDS)
        return notes + self.inapplicable

    def _sizes(self) -> Iterator[str]:
        """Describe the seeds, the model, the planner and the evaluation, a phrase for each."""
        settings = self.settings
        if ppo := settings.get("ppo"):
            yield f"sb3-contrib's RecurrentPPO with an LSTM of {ppo['lstm']}"
            yield f"seeds {', '.join(map(str, self.values('seed')))}, or the first of them"
            return
        if "training" not in settings:
            yield f"data seed {settings['data_seed']}; no model is involved"
            return
        in_rows = "kl_weight" in self.episodes or "kl_weight" in self.audit
        weights = self.values("kl_weight") if in_rows else [settings["training"]["kl_weight"]]
        yield f"seeds {', '.join(map(str, self.values('seed')))}; {self.updates:,} updates"
        yield f"latent {settings['model']['deterministic']} + {settings['model']['stochastic']}"
        yield f"KL weight {', '.join(f'{weight:g}' for weight in weights)}"
        if planner := settings.get("planner"):
            yield f"CEM {planner['population']} x {planner['iterations']}"
        if "episodes" in settings:
            yield f"{settings['episodes']} episodes per seed and split"


def select(frame: pd.DataFrame, **equal: Any) -> pd.DataFrame:
    """Keep the rows whose columns have the given values."""
    return frame[np.logical_and.reduce([frame[name] == value for name, value in equal.items()])]


def suite_name(domains: Iterable[str]) -> str:
    """Name a set of domains. Only the paper's six are called the suite."""
    return "suite" if set(domains) == set(SUITE) else "chosen-domains"


def smoke_warning(preset: str) -> list[str]:
    """Give the note that a report needs at the smoke preset, and none at any other."""
    if preset != "smoke":
        return []
    return ["The smoke preset tests wiring only: these numbers mean nothing."]
