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
    """The replay as a model may see it, with no hidden states."""

    bank: np.ndarray  # [O, ...] the distinct observations
    features: str  # the kind of observation, as `fit_features` names it
    n_actions: int
    histories: PackedHistories
    rewards: np.ndarray  # [steps], in the task's unit
    terminal: np.ndarray  # [steps]

    @classmethod
    def of(cls, task: Task, replay: Episodes) -> "Experience":
        """Take from a task's replay what a model may see of it."""
        terminal = replay.terminal.copy()
        if task.custom:  # its models learn the horizon as an ending
            # Where no episode ends, each last value is a target that nothing anchors, and diverges.
            terminal[replay.histories.offsets[1:] - 1] = True
        simulator = task.simulator
        steps = replay.histories, replay.rewards / simulator.reward_unit, terminal
        fields = simulator.observations, task.features, simulator.n_actions, *steps
        if simulator.action_bounds.size:
            return VectorActionExperience(*fields, simulator.action_bounds)
        return cls(*fields)


@dataclass(frozen=True)
class VectorActionExperience(Experience):
    """The experience of a task whose actions are vectors, with their bounds.

    It is a separate class because a stored checkpoint's fingerprint covers every field.
    """

    action_bounds: np.ndarray


def with_bank(
    experience: Experience, supervision: Supervision | None
) -> tuple[Experience, Supervision | None]:
    """Make every observation an index into a bank, if it is not one already.

    Continuous observations come with no bank, so theirs is a list of them all.
    """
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


def longest_sequence(experience: Experience, supervision: Supervision | None) -> int:
    """Return the length of the longest replay episode or supervised history."""
    return max(int(part.histories.lengths.max()) for part in (experience, supervision) if part)


class Draw(NamedTuple):
    """All the random choices of one seed for one update."""

    episodes: np.ndarray  # [B] of the replay
    noise: Tensor  # [steps of those episodes, end to end; stochastic size]
    rows: np.ndarray  # [auxiliary B] of the supervised histories
    history_noise: Tensor  # the same for their steps, but 0 at each one's last
    uniforms: np.ndarray  # for an objective that samples


