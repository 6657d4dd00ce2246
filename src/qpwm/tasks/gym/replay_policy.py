"""Run a user's policy, which sees observations as the task gives them, and never the state."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import signature
from typing import Any, NamedTuple, Protocol

import numpy as np

from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_pomdp, load_object
from qpwm.streams import stream
from qpwm.tasks.episodes import Policy
from qpwm.tasks.finite.pomdp import number_of
from qpwm.tasks.gym.checking import checked
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.gym.spaces import Actions, Observations
from qpwm.tasks.pomdp_file.reading import read_pomdp
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.simulator import Simulator, look


class HasSpaces(Protocol):
    """Whatever translates an environment's observations and actions: its copy, or its player."""

    observations: Observations
    actions: Actions


class Conventions(NamedTuple):
    """Functions that translate a task's native observations and actions to ours, and back."""

    native_observation: Callable[[np.ndarray], Any]
    flat_observation: Callable[[Any], np.ndarray]
    our_action: Callable[[Any], Any]
    native_actions: Sequence[Any]  # none if they are vectors

    @classmethod
    def of_environment(cls, env: HasSpaces) -> "Conventions":
        """Give the conventions of a Gymnasium environment, from its spaces."""
        return cls(
            env.observations.native, env.observations.flat, env.actions.ours, env.actions.choices
        )

    @classmethod
    def of_file(cls, source: str) -> "Conventions":
        """Give the conventions of a .pomdp file, whose observations and actions have names.

        Numbers are taken in place of names too. None is the blank that an episode starts with.
        """
        pomdp = read_pomdp(file_of(source))

        def named(flat: np.ndarray) -> str | None:
            """Give the name of a one-hot observation."""
            return pomdp.observations[int(flat.argmax())] if flat.any() else None

        def flat(seen: Any) -> np.ndarray:
            """Give the one-hot vector of a named or numbered observation."""
            at = -1 if seen is None else number_of(seen, pomdp.observations)
            return np.equal(range(pomdp.n_observations), at).astype(np.float32)

        return cls(named, flat, partial(number_of, names=pomdp.actions), pomdp.actions)


def policy_of(
    made: Any, name: str, conventions: Conventions, simulator: Simulator, key: int
) -> Policy:
    """Turn a user's function of an observation, or class or object with `act`, into a `Policy`.

    Either may ask for `rng`. Each episode has an instance of a class to itself.
    """
    if not callable(act := getattr(made, "act", None if isinstance(made, type) else made)):
        raise QpwmError(f"{name} must be a function of an observation, or have a method act().")

    @cache
    def actor(episode: int) -> Callable[[Any], Any]:
        """Give the function that acts in one episode, which is made on first use."""
        episode_act = made().act if isinstance(made, type) else act
        if "rng" not in signature(episode_act).parameters:
            return episode_act
        return partial(episode_act, rng=np.random.default_rng(stream(key, episode)))

    def translated(action: Any) -> Any:
        """Translate the policy's action, and name the policy if the task has no such action."""
        try:
            return conventions.our_action(action)
        except QpwmError as error:
            raise QpwmError(f"{name} gave a wrong action. {error}") from None

    def policy(time: int, episodes: np.ndarray, states: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Ask each episode's actor for its action, and refuse one that the masks forbid."""
        steps = zip(episodes.tolist(), look(simulator.observations, seen), strict=True)
        actions = np.array(
            [translated(actor(e)(conventions.native_observation(flat))) for e, flat in steps]
        )
        if (legal := simulator.legal(states)) is not None:
            forbidden = actions[~legal[range(len(actions)), actions]]
            if len(forbidden):
                action = forbidden[0]
                raise QpwmError(
                    f"{name} gave the action {conventions.native_actions[action]} after {time} "
                    "steps, where action_masks() forbids it. Let it choose among the legal ones."
                )
        return actions

    return policy


def replay_policy(source: str, task: TaskSettings, simulator: Simulator, key: int) -> Policy:
    """Load the policy that a task's settings name, to play its training episodes with."""
    if is_pomdp(task.source):
        conventions = Conventions.of_file(task.source)
    else:
        env = Environment(task.source, task.arguments)
        checked(env, task.horizon)  # so that it has met the task's texts
        conventions = Conventions.of_environment(env)
    return policy_of(load_object(source), source, conventions, simulator, key)
