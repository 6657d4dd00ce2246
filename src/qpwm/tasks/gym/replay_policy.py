"""A user's policy: it is shown one episode's observations in their own form, never the state."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_pomdp, load_object
from qpwm.streams import stream
from qpwm.tasks.episodes import Policy
from qpwm.tasks.finite.pomdp import number_of
from qpwm.tasks.gym.checking import checked
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.pomdp_file.reading import read_pomdp
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.simulator import Simulator, look


class Conventions(NamedTuple):
    """Between a task's own observations and actions, and ours."""

    own_observation: Callable[[np.ndarray], Any]
    flat_observation: Callable[[Any], np.ndarray]
    our_action: Callable[[Any], Any]
    own_actions: Sequence[Any]  # none if they are vectors

    @classmethod
    def of_environment(cls, env: Environment) -> "Conventions":
        return cls(
            env.observations.own, env.observations.flat, env.actions.ours, env.actions.choices
        )

    @classmethod
    def of_file(cls, source: str) -> "Conventions":
        """By name, with None for the blank that an episode starts with. Numbers are taken too."""
        pomdp = read_pomdp(file_of(source))

        def own(flat: np.ndarray) -> str | None:
            return pomdp.observations[int(flat.argmax())] if flat.any() else None

        def flat(seen: Any) -> np.ndarray:
            at = -1 if seen is None else number_of(seen, pomdp.observations)
            return np.equal(range(pomdp.n_observations), at).astype(np.float32)

        return cls(own, flat, partial(number_of, names=pomdp.actions), pomdp.actions)


def policy_of(
    made: Any, name: str, conventions: Conventions, simulator: Simulator, key: int
) -> Policy:
    """From a function of an observation, or a class whose `act` is one. Either may ask for `rng`.

    Each episode has an instance of the class to itself.
    """
    if not callable(act := getattr(made, "act", None if isinstance(made, type) else made)):
        raise QpwmError(f"{name} must be a function of an observation, or have a method act().")

    @cache
    def actor(episode: int) -> Callable[[Any], Any]:
        own = made().act if isinstance(made, type) else act
        if "rng" not in signature(own).parameters:
            return own
        return partial(own, rng=np.random.default_rng(stream(key, episode)))

    def ours(action: Any) -> Any:
        try:
            return conventions.our_action(action)
        except QpwmError as error:
            raise QpwmError(f"{name} gave a wrong action. {error}") from None

    def policy(time: int, episodes: np.ndarray, states: np.ndarray, seen: np.ndarray) -> np.ndarray:
        steps = zip(episodes.tolist(), look(simulator.observations, seen), strict=True)
        actions = np.array([ours(actor(e)(conventions.own_observation(flat))) for e, flat in steps])
        if (legal := simulator.legal(states)) is not None:
            for action in actions[~legal[range(len(actions)), actions]]:
                raise QpwmError(
                    f"{name} gave the action {conventions.own_actions[action]} after {time} steps, "
                    "where action_masks() forbids it. Let it choose among the legal ones."
                )
        return actions

    return policy


def replay_policy(source: str, task: TaskSettings, simulator: Simulator, key: int) -> Policy:
    if is_pomdp(task.source):
        conventions = Conventions.of_file(task.source)
    else:
        env = Environment(task.source, task.arguments)
        checked(env, task.horizon)  # so that it has met the task's texts
        conventions = Conventions.of_environment(env)
    return policy_of(load_object(source), source, conventions, simulator, key)