class Batches:
    """Draws each update's sequences, and packs the seeds' draws into one `Batch`.

    The replay's episodes and then the supervised histories are numbered as one list of sequences,
    whose steps lie end to end. With `static`, batches share one shape, as a CUDA graph needs, but
    for a rare larger one.
    """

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
        self._n_uniforms, self.n_actions = n_uniforms, experience.n_actions
        self._sampler = StratifiedSampler(supervision.pairs.groups) if supervision else None
        self.n_episodes, self._n_frames = len(experience.histories), len(experience.bank)
        # The supervised histories follow the replay, so that one recurrence serves both.
        parts = [part.histories for part in (experience, supervision) if part]
        self.lengths = np.concatenate([part.lengths for part in parts], dtype=int)
        self.starts = self.lengths.cumsum() - self.lengths
        self.observations = np.concatenate([part.observations for part in parts])
        self.actions = np.concatenate([part.actions for part in parts])
        self._longest = longest_sequence(experience, supervision)
        self.fixed_widths: list[int] | None = None
        if static:
            self._fix_shape(experience, supervision)

    def _fix_shape(self, experience: Experience, supervision: Supervision | None) -> None:
        """Choose widths, and a number of replay steps, that almost every batch fits into."""
        lengths, batch = experience.histories.lengths, self._settings.batch
        widths = _width_bounds(lengths, np.ones(len(lengths)), batch, self._longest)
        if supervision:
            shares, count = equal_shares(supervision.pairs.groups), self._settings.auxiliary_batch
            widths += _width_bounds(supervision.histories.lengths, shares, count, self._longest)
        self.fixed_widths = widths.tolist()
        most = batch * lengths.mean() + _MARGIN * batch**0.5 * lengths.std()
        self._fixed_steps = int(min(np.ceil(most), batch * lengths.max()))

    def draw(self, seed: int, update: int) -> Draw:
        """Draw one seed's episodes, noise and supervised histories for the given update."""
        rng = np.random.default_rng(stream(seed, "batch", update))
        episodes = rng.integers(self.n_episodes, size=self._settings.batch)
        sampler = self._sampler
        rows = sampler.draw(self._settings.auxiliary_batch, rng) if sampler else episodes[:0]
        generator = torch.Generator().manual_seed(stream(seed, "noise", update))
        lengths = self.lengths[episodes], self.lengths[self.n_episodes + rows]
        noise, history_noise = (
            torch.randn((part.sum(), self._stochastic), generator=generator) for part in lengths
        )
        # An objective reads the posterior's mean, but the steps before it are sampled like the
        # replay's. Or the model tells the two apart, and gives the objective states of its own.
        history_noise.numpy()[lengths[1].cumsum() - 1] = 0
        return Draw(episodes, noise, rows, history_noise, rng.random(self._n_uniforms, np.float32))

    def pack(self, draws: Sequence[Draw]) -> tuple[list[int], Batch]:
        """Pack the seeds' draws, and return the number of rows at each time step and the batch."""
        sequences = np.stack(
            [np.append(draw.episodes, self.n_episodes + draw.rows) for draw in draws]
        )
        lengths, fixed = self.lengths[sequences], self.fixed_widths
        widths = (lengths[..., None] > np.arange(lengths.max())).sum(1).max(0)
        n_replay = max(len(draw.noise) for draw in draws)
        if fixed and n_replay <= self._fixed_steps and (widths <= fixed[: len(widths)]).all():
            widths, n_replay = np.array(fixed), self._fixed_steps
        else:
            fixed = None
        by_seed = [
            self._pack_seed(draw, drawn, widths, n_replay)
            for draw, drawn in zip(draws, sequences, strict=True)
        ]
        frames, *others = zip(*by_seed, strict=True)
        n_frames = widths.sum() if fixed else max(_FEW_FRAMES, *map(len, frames))
        frames = tuple(_padded(distinct, min(self._n_frames, n_frames)) for distinct in frames)
        fields = (torch.from_numpy(np.stack(field)) for field in (frames, *others))
        return fixed or widths.tolist(), Batch(*fields)

    def _pack_seed(
        self, draw: Draw, sequences: np.ndarray, widths: np.ndarray, n_replay: int
    ) -> tuple[np.ndarray, ...]:
        """Lay out one seed's sequences by time step, and return its fields of `Batch` in order."""
        lengths, n_packed = self.lengths[sequences], widths.sum()
        owner, time = ragged(lengths)
        rank = np.argsort(np.argsort(-lengths, kind="stable"))
        packed = (widths.cumsum() - widths)[time] + rank[owner]
        source = self.starts[sequences][owner] + time

        frames, frame = np.unique(self.observations[source], return_inverse=True)
        frame_of_step = np.zeros(n_packed, np.int64)
        action_shape = self.actions.shape[1:]
        actions = np.zeros((n_packed, *action_shape), np.float32 if action_shape else np.int64)
        frame_of_step[packed], actions[packed] = frame, self.actions[source]
        noise = np.zeros((n_packed, self._stochastic), draw.noise.numpy().dtype)
        noise[packed] = torch.cat([draw.noise, draw.history_noise]).numpy()

        n = len(draw.noise)  # the replay's steps, which come first
        cell, weights = owner * self._longest + time, np.full(n, 1 / n)
        replay = packed[:n], source[:n], cell[:n], weights
        return (
            frames.astype(np.int64),
            frame_of_step,
            actions,
            *(_padded(field, n_replay) for field in replay),
            noise,
            draw.rows,
            draw.uniforms,
            packed[lengths.cumsum()[len(draw.episodes) :] - 1],
        )


def _width_bounds(lengths: np.ndarray, weights: np.ndarray, count: int, longest: int) -> np.ndarray:
    """Bound, for each time step, how many of `count` drawn sequences are still running.

    They are drawn with chances in proportion to `weights`. The bound is very seldom exceeded.
    """
    ended = np.bincount(lengths, weights / weights.sum(), longest + 1).cumsum()[:longest].clip(0, 1)
    most = count * (1 - ended) + _MARGIN * np.sqrt(count * ended * (1 - ended)) + 2
    return np.minimum(np.ceil(most), count).astype(int)


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    """Extend an array with zeros along its first axis, to the given length."""
    padded = np.zeros((length, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded
