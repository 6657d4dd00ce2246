"""Read each choice's right answer from the agent's state, and from the observation, at its past."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from sklearn.random_projection import SparseRandomProjection

from qpwm.collecting.forking import arrays_of
from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.rows import Row, stacked_frames
from qpwm.collecting.forks.trials import Decision
from qpwm.collecting.histories import Histories
from qpwm.diagnosing.agents import flat_state
from qpwm.diagnosing.choices import Choice
from qpwm.diagnosing.playing import Played
from qpwm.errors import QpwmError
from qpwm.scoring.blurring import MEASURED, blurred
from qpwm.scoring.memory import Stakes
from qpwm.scoring.readout import principal_axes
from qpwm.scoring.summaries import reduced_frames

_WIDEST = 512  # a larger state is projected onto so many random axes
_AXES = 64  # of a state that the trace reads
_NEAREST, _SPACED = 10, 10  # steps of a trace: the first ones, and others spread over the rest
_SEVERAL = 4  # places that are also read together, since a task may have several cues
_PLENTY = 0.9  # of what hindsight gains
_ENOUGH = 0.1  # of the choices must have a step for the trace to read it

Axis = Literal["steps before the choice", "step of the episode", "steps after the cue"]


class Readings:
    """An agent's choices, with the state and the observation at each step of their episodes."""

    def __init__(self, player: Player, episodes: list[Played], choices: list[Choice]) -> None:
        self.numbers, self.times = np.array([choice[:2] for choice in choices]).T
        rows = [Row(c.number, c.time, Decision(c.time, c.returns[None])) for c in choices]
        steps, decisions = arrays_of(player, episodes, rows, 0)
        self.stakes = Stakes(Histories(steps | decisions, {}), len(rows))
        self.returns = np.array([choice.returns for choice in choices])
        self.earned = np.array([choice.taken - np.nanmax(choice.returns) for choice in choices])
        self._player, self._episodes = player, episodes
        self._starts = np.cumsum([0, *map(len, episodes)])

    @cached_property
    def by_actions(self) -> np.ndarray:
        """What the agent's own actions gain over the floor at each choice [D]."""
        return self.earned - self.stakes.reader.floor

    @cached_property
    def by_state(self) -> np.ndarray:
        """What the memory score's read-out of the state gains at each choice [D]."""
        return self.stakes.gains(self._features(self.states, self.times))

    def quick_gains(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Give what is gained [D] from `states` or `observations` at these steps [D].

        A step that is not in a choice's past shows nothing, and gains nothing.
        """
        reader = self.stakes.reader
        earned = reader.quickly_earned(self._features(values, times))
        return (earned - reader.floor) * self.in_past(times)

    def joint_gains(self, values: np.ndarray, several: list[np.ndarray]) -> np.ndarray:
        """Give what is gained [D] from `states` or `observations` at several steps [D] together."""
        joined = np.hstack([self._features(values, times) for times in several])
        return self.stakes.gains(principal_axes(joined, _AXES))

    def telling_steps(self) -> np.ndarray:
        """Find each choice's step [D] whose observation says most, wherever it comes."""
        values = self.observations - self.observations.mean(0)
        values /= values.std(0).clip(1e-9)
        pasts = [
            slice(s, s + t + 1) for s, t in zip(self._starts[self.numbers], self.times, strict=True)
        ]
        sums = np.array([values[past].sum(0) for past in pasts])
        told = np.linalg.norm(values @ (sums.T @ self.centred_returns), axis=1)
        return np.array([told[past].argmax() for past in pasts])

    @cached_property
    def centred_returns(self) -> np.ndarray:
        """The returns [D, A], less their means by choice and by action."""
        centred = np.nan_to_num(self.returns - np.nanmean(self.returns, 1, keepdims=True))
        return centred - centred.mean(0)

    def in_past(self, times: np.ndarray) -> np.ndarray:
        """Say of each choice whether its episode has come by this step [D]."""
        return (times >= 0) & (times <= self.times)

    def at(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Give `states` or `observations` at these steps [D], centred; 0 outside the past."""
        known = self.in_past(times)
        found = values[self._starts[self.numbers] + times * known]
        return (found - found[known].mean(0)) * known[:, None]

    def _features(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        return principal_axes(self.at(values, times), _AXES)

    @cached_property
    def observations(self) -> np.ndarray:
        """The observations [N, F] at all steps, on a few axes if they are large."""
        return reduced_frames(self._frames)

    @cached_property
    def states(self) -> np.ndarray:
        """The states [N, Z] at all steps, on their principal axes, with a faint trace blurred."""
        states = _flat_states(self._episodes)
        if not states.size:
            return states
        numbers = np.repeat(np.arange(len(self._episodes)), np.diff(self._starts))
        order = np.random.default_rng(0).permutation(len(states))
        first = order[:MEASURED]
        present = self._frames[first], first - self._starts[numbers[first]], numbers[first]
        states /= states.std(0).clip(1)  # so that a count or a running sum does not drown the rest
        axes = blurred(states[order], *present)[np.argsort(order)]
        return axes if axes.size else principal_axes(states - states.mean(0), _AXES)

    @cached_property
    def _frames(self) -> np.ndarray:
        frames = [frame for episode in self._episodes for frame in episode.frames]
        return stacked_frames(frames, self._player.observations.size)


def _flat_states(episodes: list[Played]) -> np.ndarray:
    """Stack the states [N, Z] of all steps, and refuse any that is not finite or of one size."""
    size, stacked = len(flat_state(episodes[0].states[0])), []
    projection = None
    if size > _WIDEST:
        projection = SparseRandomProjection(_WIDEST, density=0.1, random_state=0)
        projection.fit(np.zeros((1, size), np.float32))
    for episode in episodes:
        states = list(map(flat_state, episode.states))
        for time, state in enumerate(states):
            place = f"at step {time} of the episode with seed {episode.seed}"
            if len(state) != size:
                raise QpwmError(
                    f"The agent's state has {len(state):,} numbers {place}, and {size:,} after "
                    "the first step. Keep it to one size, and pad a part that grows."
                )
            if not np.isfinite(state).all():
                raise QpwmError(f"The agent's state has a NaN or an infinite value {place}.")
        stacked.append(projection.transform(np.stack(states)) if projection else states)
    return np.concatenate(stacked, dtype=float)


class Point(NamedTuple):
    """What is gained at each choice [D] from one earlier step."""

    gains: np.ndarray
    known: np.ndarray  # whether the choice has that step


class Trace:
    """The choices' pasts, lined up in one way. A *place* counts the steps from that line."""

    def __init__(self, readings: Readings, axis: Axis, origins: np.ndarray | None = None) -> None:
        """Places run forwards from these steps [D], or else backwards from the choices."""
        self._readings, self.axis, self._origins = readings, axis, origins
        self._last = int(
            np.quantile(readings.times - (0 if origins is None else origins), 1 - _ENOUGH)
        )
        spaced = np.linspace(0, self._last, _SPACED + 1).round().astype(int).tolist()
        places = {*range(min(_NEAREST, self._last)), *spaced, self._telling_place()}
        self.observations = {place: self._point(readings.observations, place) for place in places}
        self.cue = max(sorted(places), key=lambda place: self.observations[place].gains.mean())
        self.states: dict[int, Point] = {}
        for place in places:
            self._state(place)

    @property
    def by_cue(self) -> np.ndarray:
        """What the most telling observation gains [D]."""
        return self.observations[self.cue].gains

    @property
    def by_best_state(self) -> np.ndarray:
        """What the state gains [D] at the place where it holds most."""
        return max((point.gains for point in self.states.values()), key=np.mean)

    def by_several(self) -> tuple[np.ndarray, np.ndarray]:
        """Give what the few most telling observations gain together [D], and the states there."""
        places = sorted(self.observations, key=lambda place: -self.observations[place].gains.mean())
        several, readings = list(map(self._times, places[:_SEVERAL])), self._readings
        by_states = readings.joint_gains(readings.states, several)
        return readings.joint_gains(readings.observations, several), by_states

    @property
    def delay(self) -> int:
        """The usual number of steps from the cue to the choice."""
        return max(0, int(np.median(self._readings.times - self._times(self.cue))))

    def lost_after(self) -> int | None:
        """Count the steps from the cue until half of what the state loses of it is gone."""
        onward = (
            range(self.cue, self._last + 1)
            if self._origins is not None
            else range(self.cue, -1, -1)
        )
        read = [steps for steps, place in enumerate(onward) if place in self.states]

        def held(steps: int) -> float:
            gains, known = self._state(onward[steps])
            return float(gains[known].mean())

        peak = max(read, key=held)
        halfway = (held(peak) + min(held(steps) for steps in read if steps >= peak)) / 2
        lost = next((steps for steps in read if steps > peak and held(steps) < halfway), None)
        if lost is None:
            return None
        kept = max(steps for steps in read if steps < lost)
        while lost - kept > 1:
            middle = (kept + lost) // 2
            kept, lost = (kept, middle) if held(middle) < halfway else (middle, lost)
        return lost

    def _state(self, place: int) -> Point:
        if place not in self.states:
            self.states[place] = self._point(self._readings.states, place)
        return self.states[place]

    def _times(self, place: int) -> np.ndarray:
        """Give each choice's step [D] at a place."""
        return self._readings.times - place if self._origins is None else self._origins + place

    def _point(self, values: np.ndarray, place: int) -> Point:
        times = self._times(place)
        return Point(self._readings.quick_gains(values, times), self._readings.in_past(times))

    def _telling_place(self) -> int:
        """Find the place whose observation goes most with the returns, since not all are read."""
        centred = self._readings.centred_returns

        def telling(place: int) -> float:
            past = self._readings.at(self._readings.observations, self._times(place))
            return float(np.square((past / past.std(0).clip(1e-9)).T @ centred).sum())

        return max(range(self._last + 1), key=telling)


def traces_of(readings: Readings) -> list[Trace]:
    """Trace the choices back. While no cue stands out, line their pasts up in other ways too."""
    traces = [Trace(readings, "steps before the choice")]
    plenty = _PLENTY * readings.stakes.hindsight.mean()
    if np.ptp(readings.times) and traces[0].by_cue.mean() < plenty:
        traces.append(Trace(readings, "step of the episode", np.zeros_like(readings.times)))
    if max(trace.by_cue.mean() for trace in traces) < plenty:
        origins = readings.telling_steps()
        # If those steps' numbers tell the answer, a state that only counts would seem to hold it.
        if not readings.stakes.evidence.evident(
            readings.stakes.gains(np.c_[origins].astype(float))
        ):
            traces.append(Trace(readings, "steps after the cue", origins))
    return traces
