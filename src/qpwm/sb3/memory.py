"""A callback that logs the memory score as a RecurrentPPO trains."""

from collections.abc import Callable
from math import isnan
from time import perf_counter
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from qpwm.collecting.collect import collect
from qpwm.collecting.histories import Histories
from qpwm.collecting.requested import RequestedTask, source_of
from qpwm.errors import check_whole
from qpwm.sb3.agent import Agent
from qpwm.scoring.score import score

_HISTORIES = 400
_SHARE = 0.08  # of the time, which the callback may take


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
