"""A continuous task: a noisy state that a history gives exactly, and one hidden parameter."""

from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar, Protocol

import numpy as np

from qpwm.streams import normal, stream, uniform
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.simulator import NO_BOUNDS


@dataclass(frozen=True)
class ReturnTests:
    """Tests whose outcome is a continuation's mean reward, with 0 for each step after a failure."""

    parameters: np.ndarray  # [T] what the probe sets the parameter to; NaN leaves it alone
    actions: np.ndarray  # [T, L]; REACTIVE takes action 1 where gains . state is positive
    gains: np.ndarray  # [T, X]
    lengths: np.ndarray  # [T]
    weights: np.ndarray  # [T], summing to 1
    outcome_values: ClassVar[None] = None  # as for all scalar outcomes

    @property
    def probed(self) -> np.ndarray:
        return ~np.isnan(self.parameters)

    @property
    def probe_numbers(self) -> np.ndarray:
        return np.unique(self.parameters, return_inverse=True)[1]


class Dynamics(Protocol):
    """The equations of a task with two actions. Visible states are [..., X]."""

    noise: np.ndarray  # [X] the standard deviation added at every step

    def start(self, uniforms: np.ndarray) -> np.ndarray: ...
    def mean_step(self, x: np.ndarray, parameter: np.ndarray, action: np.ndarray) -> np.ndarray: ...
    def failed(self, x: np.ndarray) -> np.ndarray: ...
    def shown(self, x: np.ndarray) -> np.ndarray: ...
    def recovered(self, seen: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        """x, from its observation and from the x before it, if there is one."""

    def reward(self, x: np.ndarray) -> np.ndarray:
        """For arriving in x."""

    def roll_out(
        self, x: np.ndarray, parameters: np.ndarray, tests: ReturnTests, noise: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """From one x, with parameters [T, R] and noise [T, L, X, R]: outcomes [T, R], and steps."""

    def greedy_returns(
        self,
        x: np.ndarray,
        beliefs: np.ndarray,
        true: np.ndarray,
        first_actions: np.ndarray,
        support: np.ndarray,
        weights: np.ndarray,
        epsilon: float,
        discount: float,
        horizon: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """One discounted return per row, under parameter `support[true]`.

        After the first action the policy is epsilon-greedy in its own running belief's mean of
        `weights` [A, V, features] times the state's quadratic features.
        """


@dataclass(frozen=True)
class Continuous:
    """A state is a row (visible state, parameter). Success is lasting to the horizon."""

    domain: str  # the module that defines DYNAMICS
    parameters: np.ndarray  # [V], equally likely
    horizon: int

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

    @property
    def dynamics(self) -> Dynamics:
        return import_module(f"qpwm.envs.{self.domain}").DYNAMICS

    @property
    def reward_unit(self) -> float:
        return 1.0

    @property
    def n_actions(self) -> int:
        return 2

    @property
    def observations(self) -> np.ndarray:
        return self.dynamics.shown(np.zeros((0, len(self.dynamics.noise)), np.float32))

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        draws = uniform(
            stream(key, "start"), episodes[:, None], range(len(self.dynamics.noise) + 1)
        )
        parameter = self.parameters[(draws[:, -1] * len(self.parameters)).astype(int)]
        return np.column_stack([self.dynamics.start(draws[:, :-1]), parameter])

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        return self.dynamics.shown(states[:, :-1]).astype(np.float32)

    def visible(self, histories: PackedHistories) -> np.ndarray:
        """At every step."""
        seen, firsts, lengths = histories.observations, histories.offsets[:-1], histories.lengths
        x = np.empty((len(seen), len(self.dynamics.noise)), seen.dtype)
        for time in range(lengths.max(initial=0)):
            steps = firsts[lengths > time] + time
            x[steps] = self.dynamics.recovered(seen[steps], x[steps - 1] if time else None)
        return x

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        dynamics = self.dynamics
        noise = dynamics.noise * normal(key, episodes[:, None], time, range(len(dynamics.noise)))
        x = dynamics.mean_step(states[:, :-1], states[:, -1], actions) + noise
        return np.column_stack([x, states[:, -1]]), dynamics.reward(x)

    def legal(self, states: np.ndarray) -> None:
        return None

    def ended(self, states: np.ndarray) -> np.ndarray:
        return self.dynamics.failed(states[:, :-1])

    def succeeded(self, last_states: np.ndarray) -> np.ndarray:
        return ~self.ended(last_states)

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        return np.ones(len(first_states), bool)

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        return states[:, -1:]

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """An expert is a row (gains, offset): action 1 where gains . x + offset is positive."""
        push = (experts[which, :-1] * states[:, :-1]).sum(1) + experts[which, -1] > 0
        return np.eye(2)[push.astype(int)]
