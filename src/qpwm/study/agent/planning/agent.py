"""The deployed agent: it is given observations, remembers its actions, and plans."""

import reprlib
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from qpwm.errors import QpwmError
from qpwm.streams import stream
from qpwm.study.agent.planning.cem import plan_draws
from qpwm.study.agent.planning.planner import Planner
from qpwm.tasks.episodes import no_actions
from qpwm.tasks.simulator import scaled, unscaled


class Agents:
    """One independent agent for each of several episodes that run in step."""

    def __init__(self, planner: Planner, count: int, key: int) -> None:
        self._planner, self._key, self._time = planner, key, 0
        self._latents = planner.model.start(count)
        self._action_size = planner.model.action_bounds.shape[1]
        first_actions = torch.tensor(
            no_actions(count, self._action_size), device=planner.model.device
        )
        self._actions = first_actions if self._action_size else first_actions.long()

    def act(self, episodes: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Show the running `episodes` their observations, and plan the next action of each."""
        model = self._planner.model
        rows = torch.tensor(episodes, device=model.device)
        latents = model.observe(self._latents[rows], self._actions[rows], model.embed(observations))
        draws = plan_draws(
            self._planner.settings, self._key, episodes, self._time, self._action_size
        )
        actions = self._planner(latents, draws)
        self._latents[rows], self._actions[rows] = latents, actions
        self._time += 1
        return actions.cpu().numpy()


class Agent:
    """A trained agent that plans with its world model.

    Call `reset()` before each episode, then `act(observation)` at every step.
    """

    def __init__(self, planner: Planner) -> None:
        self._planner, self._episode = planner, 0
        self._agents = Agents(planner, 1, stream(0, "agent", self._episode))

    def reset(self) -> None:
        """Forget the episode so far."""
        self._episode += 1
        self._agents = Agents(self._planner, 1, stream(0, "agent", self._episode))

    def act(self, observation: ArrayLike) -> Any:
        """Take in an observation, and return the next action.

        That is the number of a discrete action or, for a `Box`, the action itself as a flat array.
        """
        return self._native(self._agents.act(np.zeros(1, int), self._checked(observation))[0])

    def initial(self) -> Tensor:
        """Give the latent with which an episode begins, for `qpwm.diagnose`."""
        return self._planner.model.start(1)[0]

    def step(self, state: Tensor, observation: ArrayLike, action: Any, reward: float = 0) -> Any:
        """Give the next latent and action, for `qpwm.diagnose`. It leaves `act`'s episode alone."""
        (state,), (action,) = self.step_many([state], [observation], [action], [reward])
        return state, action

    def step_many(
        self,
        states: list[Tensor],
        observations: list[Any],
        actions: list[Any],
        rewards: list[float],
    ) -> tuple[list[Tensor], list[Any]]:
        """Do `step` for several episodes at once. Every plan is searched with the same draws."""
        model, bounds = self._planner.model, self._planner.model.action_bounds
        taken = no_actions(len(states), bounds.shape[1])
        for row, action in enumerate(actions):
            if action is not None:
                taken[row] = scaled(np.ravel(action), bounds) if bounds.size else action
        seen = model.embed(np.concatenate(list(map(self._checked, observations))))
        led_by = torch.tensor(taken) if bounds.size else torch.tensor(taken).long()
        latents = model.observe(torch.stack(states), led_by, seen)
        draws = plan_draws(
            self._planner.settings, 0, np.zeros(len(states), int), 0, bounds.shape[1]
        )
        return list(latents), list(map(self._native, self._planner(latents, draws).numpy()))

    def _checked(self, observation: ArrayLike) -> np.ndarray:
        """Give an observation as a batch [1, F], and refuse one that the model cannot take."""
        size = self._planner.model.observation_size
        try:
            seen = np.asarray(observation, float).reshape(1, size)
        except (TypeError, ValueError):
            shape = getattr(observation, "shape", None)
            found = f"the shape {shape}" if shape else reprlib.repr(observation)
            raise QpwmError(
                f"This agent takes one observation of {size:,} numbers, as in the task that it was "
                f"trained on, not {found}."
            ) from None
        if not np.isfinite(seen).all() or np.ma.is_masked(observation):
            raise QpwmError("The observation must be finite, with no NaN, infinity or mask.")
        return seen

    def _native(self, action: np.ndarray) -> Any:
        """Turn one of the planner's actions into a number, or a vector within the task's bounds."""
        bounds = self._planner.model.action_bounds
        return unscaled(action, bounds) if bounds.size else int(action)
