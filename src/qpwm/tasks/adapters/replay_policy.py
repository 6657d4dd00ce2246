"""A user's policy for the replay: it is shown one episode's observations, and never the state."""

from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from typing import Any

import numpy as np
from gymnasium import spaces

from qpwm.config.settings import TaskSettings
from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_code, load_object
from qpwm.streams import stream
from qpwm.tasks.adapters.cassandra import read_pomdp
from qpwm.tasks.adapters.environment import Environment
from qpwm.tasks.episodes import Policy
from qpwm.tasks.simulator import Simulator, look


def replay_policy(source: str, task: TaskSettings, simulator: Simulator, key: int) -> Policy:
    """From a function of an observation, or a class whose `act` is one. Either may ask for `rng`.

    Each episode has an instance of the class to itself.
    """
    made, (shown, numbers) = load_object(source), _conventions(task)
    if not callable(getattr(made, "act", None) if isinstance(made, type) else made):
        raise QpwmError(f"{source} must be a function of an observation, or a class with act().")

    @cache
    def actor(episode: int) -> Callable[[Any], Any]:
        act = made().act if isinstance(made, type) else made
        if "rng" not in signature(act).parameters:
            return act
        return partial(act, rng=np.random.default_rng(stream(key, episode)))

    def number(action: Any) -> int:
        if np.size(action) != 1 or (plain := np.asarray(action).item()) not in numbers:
            valid = ", ".join(map(repr, list(numbers)[:12]))
            raise QpwmError(f"{source} gave the action {action!r:.80}. Valid: {valid}.")
        return numbers[plain]

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray) -> np.ndarray:
        steps = zip(episodes.tolist(), look(simulator.observations, seen), strict=True)
        return np.array([number(actor(episode)(shown(flat))) for episode, flat in steps])

    return policy


def _conventions(task: TaskSettings) -> tuple[Callable[[np.ndarray], Any], dict[Any, int]]:
    """From a flat observation to the task's own, and from each of its actions to our number."""
    if is_code(task.source):
        env = Environment(task.source, task.arguments)
        numbers = {action: i for i, action in enumerate(env.actions)}
        return lambda flat: spaces.unflatten(env.space, flat.copy()), numbers
    pomdp = read_pomdp(file_of(task.source))
    by_name = {one: i for i, name in enumerate(pomdp.actions) for one in (name, i)}
    return lambda flat: pomdp.observations[flat.argmax()] if flat.any() else None, by_name
