"""Histories and their test distances in one `.npz` file, for models of any framework."""

import json
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import ArrayLike

from qpwm.errors import QpwmError, check_whole
from qpwm.io.files import Provenance, check_header, header, reading, writing
from qpwm.tasks.episodes import NO_ACTION, Histories, ragged
from qpwm.tasks.responses.embedding import anchors, embedding
from qpwm.tasks.responses.pairs import StratifiedSampler, TrainingPairs
from qpwm.tasks.responses.profiles import Profiles, checked_rows
from qpwm.tasks.simulator import Simulator

_STAND_IN_AXES, _QUANTILES, _LABELLED = 32, 10, 20
_UNCHECKED = (
    "This export of a custom task does not record whether its filter held and its tests are "
    "calibrated. Delete it and export again to have both checked."
)


class Padded(NamedTuple):
    observations: np.ndarray  # [B, L, ...], zeros after a history's end
    actions: np.ndarray  # [B, L] the action that led to each; -1 at the start and after the end
    lengths: np.ndarray  # [B]


@dataclass(frozen=True, repr=False)
class Export:
    _arrays: dict[str, np.ndarray]  # docs/formats.md lists them
    _settings: Provenance
    version: int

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

    @property
    def warnings(self) -> list[str]:
        """Why the test distances may not be trusted."""
        if self.version > 1:
            return self._arrays["warnings"].tolist()
        return [_UNCHECKED] * ("task" in self._settings)

    def steps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the frames, and these histories' `seen` and `actions`."""
        return self._arrays["frames"], self._arrays["seen"][rows], self._arrays["actions"][rows]

    def posteriors(self, rows: np.ndarray) -> np.ndarray | None:
        """[rows, V]. Version 1 has them to two decimals; of many values, only the likeliest."""
        if self.version > 1:
            return self._arrays["posteriors"][rows]
        texts = self.beliefs[rows]
        return None if ":" in texts[0] else np.array([text.split() for text in texts], float)

    def probe_targets(self, rows: np.ndarray) -> np.ndarray:
        """The responses, flat. Version 1 has none, so an embedding of their metric stands in."""
        classes = self._arrays["classes"][rows]
        if self.version > 1:
            return self._arrays["responses"][classes].reshape(len(rows), -1).astype(float)
        return embedding(self._arrays["distances"], classes, _STAND_IN_AXES)[classes]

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

    def anchors(self, rows: ArrayLike) -> np.ndarray:
        """Fixed points [len(rows), 8] whose distances follow the test metric, to regress on."""
        return self._anchors[self._arrays["classes"][checked_rows(rows, len(self))]]

    @cached_property
    def _anchors(self) -> np.ndarray:
        return anchors(self._arrays["distances"], self._arrays["classes"]).astype(np.float32)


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
    profiles: Profiles,
    pairs: TrainingPairs,
    posteriors: np.ndarray,
    beliefs: list[str],
    warnings: list[str],
    settings: Provenance,
) -> None:
    """`posteriors` are [H, V] over the hidden variable, and `beliefs` the same as text."""
    responses = profiles.targets(np.unique(pairs.classes, return_index=True)[1])
    if profiles.scalar:  # all the samples would be ten times the size, and say no more
        ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * responses.shape[2]
        responses = responses[..., ranks.astype(int)]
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
        "posteriors": posteriors.astype(np.float32),
        "responses": responses.astype(np.float32),
        "warnings": np.array(warnings, str),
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
        return Export(arrays, check_header(path, found, "export"), found["version"])


def belief_labels(beliefs: np.ndarray) -> list[str]:
    """Of [H, V]: all the chances, or of many values the likeliest as value:chance."""
    if beliefs.shape[1] <= _LABELLED:
        return [" ".join(f"{p:.2f}" for p in belief) for belief in beliefs]
    likeliest = zip(beliefs, np.argsort(-beliefs, kind="stable")[:, :3], strict=True)
    return [" ".join(f"{v}:{own[v]:.2f}" for v in top if own[v]) for own, top in likeliest]
