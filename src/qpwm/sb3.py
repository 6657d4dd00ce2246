"""Stable-Baselines3: RecurrentPPO as an agent for `diagnose`, and a callback for the memory score.

It needs sb3-contrib, which the extra `agents` brings.
"""

import pickle
from collections.abc import Callable
from copy import copy
from math import isnan
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize

from qpwm.collecting.collect import collect
from qpwm.collecting.histories import Histories
from qpwm.collecting.requested import RequestedTask, source_of
from qpwm.errors import QpwmError, check_whole
from qpwm.scoring.score import score

State = tuple[np.ndarray, np.ndarray]  # an LSTM's h and c, each [layers, size]

_HISTORIES = 400
_SHARE = 0.08  # of the time, which the callback may take


class Agent:
    """A RecurrentPPO with the two methods that `diagnose` needs. Its state is the actor's LSTM's.

    `diagnose` makes one by itself. Make your own to change these options.

    Args:
        model: The RecurrentPPO.
        normalize: The `VecNormalize` that it was trained with, or the path of its file, whose
            pickle is then run; or False if observations were not normalised. By default it is that
            of the model's environment. A model that was trained with one and has none is refused.
        deterministic: Take the likeliest action, as `evaluate_policy` does, and do not sample.
    """

    def __init__(
        self,
        model: Any,
        normalize: VecNormalize | str | PathLike[str] | Literal[False] | None = None,
        deterministic: bool = True,
    ) -> None:
        if not hasattr(getattr(model, "policy", None), "lstm_actor"):
            raise QpwmError(
                f"A {type(model).__name__} is no RecurrentPPO. Give it the methods initial() and "
                "step(state, observation, action, reward), as in the example of a frame stack."
            )
        self._model, self._deterministic = model, deterministic
        self._normalizer = _normalizer(model, normalize)
        self._flattened: spaces.Space | None = None

    def on(self, name: str, shown: spaces.Space, actions: spaces.Space) -> Self:
        """Give this agent for a task with these spaces. It flattens what the model saw flat."""
        trained, fitted = self._model.observation_space, copy(self)
        if _form(actions) != _form(self._model.action_space):
            raise QpwmError(
                f"The model acts in {self._model.action_space}, and {name} in {actions}. Give the "
                "task that it was trained on."
            )
        if _form(shown) != _form(trained):
            if not shown.is_np_flattenable or _form(spaces.flatten_space(shown)) != _form(trained):
                raise QpwmError(
                    f"The model sees {trained!s:.200}, and {name} shows {shown!s:.200}. Give a "
                    "function that makes the task with the wrappers that it was trained with."
                )
            fitted._flattened = shown
        return fitted

    def initial(self) -> State:
        layers, _, size = self._model.policy.lstm_hidden_state_shape
        return np.zeros((layers, size), np.float32), np.zeros((layers, size), np.float32)

    def step(self, state: State, observation: Any, *_: Any) -> tuple[State, Any]:
        (state,), (action,) = self.step_many([state], [observation])
        return state, action

    def step_many(
        self, states: list[State], observations: list[Any], *_: Any
    ) -> tuple[list[State], list[Any]]:
        if self._flattened is not None:
            observations = [spaces.flatten(self._flattened, seen) for seen in observations]
        if isinstance(space := self._model.observation_space, spaces.Dict):
            batch: Any = {key: np.array([seen[key] for seen in observations]) for key in space}
        else:
            batch = np.array(observations)
        if self._normalizer:
            batch = self._normalizer.normalize_obs(batch)
        stacked = tuple(np.stack(part, 1) for part in zip(*states, strict=True))
        actions, (h, c) = self._model.predict(batch, stacked, deterministic=self._deterministic)
        return list(zip(h.swapaxes(0, 1), c.swapaxes(0, 1), strict=True)), list(actions)


