"""Read a user's logged episodes, and refuse those that the task could not have produced."""

from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qpwm.collecting.requested import RequestedTask
from qpwm.errors import QpwmError
from qpwm.metrics.arrays import finite_array
from qpwm.metrics.labels import labels
from qpwm.streams import stream, uniform
from qpwm.tasks.episodes import PackedHistories, no_actions
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.sampled.beliefs import Logs
from qpwm.tasks.sampled.simulator import MOST_STARTS
from qpwm.tasks.task import Task

MAX_COUNT = 50_000
_AUTORESET = (
    " If the log is from a vector environment, its autoreset adds a step between an episode's end "
    "and the next start. Leave that step out."
)


class Logged(NamedTuple):
    """One logged episode, less a last step that is marked as its end."""

    frames: np.ndarray  # [L, F] flat observations
    actions: np.ndarray  # [L, ...] ours; the one that led to each observation
    rewards: np.ndarray | None  # [L] likewise
    seed: int | None  # of its reset
    marked: bool  # whether it says if its last step ended the episode


def read_logs(requested: RequestedTask, episodes: Iterable[Any], least: int) -> list[Logged]:
    """Turn a user's logged episodes into ours, with their seeds, and check their form."""
    if isinstance(episodes, Mapping | str) or not np.iterable(episodes) or _is_table(episodes):
        raise QpwmError(
            "episodes must be a list of (observations, actions), or a Minari dataset. "
            "Split a file or a table of steps into one such pair for each episode."
        )
    logs = []
    for number, episode in enumerate(episodes):
        with naming_log(number):
            logs.append(_read(requested, episode))
    if len(logs) < least:
        raise QpwmError(f"episodes holds {len(logs)}, and a score needs two histories or more.")
    if hasattr(episodes, "episode_indices"):  # Minari keeps the seeds apart from the steps
        stored = episodes.storage.get_episode_metadata(episodes.episode_indices)  # type: ignore[attr-defined]
        seeds = [None if about.get("options") else about.get("seed") for about in stored]
        logs = [log._replace(seed=_seed(seed)) for log, seed in zip(logs, seeds, strict=True)]
    return logs


@contextmanager
def naming_log(number: int) -> Iterator[None]:
    """Begin any refusal with the number of the log that it is about."""
    try:
        yield
    except QpwmError as error:
        raise QpwmError(f"episodes[{number}]: {error}") from None


