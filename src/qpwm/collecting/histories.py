"""Histories and their test distances in one `.npz` file, for models of any framework."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import ArrayLike

from qpwm.errors import QpwmError
from qpwm.storage.files import FORMATS, Provenance, check_header, header, reading, writing
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import NO_ACTION, PackedHistories, ragged
from qpwm.tasks.responses.embedding import anchors, embedding
from qpwm.tasks.responses.pairs import TrainingPairs
from qpwm.tasks.responses.profiles import Profiles, check_square, checked_rows
from qpwm.tasks.simulator import unscaled
from qpwm.tasks.task import Task

_STAND_IN_AXES, _QUANTILES, _LABELLED = 32, 10, 20
OUTDATED = (
    "These histories of a custom task were tested by an earlier qpwm, which could rank a clock "
    "above memory and misread a task. Renew them: collect or export them again."
)
# How the warnings of versions 2 and 3 began, where `collect` now refuses.
_KNOWN_WRONG = "The particle filter lost", "The test distances are unreliable", "The beliefs of"


class Padded(NamedTuple):
    observations: np.ndarray  # [B, L, ...], zeros after a history's end
    actions: np.ndarray  # [B, L] the action that led to each; -1 at the start and after the end
    lengths: np.ndarray  # [B]


@dataclass(frozen=True, repr=False)
class Histories:
    """Histories with their test distances. `len` counts them, and all arrays are numpy's."""

    _arrays: dict[str, np.ndarray]  # docs/formats.md lists them
    _settings: Provenance
    version: int = FORMATS["export"]

    def __len__(self) -> int:
        return len(self._arrays["lengths"])

    @property
    def n_actions(self) -> int:
        """How many actions there are to choose from."""
        return int(self._arrays["n_actions"])

    @property
    def beliefs(self) -> np.ndarray:
        """Each history's posterior over the hidden variable, as text."""
        return self._arrays["beliefs"]

    @property
    def reliability(self) -> float | None:
        """Pearson's r of the test distances with an independent estimate's; None if exact."""
        return float(self._arrays["reliability"]) if "reliability" in self._arrays else None

    @property
    def sources(self) -> np.ndarray:
        """Of histories from `episodes=`: the episode that each is the beginning of."""
        return self._arrays.get("sources", np.arange(len(self)))

    @property
    def origin(self) -> str:
        return f"{self._settings['domain']}, data seed {self._settings['data_seed']}"

    @property
    def warnings(self) -> list[str]:
        """Why the test distances may not be trusted."""
        recorded = self._arrays["warnings"].tolist() if self.version > 1 else []
        return [OUTDATED, *recorded] if self._custom and self.version < 4 else recorded

    @property
    def _custom(self) -> bool:
        """Whether the task is a user's own, from the workflow or from `collect`."""
        return "task" in self._settings or "own_form" in self._arrays

    def check_usable(self) -> None:
        """Refuse scores and targets from an old export whose warnings call its distances wrong."""
        for warning in self.warnings if self._custom else []:
            if warning.startswith(_KNOWN_WRONG):
                raise QpwmError(f"These histories must be collected again. {warning}")

    def steps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the frames, and these histories' `seen` and `actions`."""
        return self._arrays["frames"], self._arrays["seen"][rows], self._arrays["actions"][rows]

    def belief_latents(self, rows: np.ndarray) -> np.ndarray | None:
        """Give the latents [rows, V] of the baseline "belief".

        On the paper's tasks they are the chances of the hidden variable, which version 1 has only
        as text. A custom task's state may hold much that does not matter, so there they are the
        responses: all that the tests can see of a belief.
        """
        if self.version == 1:
            texts = self.beliefs[rows]
            return None if ":" in texts[0] else np.array([text.split() for text in texts], float)
        return self.probe_targets(rows) if self._custom else self._arrays["posteriors"][rows]

    def probe_targets(self, rows: np.ndarray) -> np.ndarray:
        """Give the responses, flat, with each test's squared errors weighted as the test is.

        Version 1 has none, so an embedding of their metric stands in.
        """
        if self.version == 1:
            classes = self._classes(rows)
            return embedding(self._arrays["distances"], classes, _STAND_IN_AXES)[classes]
        weights = self._arrays.get("weights", np.ones(1))
        weighted = self.responses(rows) * np.sqrt(weights / weights.mean())[:, None]
        return weighted.reshape(len(rows), -1).astype(float)

    def padded(self, rows: ArrayLike) -> Padded:
        """`observations` [B, L, ...], the `actions` [B, L] that led to them, and `lengths` [B].

        Observations are 0 after a history's end. Those from `collect` are flat, with `Discrete`
        ones one-hot and text as 32 bits of its checksum. An action is its number among all choices,
        and -1 at the start and after the end. A `Box` action is its vector, and 0 there.
        """
        rows = checked_rows(rows, len(self))
        lengths = self._arrays["lengths"][rows]
        seen, actions = (
            self._arrays[k][rows, : lengths.max(initial=0)] for k in ("seen", "actions")
        )
        observations = self._arrays["frames"][seen]
        observations[seen < 0] = 0
        if (vectors := self.action_vectors) is not None:
            return Padded(observations, vectors[actions] * (actions >= 0)[..., None], lengths)
        return Padded(observations, actions.astype(np.int64), lengths)

    @property
    def action_vectors(self) -> np.ndarray | None:
        """For a `Box` of actions: those that the stored numbers stand for."""
        return self._arrays.get("action_vectors")

    def episode(self, row: int) -> tuple[list[Any], list[Any]]:
        """One history's observations, and the actions between them, as the environment has them."""
        arrays, (row,) = self._arrays, checked_rows([row], len(self))
        seen, actions = (arrays[k][row, : arrays["lengths"][row]] for k in ("seen", "actions"))

        def built(form: Any, frame: int) -> Any:
            if isinstance(form, dict):
                return {name: built(inner, frame) for name, inner in form.items()}
            if isinstance(form, list):
                return tuple(built(inner, frame) for inner in form)
            return _plain(arrays["frames" if form is None else f"own_{form}"][frame])

        form = json.loads(arrays.get("own_form", np.array("null")).item())
        own = arrays.get("action_vectors", arrays.get("own_actions", np.arange(self.n_actions)))
        return [built(form, frame) for frame in seen], [_plain(own[a]) for a in actions[1:]]

    def save(self, path: str | PathLike[str]) -> None:
        """As a .npz file, which `load_histories` and `qpwm iqd` read."""
        if (path := Path(path)).suffix != ".npz":
            raise QpwmError(f"Histories are saved as a .npz file, not as {path}.")
        found = header(path, "export", self._settings) | {"version": self.version}
        found["inputs"] *= "collected" not in self._settings  # a library's files are not its inputs
        with writing(path) as scratch:
            np.savez_compressed(scratch, **self._arrays, qpwm=json.dumps(found))  # type: ignore[arg-type]

    def distances(self, rows: ArrayLike) -> np.ndarray:
        """The test metric between every two of these histories: [len(rows), len(rows)]."""
        classes = self._classes(rows)
        check_square(len(classes))
        return self._arrays["distances"][np.ix_(classes, classes)]

    def responses(self, rows: ArrayLike) -> np.ndarray:
        """What each test gives after these histories, to regress on: [len(rows), tests, outcomes].

        The last axis holds the outcomes' chances. In the built-in CartPoles it holds ten quantiles
        of a return, from 0 to 1.
        """
        self.check_usable()
        if self.version == 1:
            raise QpwmError("A version 1 export keeps no responses: export or collect it again.")
        return self._arrays["responses"][self._classes(rows)]

    def anchors(self, rows: ArrayLike) -> np.ndarray:
        """Fixed points [len(rows), 8] whose distances follow the test metric, to regress on.

        They are its classical MDS embedding, fitted on 500 histories and scaled to a mean squared
        length of 1. Axes that it does not need are 0. Each set of histories has its own.
        """
        self.check_usable()
        return self._anchors[self._classes(rows)]

    def _classes(self, rows: ArrayLike) -> np.ndarray:
        return self._arrays["classes"][checked_rows(rows, len(self))]

    @cached_property
    def _anchors(self) -> np.ndarray:
        return anchors(self._arrays["distances"], self._arrays["classes"]).astype(np.float32)