def _normalizer(model: Any, given: Any) -> VecNormalize | None:
    """Find the VecNormalize whose statistics a model needs, if it needs any."""
    if isinstance(given, str | PathLike):
        try:
            given = pickle.loads(Path(given).read_bytes())
        except Exception as error:  # other bytes fail as a pickle in any way
            raise QpwmError(f"{given} is not a file that VecNormalize saved: {error}") from None
    if given is None:
        given = model.get_vec_normalize_env()
        space = model.observation_space
        parts = space.values() if isinstance(space, spaces.Dict) else [space]
        # Only a model that was trained through a VecNormalize keeps an unnormalised observation.
        was_wrapped = model._last_original_obs is not None
        if given is None and was_wrapped and any(isinstance(part, spaces.Box) for part in parts):
            raise QpwmError(
                "This model was trained with VecNormalize, whose statistics are not in its file. "
                'Give qpwm.sb3.Agent(model, normalize="vecnormalize.pkl"), or the command\'s '
                "--normalize. If it left observations as they were, give False, or `none`."
            )
    if given and not isinstance(given, VecNormalize):
        raise QpwmError(f"normalize must be a VecNormalize, its file or False, not {given!r:.80}.")
    if given and _form(given.observation_space) != _form(model.observation_space):
        raise QpwmError(
            f"That VecNormalize is for {given.observation_space!s:.200}, and the model sees "
            f"{model.observation_space!s:.200}. Give the one that it was trained with."
        )
    return given or None


def _form(space: spaces.Space) -> Any:
    """Describe a space as far as a network depends on it. An image's channels may be anywhere."""
    if isinstance(space, spaces.Dict):
        return {key: _form(part) for key, part in space.items()}
    if isinstance(space, spaces.Box):
        return tuple(sorted(space.shape)) if is_image_space(space) else space.shape
    return space


class MemoryCallback(BaseCallback):
    """Log a RecurrentPPO's memory score as `memory/score`, `memory/low` and `memory/high`.

    It collects 400 histories of random play when it is made, and scores the LSTM's states after
    them at the end of a rollout. It changes nothing in the training. Where there is no score, it
    logs none.

    Args:
        task: The task, as for `qpwm.diagnose`, with the wrappers that the model is trained with.
        every: The least steps between two scores. By default, it scores as often as it can in 8%
            of the time since training began.
        histories: Your own, from `qpwm.collect` on that task, in place of those 400.
    """

    def __init__(
        self, task: Any, every: int | None = None, histories: Histories | None = None
    ) -> None:
        super().__init__()
        if every is not None:
            check_whole("every", every, 1)
        with source_of(task) as source:
            player = RequestedTask(source, {}, None, "control").player
        self._task = player.name, player.observations.space, player.actions.space
        self._histories = histories or collect(task, _HISTORIES, beliefs=False)
        self._episodes = [self._histories.episode(row)[0] for row in range(len(self._histories))]
        self._every, self._scored_at = every, 0
        self._began = self._spent = 0.0
        # The first score also fits the floor, which all later ones share.
        noise = np.random.default_rng(0).normal(size=(len(self._histories), 16))
        _seconds(lambda: score(noise, self._histories).memory)
        self._last = _seconds(lambda: score(noise, self._histories).memory)

    def _on_training_start(self) -> None:
        self._agent = Agent(self.model, self.model.get_vec_normalize_env() or False).on(*self._task)
        self._began, self._spent, self._scored_at = perf_counter(), 0.0, self.num_timesteps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if self._every:
            due = self.num_timesteps - self._scored_at >= self._every
        else:
            due = self._spent + self._last <= _SHARE * (perf_counter() - self._began)
        if due:
            self._scored_at, self._last = self.num_timesteps, _seconds(self._log)
            self._spent += self._last

    def _log(self) -> None:
        scored = score(final_states(self._agent, self._episodes), self._histories)
        if not isnan(scored.memory):
            figures = scored.memory, *scored.memory_interval
            for name, figure in zip(("score", "low", "high"), figures, strict=True):
                self.logger.record(f"memory/{name}", figure)


def final_states(agent: Agent, episodes: list[list[Any]]) -> np.ndarray:
    """Give the LSTM's output [H, Z] after the last observation of each of these episodes."""
    states = [agent.initial() for _ in episodes]
    for time in range(max(map(len, episodes))):
        rows = [row for row, episode in enumerate(episodes) if len(episode) > time]
        found, _ = agent.step_many([states[r] for r in rows], [episodes[r][time] for r in rows])
        for row, state in zip(rows, found, strict=True):
            states[row] = state
    return np.array([h.ravel() for h, _ in states])


def _seconds(work: Callable[[], object]) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began