def cuts(lengths: np.ndarray, count: int | None, key: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each history's log and length: every log whole, or `count` beginnings of random ones."""
    sources = np.arange(len(lengths))
    if count is None:
        if len(lengths) > MAX_COUNT:
            raise QpwmError(f"{len(lengths):,} episodes are too many to take whole. Give a count.")
        return sources, lengths
    sources = np.resize(np.random.default_rng(key).permutation(sources), count)
    return sources, 1 + (uniform(stream(key, "cut"), range(count)) * lengths[sources]).astype(int)


def logged_histories(
    requested: RequestedTask, logs: list[Logged], count: int | None, key: int
) -> tuple[Logs, np.ndarray]:
    """Cut logs into histories for the filter, and give the log that each is the beginning of."""
    bank, steps = requested.task.simulator.observations, []
    row_of = {_bytes(frame): row for row, frame in enumerate(bank)}
    for number, (seen, actions, *_) in enumerate(logs):
        with naming_log(number):
            if (limit := requested.env and requested.env.limit) and len(seen) > limit + 1:
                raise QpwmError(
                    f"it has {len(seen) - 1} steps, and the environment ends an episode after "
                    f"{limit}. Give each episode as a log of its own.{_AUTORESET}"
                )
            if len(bank):
                seen = np.array([row_of.get(_bytes(frame), -1) for frame in seen])
                seen = seen[: running_steps(requested.task.tables("A log"), seen, actions)]
        steps.append((seen, actions[: len(seen)]))
    whole = joined(steps)
    sources, lengths = cuts(whole.lengths, count, key)
    unmarked = np.array([not log.marked for log in logs])[sources]
    uncut = lengths == whole.lengths[sources]
    return Logs(**vars(whole.prefixes(sources, lengths)), unmarked=unmarked & uncut), sources


def running_steps(tables: Tabular, seen: np.ndarray, actions: np.ndarray) -> int:
    """Count a log's steps, less a last one that can only have ended the episode.

    It refuses a log that the tables cannot produce.
    """
    states = tables.start.values[0, tables.start.probabilities[0] > 0]
    for time, (frame, action) in enumerate(zip(seen, actions, strict=True)):
        if time:
            if (legal := tables.legal(states)) is not None and not legal[:, action].any():
                raise QpwmError(f"its action {time - 1} is one that action_masks() forbids.")
            moves = tables.transition.take(states * tables.n_actions + action)
            states = np.unique(moves.values[moves.probabilities > 0])
        shows = tables.emission.take(states)
        states = states[((shows.values == frame) & (shows.probabilities > 0)).any(1)]
        running = states[~tables.terminal[states]]
        if not len(running):
            if len(states) and time == len(seen) - 1:
                return time
            cause = (
                "ends the episode, and yet more follow"
                if len(states)
                else "cannot follow what came before"
            )
            raise QpwmError(
                f"its observation {time} {cause}. Check that the log is of this environment with "
                "these wrappers, and that actions[t] follows observations[t]."
                + _autoreset_hint(time, len(seen) - bool(len(states)))
            )
        states = running
    return len(seen)


def check_followed(task: Task, logs: PackedHistories, posteriors: Any, sources: np.ndarray) -> None:
    """Refuse logs that the filter has lost, and name the first."""
    if not (lost := task.unexplained(posteriors)):
        return
    row, step, exact = lost[0]
    if not exact:
        cause = (
            f"no simulated episode came near its observation {step}. Check that the log is of this "
            "environment with these wrappers. If it is, use more `particles` or a wider "
            "`bandwidth`, or cut the logs shorter."
        )
    elif step:
        cause = (
            f"no simulated episode reproduced its observation {step}. Either the environment "
            "cannot give it there, or so few `particles` miss it, or the environment needs "
            "redraw_unseen()."
        )
    else:
        cause = (
            f"none of {MOST_STARTS:,} resets showed its observation 0. Check that the log begins "
            "at a reset of this environment, with these arguments and wrappers. If it does, the "
            "environment has too many starts to search."
        )
    others = f" {len(lost) - 1:,} more histories were lost too." if len(lost) > 1 else ""
    hint = _autoreset_hint(step, logs.lengths[row])
    raise QpwmError(f"episodes[{sources[row]}]: {cause}{hint}{others}")


def _autoreset_hint(step: int, length: int) -> str:
    """Name autoreset, if a log goes wrong where its extra step would be: at either end."""
    return _AUTORESET if step <= 1 or step == length - 1 else ""


def _read(requested: RequestedTask, episode: Any) -> Logged:
    """Read one log, from a pair, a dict or an object."""
    names = "observations", "actions", "terminations", "rewards", "seed"
    if isinstance(episode, tuple | list) and len(episode) == 2:
        episode = dict(zip(names, episode, strict=False))
    parts: list[Any] = [
        episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None)
        for name in names
    ]
    seen, actions, ends, rewards, seed = parts
    if not all(isinstance(part, Iterable) for part in (seen, actions)):
        raise QpwmError("give (observations, actions), or a dict or an object with those names.")
    space = None if requested.is_tables else requested.player.observations.space
    by_part = (isinstance(space, spaces.Dict) and isinstance(seen, Mapping)) or (
        isinstance(space, spaces.Tuple)
        and isinstance(seen, tuple)
        and not isinstance(next(iter(seen), ()), tuple)
    )
    seen = _by_step(seen) if by_part else _steps("observations", seen)
    actions = _steps("actions", actions)
    if len(seen) != len(actions) + 1:
        raise QpwmError(
            f"it has {len(seen)} observations and {len(actions)} actions. Give the observation of "
            "the reset, and the one that followed each action."
        )
    length = len(seen) - (ends is not None and _ended(ends))
    conventions, taken = requested.conventions, no_actions(length, requested.action_size)
    for time, action in enumerate(actions[: length - 1], 1):
        taken[time] = conventions.our_action(action)
    flat = np.array([conventions.flat_observation(observation) for observation in seen[:length]])
    for time in np.argwhere(np.isnan(flat))[:1, 0]:
        raise QpwmError(f"its observation {time} has a missing value. End the log before it.")
    if rewards is not None:
        rewards = _rewards(rewards, len(actions))[:length]
    return Logged(flat, taken, rewards, _seed(seed), ends is not None)


