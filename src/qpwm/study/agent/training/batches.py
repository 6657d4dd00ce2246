"""Draw each update's sequences and lay them out as one packed batch.

A seed's draw is a pure function of (seed, update). So every method sees the same replay and noise,
a seed ignores its stack, and a resumed run needs no generator state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qpwm.streams import stream
from qpwm.study.agent.models.backbone import Batch
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.config.settings import TrainingSettings
from qpwm.tasks.episodes import Episodes, PackedHistories, ragged
from qpwm.tasks.responses.pairs import StratifiedSampler, equal_shares
from qpwm.tasks.task import Task

_FEW_FRAMES = 32  # a batch's list of frames is padded to at least this many
_MARGIN = 5  # standard deviations, by which a fixed shape exceeds the mean


@dataclass(frozen=True)
class Experience:
    """The replay as a model may see it: no hidden states."""

    bank: np.ndarray  # [O, ...] the distinct observations
    features: str
    n_actions: int
    histories: PackedHistories
    rewards: np.ndarray  # [steps], in the task's unit
    terminal: np.ndarray  # [steps]

    @classmethod
    def of(cls, task: Task, replay: Episodes) -> "Experience":
        terminal = replay.terminal.copy()
        if task.custom:  # its models learn the horizon as an ending
            # Where no episode ends, each last value is a target that nothing anchors, and diverges.
            terminal[replay.histories.offsets[1:] - 1] = True
        visible = replay.histories, replay.rewards / task.simulator.reward_unit, terminal
        shared = task.simulator.observations, task.features, task.simulator.n_actions, *visible
        bounds = task.simulator.action_bounds
        return SteeredExperience(*shared, bounds) if bounds.size else cls(*shared)


@dataclass(frozen=True)
class SteeredExperience(Experience):
    """Its actions are vectors. Apart, since a checkpoint's fingerprint covers every field."""

    action_bounds: np.ndarray


def banked(
    experience: Experience, supervision: Supervision | None
) -> tuple[Experience, Supervision | None]:
    """Continuous observations have no bank, so make one of them all."""
    if len(experience.bank):
        return experience, supervision
    replay = experience.histories
    bank, n = replay.observations, len(replay.observations)
    if supervision:
        bank = np.concatenate([bank, supervision.histories.observations])
        histories = replace(supervision.histories, observations=np.arange(n, len(bank)))
        supervision = replace(supervision, histories=histories)
    replay = replace(replay, observations=np.arange(n))
    return replace(experience, bank=bank, histories=replay), supervision


def longest_of(experience: Experience, supervision: Supervision | None) -> int:
    return max(int(part.histories.lengths.max()) for part in (experience, supervision) if part)


class Draw(NamedTuple):
    episodes: np.ndarray  # [B] of the replay
    noise: Tensor  # [steps of those episodes, end to end; stochastic size]
    rows: np.ndarray  # [auxiliary B] of the supervised histories
    uniforms: np.ndarray  # for an objective that samples


class Packed(NamedTuple):
    """One seed's sequences, time step after time step, the longest first. N counts their steps."""

    widths: np.ndarray  # [L] the number of rows at each time
    source: np.ndarray  # [N] -> steps of the whole replay
    unpacked: np.ndarray  # [N] -> these sequences' steps, end to end
    frames: np.ndarray  # [N] -> the batch's distinct observations
    actions: np.ndarray  # [N, A] one-hot, or vectors
    finals: np.ndarray  # [B] -> N, the last step of each sequence


