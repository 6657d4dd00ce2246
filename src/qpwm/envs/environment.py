"""What the environments share."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any, TypeVar

import gymnasium
import numpy as np

from qpwm.errors import QpwmError, nearest

_T = TypeVar("_T")

WAIT, DELAY = 4, 20  # steps for which the agent is held after a cue: in training, and on `delay`


def known_split(splits: Mapping[str, _T], name: str) -> _T:
    if name not in splits:
        raise QpwmError(f"There is no split '{name}'. {nearest(str(name), splits)}")
    return splits[name]


class StateEnv(gymnasium.Env):
    """Finite and deterministic. Its state is a named tuple with `cue`, `held`, `ended`, `won`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    action_space: Any
    _state: Any

    def start_states(self) -> Mapping[Hashable, float]:
        raise NotImplementedError

    def follow(self, state: Any, action: int) -> tuple[Any, float]:
        """The state after an action, and the reward, in a running episode that is not held."""
        raise NotImplementedError

    def observe(self) -> np.ndarray:
        raise NotImplementedError

    def picture(self) -> np.ndarray:
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode is None:
            return gymnasium.logger.warn("To render, make it with render_mode='rgb_array'.")
        return self.picture()

    def get_state(self) -> Any:
        return self._state

    def set_state(self, state: Any) -> None:
        self._state = state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        starts = self.start_states()
        self.set_state(list(starts)[self.np_random.choice(len(starts), p=list(starts.values()))])
        return self.observe(), {"success": False}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in range(self.action_space.n):
            raise QpwmError(f"Actions are 0 to {self.action_space.n - 1}, not {action}.")
        state, reward = self._state, 0.0
        if state.held and not state.ended:
            state = state._replace(cue=False, held=state.held - 1)
        elif not state.ended:
            state, reward = self.follow(state, action)
        self.set_state(state)
        return self.observe(), reward, state.ended, False, {"success": state.won}


@cache
def shortest_actions(
    move: Callable[[Any, int], Hashable], n_actions: int, start: Hashable, goal: Hashable
) -> list[int]:
    """The first actions of the shortest routes to a pose; all actions if there is no route."""
    firsts: dict[Hashable, list[int]] = {}
    depth, queue = {start: 0}, deque([start])
    while queue:
        pose = queue.popleft()
        for action in range(n_actions):
            after = move(pose, action)
            if after not in depth:
                depth[after] = depth[pose] + 1
                queue.append(after)
            if depth[after] == depth[pose] + 1:
                firsts[after] = sorted({*firsts.get(after, []), *firsts.get(pose, [action])})
    return firsts.get(goal, list(range(n_actions)))
