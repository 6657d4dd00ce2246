"""Histories and their test distances in one `.npz` file, for models of any framework."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import ArrayLike

from qpwm.errors import QpwmError, check_whole
from qpwm.responses.pairs import StratifiedSampler, TrainingPairs
from qpwm.responses.profiles import checked_rows
from qpwm.simulation.episodes import NO_ACTION, Histories, ragged
from qpwm.simulation.simulator import Simulator
from qpwm.store.files import Provenance, check_header, header, reading, writing


class Padded(NamedTuple):
    observations: np.ndarray  # [B, L, ...], zeros after a history's end
    actions: np.ndarray  # [B, L] the action that led to each; -1 at the start and after the end
    lengths: np.ndarray  # [B]


@dataclass(frozen=True, repr=False)
class Export:
    _arrays: dict[str, np.ndarray]  # docs/formats.md lists them
    _settings: Provenance

    def __len__(self) -> int:
        return len(self._arrays["lengths"])

    @property
    def n_actions(self) -> int:
        return int(self._arrays["n_actions"])

    @property
    def beliefs(self) -> np.ndarray:
        """Each history's posterior over the hidden variable, as text."""
        return self._arrays["beliefs"]

    @property
    def origin(self) -> str:
        return f"{self._settings['domain']}, data seed {self._settings['data_seed']}"

    def padded(self, rows: ArrayLike) -> Padded:
        rows = checked_rows(rows, len(self))
        lengths = self._arrays["lengths"][rows]
        seen, actions = (
            self._arrays[k][rows, : lengths.max(initial=0)] for k in ("seen", "actions")
        )
        observations = self._arrays["frames"][seen]
        observations[seen < 0] = 0
        return Padded(observations, actions.astype(np.int64), lengths)

    def distances(self, rows: ArrayLike) -> np.ndarray:
        """The test metric between every two of these histories: [len(rows), len(rows)]."""
        classes = self._arrays["classes"][checked_rows(rows, len(self))]
        return self._arrays["distances"][np.ix_(classes, classes)]


class PairSampler:
    """Draws histories equally from groups with similar responses, as appendix F does."""

    def __init__(self, histories: Export, seed: int = 0) -> None:
        if not isinstance(histories, Export):
            raise QpwmError("PairSampler takes what qpwm.load_histories returns.")
        self._histories, self._rng = histories, np.random.default_rng(seed)
        self._sampler = StratifiedSampler(histories._arrays["groups"])

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Their rows [count], and their test distances [count, count]."""
        check_whole("count", count, 2)
        rows = self._sampler.draw(count, self._rng)
        return rows, self._histories.distances(rows)


def save_export(
    path: Path,
    simulator: Simulator,
    histories: Histories,
    pairs: TrainingPairs,
    beliefs: list[str],
    settings: Provenance,
) -> None:
    bank, steps = simulator.observations, ragged(histories.lengths)
    seen, actions = np.full((2, len(histories), histories.lengths.max()), NO_ACTION, np.int32)
    seen[steps] = histories.observations if len(bank) else np.arange(len(histories.actions))
    actions[steps] = histories.actions
    arrays: dict[str, Any] = {
        "frames": bank if len(bank) else histories.observations,
        "seen": seen,
        "actions": actions,
        "lengths": histories.lengths,
        "n_actions": simulator.n_actions,
        "beliefs": beliefs,
        "qpwm": json.dumps(header(path, "export", settings)),
    }
    with writing(path) as scratch:
        np.savez_compressed(scratch, **arrays, **vars(pairs))


def load_histories(path: str | PathLike[str]) -> Export:
    """Open what the targets `export_heldout` and `export_train` write."""
    with reading(path := Path(path), BadZipFile, EOFError, ZlibError):
        arrays = {}
        if path.suffix == ".npz":
            with path.open("rb") as file:
                arrays = dict(np.load(file))
        found = json.loads(arrays.pop("qpwm", np.array("{}")).item())
        return Export(arrays, check_header(path, found, "export"))
