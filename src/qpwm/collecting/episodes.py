"""Where `collect`'s histories come from: random play, a user's policy, or their logs."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from gymnasium import spaces

from qpwm.collecting.subject import Subject
from qpwm.errors import QpwmError
from qpwm.metrics.labels import labels
from qpwm.streams import stream, uniform
from qpwm.tasks.collection import random_histories
from qpwm.tasks.episodes import PackedHistories, no_actions, play
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.gym.replay_policy import policy_of
from qpwm.tasks.sampled.beliefs import Logs
from qpwm.tasks.sampled.simulator import MOST_STARTS
from qpwm.tasks.task import Task

MAX_COUNT = 50_000
_AUTORESET = (
    " If the log is from a vector environment, its autoreset adds a step between an episode's end "
    "and the next start. Leave that step out."
)


def played_histories(subject: Subject, policy: Any, count: int, key: int) -> PackedHistories:
    """One for each episode, cut at a uniformly drawn step that is not terminal."""
    simulator = subject.task.simulator
    if policy is None:
        return random_histories(simulator, count, key)[0]
    played = []
    for episode in subject.stages(
        "playing", range(count)
    ):  # one by one, since a policy may remember
        own = stream(key, episode)
        acting = policy_of(policy, "policy", subject.conventions, simulator, own)
        if hasattr(policy, "reset") and not isinstance(policy, type):
            policy.reset()
        one = play(simulator, acting, 1, own)
        subject.task.check_reward(float(one.rewards[1:].max()), own)
        length = 1 + int(uniform(stream(own, "cut"), 0)[0] * (len(one.rewards) - one.ended[0]))
        played.append((one.histories.observations[:length], one.histories.actions[:length]))
    return _joined(played)


def logged_histories(
    subject: Subject, episodes: Iterable[Any], count: int | None, key: int
) -> tuple[PackedHistories, np.ndarray]:
    """Each episode whole, or `count` beginnings of random ones; and which episode each is of."""
    if isinstance(episodes, Mapping | str) or not np.iterable(episodes) or _is_table(episodes):
        raise QpwmError(
            "episodes must be a list of (observations, actions), or a Minari dataset. "
            "Split a file or a table of steps into one such pair for each episode."
        )
    bank, logs, unmarked = subject.task.simulator.observations, [], []
    row_of = {_bytes(frame): row for row, frame in enumerate(bank)}
    for number, episode in enumerate(episodes):
        try:
            seen, actions, marked = _read(subject, episode)
            if (limit := subject.env and subject.env.limit) and len(seen) > limit + 1:
                raise QpwmError(
                    f"it has {len(seen) - 1} steps, and the environment ends an episode after "
                    f"{limit}. Give each episode as a log of its own.{_AUTORESET}"
                )
            if len(bank):
                seen = np.array([row_of.get(_bytes(frame), -1) for frame in seen])
                seen = seen[: running_steps(subject.task.tables("A log"), seen, actions)]
        except QpwmError as error:
            raise QpwmError(f"episodes[{number}]: {error}") from None
        logs.append((seen, actions[: len(seen)]))
        unmarked.append(not marked)
    if len(logs) < (1 if count else 2):
        raise QpwmError(f"episodes holds {len(logs)}, and distances need two histories or more.")
    whole, sources = _joined(logs), np.arange(len(logs))
    if count is None:
        if len(logs) > MAX_COUNT:
            raise QpwmError(f"{len(logs):,} episodes are too many to take whole. Give a count.")
        return Logs(**vars(whole), unmarked=np.array(unmarked)), sources
    sources = np.resize(np.random.default_rng(key).permutation(sources), count)
    cuts = uniform(stream(key, "cut"), range(count)) * whole.lengths[sources]
    cut = whole.prefixes(sources, 1 + cuts.astype(int))
    uncut = cut.lengths == whole.lengths[sources]
    return Logs(**vars(cut), unmarked=np.array(unmarked)[sources] & uncut), sources


def running_steps(tables: Tabular, seen: np.ndarray, actions: np.ndarray) -> int:
    """All of them, or all but a last one that can only have ended the episode."""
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


def _read(subject: Subject, episode: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """Flat observations and the action that led to each, less a marked end; and if it has marks."""
    names = "observations", "actions", "terminations"
    if isinstance(episode, tuple | list) and len(episode) == 2:
        episode = dict(zip(names, episode, strict=False))
    parts: list[Any] = [
        episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None)
        for name in names
    ]
    seen, actions, ends = parts
    if not all(isinstance(one, Iterable) for one in (seen, actions)):
        raise QpwmError("give (observations, actions), or a dict or an object with those names.")
    space = subject.env.observations.space if subject.env else None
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
    own, size = subject.conventions, subject.task.simulator.action_bounds.shape[1]
    taken = no_actions(length, size)
    for time, action in enumerate(actions[: length - 1], 1):
        taken[time] = own.our_action(action)
    flat = np.array([own.flat_observation(one) for one in seen[:length]])
    for time in np.argwhere(np.isnan(flat))[:1, 0]:
        raise QpwmError(f"its observation {time} has a missing value. End the log before it.")
    return flat, taken, ends is not None


def _steps(name: str, values: Any) -> list[Any]:
    """Only of what iterates over its steps, in order: a table or a dict would give its labels."""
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
    """Minari keeps a dict or a tuple of arrays, each with a row per step."""
    if isinstance(parts, Mapping):
        return [dict(zip(parts, one, strict=True)) for one in _by_step(tuple(parts.values()))]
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


def _joined(histories: list[tuple[np.ndarray, np.ndarray]]) -> PackedHistories:
    seen, actions = zip(*histories, strict=True)
    offsets = np.cumsum([0, *map(len, seen)])
    return PackedHistories(offsets, np.concatenate(seen), np.concatenate(actions))