def _plain(value: np.ndarray) -> Any:
    """A single number or text as Python's own, with None for no text."""
    return value.copy() if value.ndim else None if value.item() == "" else value.item()


def export_arrays(
    task: Task,
    histories: PackedHistories,
    profiles: Profiles,
    pairs: TrainingPairs,
    posteriors: Categoricals,
    doubts: list[str],
) -> dict[str, np.ndarray]:
    marginals = task.belief_target.marginals(posteriors)
    arrays: dict[str, Any] = {
        "lengths": histories.lengths,
        "n_actions": task.simulator.n_actions,
        "beliefs": belief_labels(marginals),
        "posteriors": marginals.astype(np.float32),
        "responses": kept_responses(profiles, np.unique(pairs.classes, return_index=True)[1]),
        "warnings": np.array(doubts, str),
        "weights": profiles.weights,
    }
    steps = step_arrays(task, histories)
    return {name: np.asarray(one) for name, one in (steps | arrays | vars(pairs)).items()}


def kept_responses(profiles: Profiles, rows: np.ndarray) -> np.ndarray:
    responses = profiles.targets(rows)
    if profiles.scalar:  # all the samples would be ten times the size, and say no more
        ranks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * responses.shape[2]
        responses = responses[..., ranks.astype(int)]
    return responses.astype(np.float32)