class Batches:
    """With `static`, batches share one shape, as a CUDA graph needs, but for a rare larger one."""

    def __init__(
        self,
        experience: Experience,
        supervision: Supervision | None,
        settings: TrainingSettings,
        stochastic: int,
        n_uniforms: int,
        static: bool,
    ) -> None:
        self._settings, self._stochastic = settings, stochastic
        self._n_uniforms = n_uniforms
        self._sampler = StratifiedSampler(supervision.pairs.groups) if supervision else None
        self._n_episodes, self._n_frames = len(experience.histories), len(experience.bank)
        # The supervised histories follow the replay, so that one recurrence serves both.
        parts = [experience.histories, *([supervision.histories] if supervision else [])]
        self._lengths = np.concatenate([part.lengths for part in parts], dtype=int)
        self._starts = self._lengths.cumsum() - self._lengths
        self._observations = np.concatenate([part.observations for part in parts])
        self._actions = np.concatenate([part.actions for part in parts])
        self._longest = longest_of(experience, supervision)
        self._one_hot = np.eye(experience.n_actions + 1, experience.n_actions, dtype=np.float32)
        self.fixed_widths: list[int] | None = None
        if static:
            lengths, batch = experience.histories.lengths, settings.batch
            widths = _most_rows(lengths, np.ones(len(lengths)), batch, self._longest)
            if supervision:
                own = supervision.histories.lengths, equal_shares(supervision.pairs.groups)
                widths += _most_rows(*own, settings.auxiliary_batch, self._longest)
            self.fixed_widths = widths.tolist()
            most = batch * lengths.mean() + _MARGIN * batch**0.5 * lengths.std()
            self._fixed_steps = int(min(np.ceil(most), batch * lengths.max()))

    def draw(self, seed: int, update: int) -> Draw:
        rng = np.random.default_rng(stream(seed, "batch", update))
        episodes = rng.integers(self._n_episodes, size=self._settings.batch)
        noise = torch.randn(
            (self._lengths[episodes].sum(), self._stochastic),
            generator=torch.Generator().manual_seed(stream(seed, "noise", update)),
        )
        sampler = self._sampler
        rows = sampler.draw(self._settings.auxiliary_batch, rng) if sampler else episodes[:0]
        return Draw(episodes, noise, rows, rng.random(self._n_uniforms, np.float32))

    def pack(self, draws: Sequence[Draw]) -> tuple[list[int], Batch]:
        """The number of rows at each time step, and the batch."""
        sequences = np.stack([np.append(d.episodes, self._n_episodes + d.rows) for d in draws])
        lengths, fixed = self._lengths[sequences], self.fixed_widths
        widths = (lengths[..., None] > np.arange(lengths.max())).sum(1).max(0)
        n_replay = max(len(draw.noise) for draw in draws)
        if fixed and n_replay <= self._fixed_steps and (widths <= fixed[: len(widths)]).all():
            widths, n_replay = np.array(fixed), self._fixed_steps
        else:
            fixed = None
        models = [self._place(*one, widths, n_replay) for one in zip(draws, sequences, strict=True)]
        frames, *others = zip(*models, strict=True)
        n_frames = widths.sum() if fixed else max(_FEW_FRAMES, *map(len, frames))
        frames = tuple(_padded(own, min(self._n_frames, n_frames)) for own in frames)
        fields = (torch.from_numpy(np.stack(field)) for field in (frames, *others))
        return fixed or widths.tolist(), Batch(*fields)

    def pack_apart(self, draw: Draw, places: np.ndarray) -> tuple[np.ndarray, Packed, Packed]:
        """For the CPU's kernels: one seed's distinct frames, its replay, and its histories.

        `places` is scratch, with an entry for each frame of the bank.
        """
        from qpwm.study.fast.kernels.packing import pack, renumber

        parts = []
        for sequences in draw.episodes, self._n_episodes + draw.rows:
            lengths = self._lengths[sequences]
            firsts = np.array([self._starts[sequences], lengths.cumsum() - lengths])
            widths, finals = np.empty(lengths.max(initial=0), int), np.empty(len(lengths), int)
            source, unpacked = steps = np.empty((2, lengths.sum()), int)
            pack(lengths, (-lengths).argsort(kind="stable"), firsts, widths, steps, finals)
            frames, actions = self._observations[source].astype(int), self._actions[source]
            actions = self._one_hot.take(actions, 0) if actions.ndim == 1 else actions
            parts.append(Packed(widths, source, unpacked, frames, actions, finals))
        distinct, count = np.empty(sum(len(part.frames) for part in parts), int), 0
        for part in parts:
            count = renumber(part.frames, places, distinct, count)
        return distinct[:count], parts[0], parts[1]

    def _place(
        self, draw: Draw, sequences: np.ndarray, widths: np.ndarray, n_replay: int
    ) -> tuple[np.ndarray, ...]:
        """One model's fields of `Batch`, in order."""
        lengths, n_packed = self._lengths[sequences], widths.sum()
        owner, time = ragged(lengths)
        rank = np.argsort(np.argsort(-lengths, kind="stable"))
        packed = (widths.cumsum() - widths)[time] + rank[owner]
        source = self._starts[sequences][owner] + time

        frames, frame = np.unique(self._observations[source], return_inverse=True)
        frame_of_step = np.zeros(n_packed, np.int64)
        vector = self._actions.shape[1:]
        actions = np.zeros((n_packed, *vector), np.float32 if vector else np.int64)
        frame_of_step[packed], actions[packed] = frame, self._actions[source]

        n = len(draw.noise)
        replay = packed[:n], source[:n], (owner * self._longest + time)[:n], np.full(n, 1 / n)
        return (
            frames.astype(np.int64),
            frame_of_step,
            actions,
            *(_padded(field, n_replay) for field in (*replay, draw.noise.numpy())),
            draw.rows,
            draw.uniforms,
            packed[lengths.cumsum()[len(draw.episodes) :] - 1],
        )


def _most_rows(lengths: np.ndarray, weights: np.ndarray, count: int, longest: int) -> np.ndarray:
    """At each time, a number of `count` drawn sequences that is very seldom exceeded."""
    ended = np.bincount(lengths, weights / weights.sum(), longest + 1).cumsum()[:longest].clip(0, 1)
    most = count * (1 - ended) + _MARGIN * np.sqrt(count * ended * (1 - ended)) + 2
    return np.minimum(np.ceil(most), count).astype(int)


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded
