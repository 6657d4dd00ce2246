"""An environment that is not finite, as a `BlackBox` simulator."""

import json
from functools import cache, partial
from typing import Any

import numpy as np

from qpwm.errors import QpwmError
from qpwm.tasks.black_box.simulator import BlackBox
from qpwm.tasks.gym.checking import Checked
from qpwm.tasks.gym.environment import Environment, Step
from qpwm.tasks.gym.states import numbers_of, rebuilt
from qpwm.tasks.settings import TaskSettings

_PROTOTYPES = 32


class RowStepper:
    def __init__(self, env: Environment) -> None:
        self._env, first = env, env.kept(env.reset(0))
        self._like, self.n_hidden = first.state, len(numbers_of(first.state))
        self._width = self.n_hidden + len(first.observation) + 2

    def started(self, draws: np.ndarray) -> np.ndarray:
        return np.array([self.row(self._env.reset(draw)) for draw in draws.tolist()])

    def probed(self, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        rows = rows.copy()
        for i in np.flatnonzero(probes):
            state = self._env.probes[probes[i]](self._state(rows[i].tolist()))
            rows[i, : self.n_hidden] = numbers_of(state, self._like)
        return rows

    def stepped(
        self, rows: np.ndarray, actions: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        following, rewards = np.empty_like(rows), np.empty(len(rows))
        calls = rows[:, : self.n_hidden].tolist(), actions.tolist(), draws.tolist()
        for i, (numbers, action, draw) in enumerate(zip(*calls, strict=True)):
            step = self._env.step(partial(self._state, numbers), action, draw)
            following[i], rewards[i] = self.row(step), step.reward
        return following, rewards

    def _state(self, numbers: list[float]) -> Any:
        return rebuilt(self._like, iter(numbers))

    def row(self, step: Step) -> list[float]:
        row = [
            *numbers_of(step.state, self._like, step.ended),
            *step.observation.tolist(),
            step.ended,
            step.success,
        ]
        if len(row) != self._width:
            raise QpwmError(
                f"{self._env.source} is not finite, so its states must all have one form, but it "
                f"gave both {self._like!r:.200} and {step.state!r:.200}."
            )
        return row


@cache
def stepper(source: str, arguments: str) -> RowStepper:
    return RowStepper(Environment(source, json.loads(arguments)))


def black_box_simulator(checked: Checked, task: TaskSettings) -> BlackBox:
    env = checked.env
    steps, own = [step for episode in checked.played for step in episode], RowStepper(env)
    rows = np.array([own.row(step)[:-2] for step in steps])
    if any(step.observation.dtype != np.float32 for step in steps):
        raise QpwmError(
            f"{env.source} shows whole numbers too large for single precision, in which ordinary "
            "tests of a task that is not finite work. Remove `tests: ordinary`."
        )
    mean, spread = rows.mean(0), np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)
    chosen = np.random.default_rng(0).permutation(len(rows))[:_PROTOTYPES]
    return BlackBox(
        source=task.source,
        arguments=json.dumps(task.arguments),
        horizon=checked.horizon,
        action_names=env.actions.names,
        has_success=env.has_success,
        reward_unit=max(abs(step.reward) for step in steps) or 1.0,
        bandwidth=task.bandwidth,
        mean=mean,
        spread=spread,
        prototypes=((rows - mean) / spread)[chosen, : own.n_hidden],
    )