def step_arrays(task: Task, histories: PackedHistories) -> dict[str, np.ndarray]:
    """The distinct frames, and each step's frame and action [H, L] by its number."""
    simulator = task.simulator
    bank, steps, bounds = simulator.observations, ragged(histories.lengths), simulator.action_bounds
    seen, actions = np.full((2, len(histories), histories.lengths.max()), NO_ACTION, np.int32)
    numbers = np.arange(len(histories.actions))
    seen[steps] = histories.observations if len(bank) else numbers
    actions[steps] = np.where(steps[1], numbers, NO_ACTION) if bounds.size else histories.actions
    arrays = {"frames": bank if len(bank) else histories.observations, "seen": seen}
    if bounds.size:
        arrays["action_vectors"] = unscaled(histories.actions, bounds).astype(np.float32)
    return arrays | {"actions": actions}


def own_arrays(observations: list[Any], actions: Sequence[Any]) -> dict[str, np.ndarray]:
    """Each frame and each choice in the environment's own form: an array for each leaf."""
    leaves: list[np.ndarray] = []

    def form(values: Sequence[Any]) -> Any:
        if isinstance(values[0], dict):
            return {name: form([one[name] for one in values]) for name in values[0]}
        if isinstance(values[0], tuple):
            return list(map(form, zip(*values, strict=True)))
        leaves.append(np.array(["" if one is None else one for one in values]))
        return len(leaves) - 1

    arrays = {
        "own_form": np.array(json.dumps(form(observations))),
        "own_actions": np.array(actions),
    }
    return arrays | {f"own_{number}": leaf for number, leaf in enumerate(leaves)}


def load_histories(path: str | PathLike[str]) -> Histories:
    """Open what `save`, and the targets `export_heldout` and `export_train`, write.

    Each of its `warnings` is raised as a `UserWarning`.
    """
    histories = read_export(path)
    for warning in histories.warnings:
        warnings.warn(warning, stacklevel=2)
    return histories


def read_export(path: str | PathLike[str]) -> Histories:
    with reading(path := Path(path), BadZipFile, EOFError, ZlibError):
        arrays = {}
        if path.suffix == ".npz":
            with path.open("rb") as file:
                arrays = dict(np.load(file))
        found = json.loads(arrays.pop("qpwm", np.array("{}")).item())
        return Histories(arrays, check_header(path, found, "export"), found["version"])


def belief_labels(beliefs: np.ndarray) -> list[str]:
    """Of [H, V]: all the chances, or of many values the likeliest as value:chance."""
    if beliefs.shape[1] <= _LABELLED:
        return [" ".join(f"{p:.2f}" for p in belief) for belief in beliefs]
    likeliest = zip(beliefs, np.argsort(-beliefs, kind="stable")[:, :3], strict=True)
    return [" ".join(f"{v}:{own[v]:.2f}" for v in top if own[v]) for own, top in likeliest]
