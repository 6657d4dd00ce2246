"""A user's Gymnasium environment, checked, and with its randomness in our hands."""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from inspect import signature
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from qpwm.domains.own.states import key_of
from qpwm.errors import QpwmError
from qpwm.plugins import load_object
from qpwm.simulation.streams import stream, uniform

_BOOKKEEPING = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker
_SPREADER = 0x9E3779B97F4A7C15F39CC0605CEDC835  # odd, so that no two draws give one seed
_CHECKED_EPISODES = 20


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
        while isinstance(env, _BOOKKEEPING):  # their counters are in no state
            env = env.env
        if not isinstance(env, gymnasium.Env):
            raise QpwmError(f"{source} must make a gymnasium.Env, not a {type(env).__name__}.")
        if missing := [own for own in ("get_state", "set_state") if not env.has_wrapper_attr(own)]:
            raise QpwmError(f"{source} has no {missing[0]}(). Add it, as in docs/your-task.md.")
        actions, self.space = (getattr(env, f"{s}_space", None) for s in ("action", "observation"))
        if not isinstance(actions, spaces.Discrete):
            raise QpwmError(f"{source} needs a Discrete action_space, not {actions}.")
        if not isinstance(self.space, spaces.Space) or not self.space.is_np_flattenable:
            raise QpwmError(f"{source} needs an observation_space of one size, not {self.space}.")
        self._space: spaces.Space = self.space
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
        return self._outcome(self._env.reset()[0], 0, False, False, {})

    def step(self, state: Any, action: int, draw: float) -> Step:
        """The environment may keep `state` and change it."""
        self._set(state)
        return self._go_on(action, draw)

    def checked_play(self, horizon: int) -> list[list[Step]]:
        """Random episodes, each step of which is then repeated from its saved state."""
        episodes, taken = [], []
        for episode in range(_CHECKED_EPISODES):
            draws, choices = uniform(stream(0, "check"), episode, *np.ogrid[:2, : horizon + 1])
            steps = [self.reset(draws[0]).kept()]
            self._expect(steps[0], self.reset(draws[0]), "reset")
            while len(steps) <= horizon and not steps[-1].ended:
                move = int(choices[len(steps)] * len(self.actions)), draws[len(steps)]
                steps.append(self._go_on(*move).kept())
                taken.append((steps[-2], move, steps[-1]))
            episodes.append(steps)
        for before, move, after in reversed(taken):
            self._expect(after, self.step(deepcopy(before.state), *move), "step after set_state")
        return episodes

    def _go_on(self, action: int, draw: float) -> Step:
        self._seed(draw)
        return self._outcome(*self._env.step(self.actions[action]))

    def _seed(self, draw: float) -> None:
        """Several times as fast as making a generator."""
        self._seeded["state"]["state"] = int(draw * 2**53) * _SPREADER % 2**128
        self._bits.state = self._seeded

    def _outcome(self, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Step:
        success = info.get("success", info.get("is_success"))
        self.has_success |= success is not None
        flat = seen if isinstance(self._space, spaces.Box) else spaces.flatten(self._space, seen)
        observation, ended = np.array(flat, np.float32).ravel(), bool(terminated or truncated)
        return Step(self._get(), observation, float(reward), ended, bool(success))

    def _expect(self, first: Step, second: Step, call: str) -> None:
        if not np.isfinite([*first.observation, first.reward]).all():
            raise QpwmError(f"{self.source} gave an observation or a reward that is not finite.")
        if (first.key, first.reward) != (second.key, second.reward):
            raise QpwmError(
                f"{self.source} does not repeat itself: the same {call} led once to "
                f"{_described(first)} and once to {_described(second)}. Take all random numbers "
                "from self.np_random, and let get_state() hold all that step() reads."
            )


def _described(step: Step) -> str:
    return f"{step.state!r:.200} (seeing {step.observation[:8]}, reward {step.reward:g})"