def _rewards(given: Any, count: int) -> np.ndarray:
    """Check that there is a reward for each of `count` actions, and put a 0 before them."""
    rewards = (
        finite_array(_steps("rewards", given), "its rewards").ravel() if count else np.zeros(0)
    )
    if len(rewards) != count:
        raise QpwmError(f"it has {len(rewards)} rewards and {count} actions. Give one for each.")
    return np.r_[0, rewards].astype(np.float32)


def _seed(given: Any) -> int | None:
    if given is not None and not (isinstance(given, Integral) and int(given) >= 0):
        raise QpwmError(f"its seed must be the whole number that reset() was given, not {given!r}.")
    return None if given is None else int(given)


def _steps(name: str, values: Any) -> list[Any]:
    """List the steps of one part of a log. A table or a dict is refused: it would give labels."""
    if _is_table(values):
        raise QpwmError(
            f"its {name} are a table. Choose the columns, in the environment's order, as in "
            "table[['x', 'y']].to_numpy()."
        )
    if isinstance(values, Mapping | Set | str) or not np.iterable(values):
        raise QpwmError(
            f"its {name} must be a list or an array of steps, not a {type(values).__name__}."
        )
    if (index := labels(values, 0)) is not None and not index.is_monotonic_increasing:
        raise QpwmError(
            f"the index of its {name} is out of order. Call sort_index() if it counts the steps, "
            "and to_numpy() if it does not."
        )
    if np.ma.is_masked(values):
        raise QpwmError(f"some of its {name} are masked. Cut the padding off.")
    return list(values)


def _is_table(values: Any) -> bool:
    return hasattr(values, "columns")


def _ended(ends: Any) -> bool:
    """Say whether a log's `terminations` mark its last step as the end."""
    flags = np.ravel(_steps("terminations", [ends] if np.isscalar(ends) else ends)).tolist()
    for flag in flags:
        if not isinstance(flag, int | float) or flag not in (0, 1):  # "False" and NaN are truthy
            raise QpwmError(f"its terminations must be True or False, not {flag!r}.")
    if any(flags[:-1]):
        raise QpwmError(
            f"terminations[{flags.index(1)}] ends it, and yet more steps follow. "
            "Give each episode as a log of its own, without padding." + _AUTORESET
        )
    return any(flags)


def _by_step(parts: Any) -> list[Any]:
    """Turn a dict or a tuple of arrays, as Minari keeps them, into one for each step."""
    if isinstance(parts, Mapping):
        return [dict(zip(parts, step, strict=True)) for step in _by_step(tuple(parts.values()))]
    if not isinstance(parts, tuple):
        return _steps("observations", parts)
    steps = list(map(_by_step, parts))
    if len(lengths := set(map(len, steps))) > 1:
        raise QpwmError(
            f"the parts of its observations have {sorted(lengths)} steps. Give each a row per step."
        )
    return list(zip(*steps, strict=True))


def _bytes(frame: np.ndarray) -> bytes:
    return (np.asarray(frame, float) + 0.0).tobytes()  # so that -0 is 0


def joined(histories: list[tuple[np.ndarray, np.ndarray]]) -> PackedHistories:
    """Pack histories, each given as its observations and the actions that led to them."""
    seen, actions = zip(*histories, strict=True)
    offsets = np.cumsum([0, *map(len, seen)])
    return PackedHistories(offsets, np.concatenate(seen), np.concatenate(actions))
