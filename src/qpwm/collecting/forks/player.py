"""Play a real environment by `reset(seed)` and plain steps, record an episode, and repeat it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from inspect import signature
from math import isfinite
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from qpwm.collecting.forks.actors import Act
from qpwm.errors import QpwmError
from qpwm.tasks.gym.copying import without_monitors
from qpwm.tasks.gym.spaces import Actions, Observations

_NUMBERS = float, int
_CODES = 10_000  # discrete observations whose frames are kept, since flattening one is slow


class Diverged(QpwmError):
    """The same seed and actions gave another episode."""


@dataclass
class Episode:
    """One episode. `actions[t]` follows `frames[t]`, and earns `rewards[t]`."""

    seed: int
    frames: list[bytes] = field(default_factory=list)  # of flat observations, one for each action
    observations: list[Any] = field(default_factory=list)  # the same in their own form, if kept
    actions: list[Any] = field(default_factory=list)  # ours
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False  # it ended by itself, and not for want of time

    def __len__(self) -> int:
        return len(self.actions)


class Player:
    """One environment, of which it counts the steps. It takes our actions: see `Actions`."""

    def __init__(self, name: str, env: Any) -> None:
        self.name, self.env = name, without_monitors(env)
        self.actions = Actions(name, getattr(env, "action_space", None))
        self.observations = Observations(name, getattr(env, "observation_space", None))
        self.masked = bool(self.actions.choices) and self.env.has_wrapper_attr("action_masks")
        taken = signature(self.env.unwrapped.reset).parameters
        if "seed" not in taken and all(p.kind != p.VAR_KEYWORD for p in taken.values()):
            raise QpwmError(f"{name}: reset() must take `seed`, as in Gymnasium 1.")
        self.steps = 0
        self._discrete = isinstance(self.observations.space, Discrete | MultiDiscrete)
        self._frames: dict[Any, bytes] = {}
        self.seen: Any = None  # the last observation, in its own form
        self.over = self.terminated = False

    def reset(self, seed: int) -> None:
        found = self.env.reset(seed=seed)
        if not isinstance(found, tuple) or len(found) != 2:
            raise QpwmError(f"{self.name}: reset() must return (observation, info).")
        self.seen, self.over, self.terminated = found[0], False, False

    def legal(self) -> np.ndarray:
        """Give the numbers of the choices that its masks allow now."""
        return np.flatnonzero(self.actions.allowed(self.env.get_wrapper_attr("action_masks")()))

    def step(self, action: Any) -> float:
        """Take one step, and give its reward."""
        found: Any = self.env.step(self.actions.native(action))
        self.steps += 1
        if not isinstance(found, tuple) or len(found) != 5:
            raise QpwmError(
                f"{self.name}: step() must return (observation, reward, terminated, truncated, "
                "info), as in Gymnasium 1."
            )
        self.seen, reward, self.terminated, truncated, _ = found
        self.over = self.terminated or truncated
        if not isinstance(reward, _NUMBERS):
            if np.size(reward) != 1 or np.asarray(reward).dtype.kind not in "biuf":
                raise QpwmError(f"{self.name} gave the reward {reward!r:.80}, not one number.")
            reward = np.asarray(reward).item()
        if not isfinite(reward):
            raise QpwmError(
                f"{self.name} gave the reward {reward}, which is not finite, for the action "
                f"{self.actions.native(action)!r:.80}. Let step() always pay a real number."
            )
        return reward

    def frame(self) -> bytes:
        """Give the bytes of the last observation, flat. An image keeps one byte for each entry."""
        if not self._discrete:
            return self._flat_frame()
        code = np.asarray(self.seen)
        if (frame := self._frames.get(key := (code.dtype, code.tobytes()))) is None:
            frame = self._flat_frame()
            if len(self._frames) < _CODES:
                self._frames[key] = frame
        return frame

    def _flat_frame(self) -> bytes:
        space, seen = self.observations.space, self.seen
        plain = (
            isinstance(space, Box) and isinstance(seen, np.ndarray) and seen.shape == space.shape
        )
        if plain and seen.dtype == np.uint8:
            return seen.tobytes()
        flat = self.observations.flat(self.seen)
        if not np.isfinite(flat).all():
            raise QpwmError(
                f"{self.name} gave an observation that is not finite: {self.seen!r:.200}. Let it "
                "show real numbers alone, or end the episode before they overflow."
            )
        return flat.tobytes()

    def blindly(self, planned: Iterable[Any]) -> Iterator[Any]:
        """Give the planned actions until the episode ends, with legal ones for illegal ones."""
        for action in planned:
            if self.over:
                return
            if self.masked and action not in (legal := self.legal()):
                action = int(legal[action % len(legal)])
            yield action

    def guided(self, act: Act, steps: int, forced: Sequence[Any] = ()) -> Iterator[Any]:
        """Give a policy's actions until the episode ends, or for so many steps.

        The `forced` actions come first. The policy is shown their steps too.
        """
        for time in range(steps):
            if self.over:
                return
            action = act(self.seen)
            action = forced[time] if time < len(forced) else action
            if self.masked and action not in self.legal():
                raise QpwmError(
                    f"policy gave the action {self.actions.native(action)} after {time} steps, "
                    "where action_masks() forbids it. Let it choose among the legal ones."
                )
            yield action

    def record(self, seed: int, actions: Iterable[Any], keep: bool = False) -> Episode:
        """Play an episode. `actions` is taken lazily, so it may look at this player.

        With `keep`, it keeps the observations in their own form too.
        """
        self.reset(seed)
        episode = Episode(seed)
        for action in actions:
            episode.frames.append(self.frame())
            if keep:
                episode.observations.append(deepcopy(self.seen))
            episode.actions.append(action)
            episode.rewards.append(self.step(action))
        episode.terminated = bool(self.terminated)
        return episode

    def matching_steps(self, episode: Episode, start: int, stop: int) -> int:
        """Take an episode's actions from step `start`, and give the first step that differs.

        A step is what is shown there and the reward that led to it. It is `stop + 1` if none does.
        """
        for time in range(start, stop + 1):
            if time < len(episode) and (self.over or self.frame() != episode.frames[time]):
                return time
            if time < stop:
                if self.masked and episode.actions[time] not in self.legal():
                    return time
                if self.step(episode.actions[time]) != episode.rewards[time]:
                    return time + 1
        return stop + 1

    def follow(self, episode: Episode, start: int, stop: int) -> None:
        """Go on along an episode from step `start` to `stop`, and refuse a task that strays."""
        if (time := self.matching_steps(episode, start, stop)) <= stop:
            raise Diverged(
                f"{self.name} does not repeat itself: reset(seed={episode.seed}) and the same "
                f"actions gave another episode, from step {time}. Let it draw only from "
                "self.np_random, and keep nothing from one episode to the next, as "
                "NormalizeObservation and NormalizeReward do."
            )
