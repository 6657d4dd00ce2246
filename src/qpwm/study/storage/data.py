"""A domain's data folder: each of its stores, by what it holds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qpwm.storage.arrays import load, provenance
from qpwm.storage.profiles import load_profiles
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, FrameCodes, Origins, PackedHistories
from qpwm.tasks.responses.pairs import HeldoutPairs, TrainingPairs
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.task import Splits, Task
from qpwm.tasks.values import ActionValues


@dataclass(frozen=True)
class DataFolder:
    """A `part` is "train" or "heldout"; of the replay, "train" or "validation"."""

    path: Path

    @cached_property
    def task(self) -> Task:
        return load(self._store("task"), Task)

    def splits(self, store: str = "worlds") -> Splits:
        return load(self._store(store), Splits)

    def replay(self, part: str) -> Episodes:
        return load(self._store(part, "replay"), Episodes)

    def histories(self, part: str) -> PackedHistories:
        return load(self._store(part, "histories"), PackedHistories)

    def origins(self) -> Origins:
        return load(self._store("origins"), Origins)

    def codes(self) -> FrameCodes:
        return load(self._store("codes"), FrameCodes)

    def posteriors(self, part: str) -> Categoricals:
        return load(self._store(part, "posteriors"), Categoricals)

    def profiles(self, part: str) -> Profiles:
        return load_profiles(self._store(part, "profiles"))

    def training_pairs(self) -> TrainingPairs:
        return load(self._store("train/pairs"), TrainingPairs)

    def heldout_pairs(self) -> HeldoutPairs:
        return load(self._store("heldout/pairs"), HeldoutPairs)

    def heldout_values(self) -> ActionValues:
        return load(self._store("heldout/values"), ActionValues)

    def made_by(self, *stores: str) -> dict[str, Any]:
        """The settings behind stores such as "train/pairs", merged."""
        return provenance(*map(self._store, stores))

    def _store(self, *names: str) -> Path:
        return self.path / f"{'/'.join(names)}.zarr"
