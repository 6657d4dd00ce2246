"""A user's Gymnasium environment, checked, and with its randomness in our hands."""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from functools import partial
from inspect import signature
from itertools import cycle, islice
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from qpwm.errors import QpwmError
from qpwm.plugins import load_object
from qpwm.streams import stream, uniform
from qpwm.tasks.adapters.states import key_of

_SPREADER = 0x9E3779B97F4A7C15F39CC0605CEDC835  # odd, so that no two draws give one seed
_CHECKED_EPISODES, _REPEATED_STEPS = 20, 3000


class Step(NamedTuple):
    state: Any  # may be the environment's own, which its next step changes
    observation: np.ndarray  # flat
    reward: float
    ended: bool
    success: bool

    @property
    def key(self) -> Hashable:
        return key_of(self.state), self.observation.tobytes(), self.ended, self.success

    def kept(self) -> "Step":
        return self._replace(state=deepcopy(self.state))


class Environment:
    def __init__(self, source: str, arguments: Mapping[str, Any]) -> None:
        self.source, self.has_success, make = source, False, load_object(source)
        try:
            signature(make).bind(**arguments)
        except TypeError as error:
            raise QpwmError(
                f"{source} cannot be made from the task's arguments: {error}."
            ) from None
        env = make(**arguments)
        if not isinstance(env, gymnasium.Env):
            raise QpwmError(f"{source} must make a gymnasium.Env, not a {type(env).__name__}.")
        if missing := [own for own in ("get_state", "set_state") if not env.has_wrapper_attr(own)]:
            raise QpwmError(f"{source} has no {missing[0]}(). Add it, as in docs/your-task.md.")
        actions, space = (getattr(env, f"{s}_space", None) for s in ("action", "observation"))
        if not isinstance(actions, spaces.Discrete):
            raise QpwmError(f"{source} needs a Discrete action_space, not {actions}.")
        if not isinstance(space, spaces.Space) or not space.is_np_flattenable:
            raise QpwmError(f"{source} needs an observation_space of one size, not {space}.")
        self.space, self._size = space, spaces.flatdim(space)
        self.actions = range(actions.start, actions.start + actions.n)
        own = list(env.get_wrapper_attr("probes")()) if env.has_wrapper_attr("probes") else []
        self.probes: list[Callable[[Any], Any]] = [lambda state: state, *own]
        self._env, self._get, self._set = (
            env,
            *map(env.get_wrapper_attr, ("get_state", "set_state")),
        )
        env.reset(seed=0)
        self._bits = np.random.PCG64(0)
        env.np_random, self._seeded = np.random.Generator(self._bits), self._bits.state

    @property
    def drew(self) -> bool:
        """Whether the last call took any random number."""
        return self._bits.state["state"] != self._seeded["state"]

    def reset(self, draw: float) -> Step:
        self._seed(draw)
        found = self._env.reset()
        if not isinstance(found, tuple) or len(found) != 2:
            raise QpwmError(f"{self.source}: reset() must return (observation, info).")
        return self._outcome(found[0], 0, False, {})

    def step(self, state: Callable[[], Any], action: int, draw: float) -> Step:
        """From a fresh copy of a state, which the environment may keep and change."""
        self._set(state())
        step, truncated = self._go_on(action, draw)
        if truncated:  # by a counter outside the state, unless it happens again after a reset
            self._env.reset()
            self._set(state())
            step, truncated = self._go_on(action, draw)
        return step._replace(ended=True) if truncated else step

    def checked_play(self, horizon: int) -> list[list[Step]]:
        """Random episodes, whose steps are then repeated from their saved states, many times."""
        episodes, taken = [], []
        for episode in range(_CHECKED_EPISODES):
            draws, choices = uniform(stream(0, "check"), episode, *np.ogrid[:2, : horizon + 1])
            steps, truncated = [self.reset(draws[0]).kept()], False
            self._expect(steps[0], self.reset(draws[0]), "reset")
            while len(steps) <= horizon and not (steps[-1].ended or truncated):
                move = int(choices[len(steps)] * len(self.actions)), draws[len(steps)]
                step, truncated = self._go_on(*move)
                steps.append(step.kept())
                taken.append((steps[-2].state, move, steps[-1], truncated))
            episodes.append(steps)
        for state, move, after, truncated in islice(cycle(taken[::-1]), _REPEATED_STEPS):
            again = self.step(partial(deepcopy, state), *move)
            ended = again.ended if truncated else after.ended
            self._expect(after._replace(ended=ended), again, "step after set_state")
        if any(probe(deepcopy(taken[0][0])) is None for probe in self.probes[1:]):
            raise QpwmError(f"{self.source}: a probe must return the state that it leaves.")
        return episodes

    def _go_on(self, action: int, draw: float) -> tuple[Step, bool]:
        """The step, and whether it was truncated."""
        self._seed(draw)
        found = self._env.step(self.actions[action])
        if not isinstance(found, tuple) or len(found) != 5 or not isinstance(found[4], Mapping):
            raise QpwmError(
                f"{self.source}: step() must return (observation, reward, terminated, truncated, "
                "info), as in Gymnasium 1."
            )
        return self._outcome(*found[:3], found[4]), bool(found[3])

    def _seed(self, draw: float) -> None:
        """Several times as fast as making a generator."""
        self._seeded["state"]["state"] = int(draw * 2**53) * _SPREADER % 2**128
        self._bits.state = self._seeded

    def _outcome(self, seen: Any, reward: Any, terminated: Any, info: Mapping[str, Any]) -> Step:
        success = info.get("success", info.get("is_success"))
        self.has_success |= success is not None
        try:
            flat = seen if isinstance(self.space, spaces.Box) else spaces.flatten(self.space, seen)
            observation = np.array(flat, np.float32).reshape(self._size)
        except (IndexError, KeyError, TypeError, ValueError):
            raise QpwmError(
                f"{self.source} gave the observation {seen!r:.200}, which is not in {self.space}."
            ) from None
        return Step(self._get(), observation, float(reward), bool(terminated), bool(success))

    def _expect(self, first: Step, second: Step, call: str) -> None:
        if not np.isfinite(first.observation).all() or not np.isfinite(first.reward):
            raise QpwmError(f"{self.source} gave an observation or a reward that is not finite.")
        if (first.key, first.reward) != (second.key, second.reward):
            fields = zip(Step._fields, first, second, strict=True)
            name, a, b = next(one for one in fields if key_of(one[1]) != key_of(one[2]))
            raise QpwmError(
                f"{self.source} does not repeat itself: the same {call} gave {name} = {a!r:.200} "
                f"once, and then {b!r:.200}. Take all random numbers from self.np_random, and let "
                "get_state() hold all that step() reads."
            )
