"""Find the plain bugs in how a state is carried: it is constant, is dropped, or leaks."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from qpwm.diagnosing.agents import Stepper, Turn, flat_state
from qpwm.diagnosing.playing import Played

_GONE = 1e-4  # what is left of a difference between two states, at most, when one step drops it
_SEARCHED = 300  # steps of an episode
_PAIRS = 4  # of episodes, at each of those
_SETTLING, _ROUNDS = 2, 8  # of the search for a leak
_STEADY = 0.25  # of a leak's mean effect, within which it must be in every round


class Wiring(NamedTuple):
    constant: bool  # the state never changes
    resets: list[int]  # the steps of an episode at which the state before makes no difference
    always_reset: bool  # every step that could be tried is one
    leaks: bool  # an episode's first state depends on the episode before


def wiring_of(stepper: Stepper, episodes: list[Played]) -> Wiring:
    """Check an agent's wiring. This comes last, since it lets the agent change its own arrays."""
    shown = [episode for episode in episodes if episode.observations]
    first = flat_state(shown[0].states[0])
    constant = all(np.array_equal(flat_state(s), first) for one in shown for s in one.states)
    drops = {time: _drops(stepper, shown, time) for time in range(1, _SEARCHED)}
    resets = [time for time, dropped in drops.items() if dropped]
    always = bool(resets) and False not in drops.values()
    return Wiring(constant, resets, always, _leaks(stepper, shown))


def _drops(stepper: Stepper, episodes: list[Played], time: int) -> bool | None:
    """Say whether a step gives the same state, whichever episode's state it is given.

    Where all episodes have the same state, that is compared with `initial()`. It gives None if
    there is no other state to try.
    """
    running = [episode for episode in episodes if len(episode) > time]
    pairs = [(one, other.before(time)) for one, other in pairwise(running)]
    if not any(_gap(one.before(time), state) for one, state in pairs):
        pairs = [(one, one.initial) for one in running]
    turns: list[Turn] = []
    gaps: list[float] = []
    for one, state in pairs:
        if len(gaps) < _PAIRS and (gap := _gap(one.before(time), state)):
            turns += [one.turn(time, s, one.observations[time]) for s in (one.before(time), state)]
            gaps.append(gap)
    if not gaps:
        return None
    after = [state for state, _ in stepper.answers(turns)]
    return all(_gap(*after[2 * i : 2 * i + 2]) < _GONE * gap for i, gap in enumerate(gaps))


def _leaks(stepper: Stepper, episodes: list[Played]) -> bool:
    """Say whether an episode's first state depends on which episode was played before it.

    An agent's own random draws move that state too, but not the same way in every round.
    """
    first = episodes[0]
    other = next((one for one in episodes if one.frames != first.frames), None)
    if other is None:
        return False

    def after(earlier: Played) -> np.ndarray:
        _shown(stepper, earlier, len(earlier))
        return flat_state(_shown(stepper, first, 1))

    rounds = np.array([(after(first), after(other)) for _ in range(_SETTLING + _ROUNDS)])[
        _SETTLING:
    ]
    effects, drifts = rounds[:, 0] - rounds[:, 1], np.diff(rounds[:, 0], axis=0)
    lengths = np.linalg.norm(drifts, axis=1, keepdims=True)
    # A leak that fades fast has the same effect in every round. A slow one piles up.
    return _is_steady(effects) or bool(lengths.all() and _is_steady(drifts / lengths))


def _is_steady(changes: np.ndarray) -> bool:
    """Say whether changes [N, Z] are all about the same, and not 0."""
    mean = changes.mean(0)
    return bool(np.linalg.norm(changes - mean, axis=1).max() < _STEADY * np.linalg.norm(mean))


def _shown(stepper: Stepper, episode: Played, steps: int) -> Any:
    """Show the agent an episode's first steps as its user would, with no state copied."""
    state = stepper.agent.initial()
    for time in range(steps):
        _, *rest = stepper.arguments(episode.turn(time, None, episode.observations[time]))
        state, _ = stepper.agent.step(state, *rest)
    return state


def _gap(one: Any, other: Any) -> float:
    """Give the largest difference between two states; 0 if their sizes differ."""
    one, other = flat_state(one), flat_state(other)
    return float(np.abs(one - other).max(initial=0)) if one.shape == other.shape else 0.0
