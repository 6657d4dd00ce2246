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
        """Flags [T] for the tests whose probe sets the parameter."""
        return ~np.isnan(self.parameters)

    @property
    def probe_numbers(self) -> np.ndarray:
        """A number [T] for each test's probe, equal for tests that have the same one."""
        return np.unique(self.parameters, return_inverse=True)[1]


class Dynamics(Protocol):
    """The equations of a task with two actions. Visible states are [..., X]."""

    noise: np.ndarray  # [X] the standard deviation added at every step

    def start(self, uniforms: np.ndarray) -> np.ndarray:
        """Turn uniform numbers [n, X] into start states."""

    def mean_step(self, x: np.ndarray, parameter: np.ndarray, action: np.ndarray) -> np.ndarray:
        """Give the state that follows an action, before noise. The arguments are broadcast."""

    def failed(self, x: np.ndarray) -> np.ndarray:
        """Flag the states that end an episode as a failure."""

    def shown(self, x: np.ndarray) -> np.ndarray:
        """Give the observation of each state."""

    def recovered(self, seen: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        """Work out each state from its observation and the state before it, if there is one."""

    def reward(self, x: np.ndarray) -> np.ndarray:
        """Give the reward for arriving in each state."""

    def roll_out(
        self, x: np.ndarray, parameters: np.ndarray, tests: ReturnTests, noise: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """Play every test from one state, and give the outcomes [T, R] and the steps taken.

        Each rollout has its entry of `parameters` [T, R], and of `noise` [T, L, X, R].
        """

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
        """Play one episode from each state and first action, and give its discounted return.

        The true parameter is `support[true]`. After the first action the policy is epsilon-greedy
        in its running belief's mean of `weights` [A, V, features] times the state's quadratic
        features.
        """


@dataclass(frozen=True)
class Continuous:
    """The `Simulator` of a continuous task, which steps its `Dynamics` and adds their noise.

    A state is a row (visible state, parameter). Success is lasting to the horizon.
    """

    domain: str  # the module that defines DYNAMICS
    parameters: np.ndarray  # [V], equally likely
    horizon: int

    action_bounds: ClassVar[np.ndarray] = NO_BOUNDS

    @property
    def dynamics(self) -> Dynamics:
        """The task's equations, from the module in `qpwm.envs` that `domain` names."""
        return import_module(f"qpwm.envs.{self.domain}").DYNAMICS

    @property
    def reward_unit(self) -> float:
        """The unit in which models learn rewards. These rewards need no scaling."""
        return 1.0

    @property
    def n_actions(self) -> int:
        return 2

    @property
    def observations(self) -> np.ndarray:
        """An empty bank, which gives only the shape of an observation, as they are continuous."""
        return self.dynamics.shown(np.zeros((0, len(self.dynamics.noise)), np.float32))

    def reset(self, key: int, episodes: np.ndarray) -> np.ndarray:
        """Draw each episode's start state and hidden parameter."""
        draws = uniform(
            stream(key, "start"), episodes[:, None], range(len(self.dynamics.noise) + 1)
        )
        parameter = self.parameters[(draws[:, -1] * len(self.parameters)).astype(int)]
        return np.column_stack([self.dynamics.start(draws[:, :-1]), parameter])

    def observe(self, states: np.ndarray, key: int, episodes: np.ndarray, time: int) -> np.ndarray:
        """Give what each state shows, which never includes the parameter."""
        return self.dynamics.shown(states[:, :-1]).astype(np.float32)

    def visible(self, histories: PackedHistories) -> np.ndarray:
        """Recover the visible state [steps, X] at every step of these histories."""
        seen, firsts, lengths = histories.observations, histories.offsets[:-1], histories.lengths
        x = np.empty((len(seen), len(self.dynamics.noise)), seen.dtype)
        for time in range(lengths.max(initial=0)):
            steps = firsts[lengths > time] + time
            x[steps] = self.dynamics.recovered(seen[steps], x[steps - 1] if time else None)
        return x

    def step(
        self, states: np.ndarray, actions: np.ndarray, key: int, episodes: np.ndarray, time: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take one noisy step from each state, and give the next states and the rewards."""
        dynamics = self.dynamics
        noise = dynamics.noise * normal(key, episodes[:, None], time, range(len(dynamics.noise)))
        x = dynamics.mean_step(states[:, :-1], states[:, -1], actions) + noise
        return np.column_stack([x, states[:, -1]]), dynamics.reward(x)

    def legal(self, states: np.ndarray) -> None:
        """Give None for the mask of legal actions, since both are always allowed."""
        return None

    def ended(self, states: np.ndarray) -> np.ndarray:
        """Flag the states that have failed, which ends an episode."""
        return self.dynamics.failed(states[:, :-1])

    def succeeded(self, last_states: np.ndarray) -> np.ndarray:
        """Flag the episodes that lasted to the horizon, from their last states."""
        return ~self.ended(last_states)

    def was_cued(self, first_states: np.ndarray) -> np.ndarray:
        """Count every episode as cued, since there is no cue to miss."""
        return np.ones(len(first_states), bool)

    def hidden_values(self, states: np.ndarray) -> np.ndarray:
        """Give each state's hidden parameter, as [n, 1]."""
        return states[:, -1:]

    def expert_policy(
        self, experts: np.ndarray, which: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Give the action chances [n, 2] of expert `which[i]` in `states[i]`.

        An expert is a row (gains, offset), and takes action 1 where gains . x + offset is positive.
        """
        push = (experts[which, :-1] * states[:, :-1]).sum(1) + experts[which, -1] > 0
        return np.eye(2)[push.astype(int)]
