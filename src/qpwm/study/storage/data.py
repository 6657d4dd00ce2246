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
    """A domain's data folder, with a method that loads each store.

    A `part` is "train" or "heldout". The replay's is "train" or "validation".
    """

    path: Path

    @cached_property
    def task(self) -> Task:
        """The compiled task that the models train on."""
        return load(self._store("task"), Task)

    def splits(self, store: str = "worlds") -> Splits:
        """Load the evaluation splits, from the store that holds them."""
        return load(self._store(store), Splits)

    def replay(self, part: str) -> Episodes:
        """Load the offline episodes."""
        return load(self._store(part, "replay"), Episodes)

    def histories(self, part: str) -> PackedHistories:
        """Load the histories of random play."""
        return load(self._store(part, "histories"), PackedHistories)

    def origins(self) -> Origins:
        """Load the hidden state that each history really ended in."""
        return load(self._store("origins"), Origins)

    def codes(self) -> FrameCodes:
        """Load the VAE's code of each frame."""
        return load(self._store("codes"), FrameCodes)

    def posteriors(self, part: str) -> Categoricals:
        """Load each history's belief about the hidden state."""
        return load(self._store(part, "posteriors"), Categoricals)

    def profiles(self, part: str) -> Profiles:
        """Load each history's responses to the tests."""
        return load_profiles(self._store(part, "profiles"))

    def training_pairs(self) -> TrainingPairs:
        """Load the training histories' groups and test distances."""
        return load(self._store("train/pairs"), TrainingPairs)

    def heldout_pairs(self) -> HeldoutPairs:
        """Load the pairs of histories that IQD is measured on."""
        return load(self._store("heldout/pairs"), HeldoutPairs)

    def heldout_values(self) -> ActionValues:
        """Load each held-out history's optimal action values."""
        return load(self._store("heldout/values"), ActionValues)

    def made_by(self, *stores: str) -> dict[str, Any]:
        """Return the settings that made stores such as "train/pairs", merged."""
        return provenance(*map(self._store, stores))

    def _store(self, *names: str) -> Path:
        """Return the path of a store."""
        return self.path / f"{'/'.join(names)}.zarr"
