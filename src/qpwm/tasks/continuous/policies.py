"""A continuous task's reference policies."""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from qpwm.tasks.collection import play_behaviours
from qpwm.tasks.continuous.beliefs import normalised, step_log_likelihoods
from qpwm.tasks.continuous.simulator import Continuous
from qpwm.tasks.episodes import Policy, ragged
from qpwm.tasks.settings import ReplaySettings
from qpwm.tasks.task import Search

_VALUE_EPISODES = 1000
_VALUE_DEGREE = 4


class OnObservations:
    """Wraps a policy that reads the visible state, so that it can act on observations.

    It recovers each episode's visible state step by step, from what the episode has shown.
    """

    _visible: np.ndarray  # [E, X] each episode's, at the step before

    def __init__(self, system: Continuous, policy: Policy) -> None:
        self._dynamics, self._policy = system.dynamics, policy

    def __call__(
        self, time: int, episodes: np.ndarray, states: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        """Recover the running episodes' visible states, and let the wrapped policy act on them."""
        if time == 0:
            self._visible = self._dynamics.recovered(seen, None).copy()
        else:
            self._visible[episodes] = self._dynamics.recovered(seen, self._visible[episodes])
        return self._policy(time, episodes, states, self._visible[episodes])


def controller(system: Continuous, experts: np.ndarray) -> Policy:
    """Make the policy that follows the first expert, which needs only the visible state.

    Where it never fails, it is optimal.
    """

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Give the first expert's action in each visible state."""
        unknown_parameter = np.pad(seen, ((0, 0), (0, 1)))
        return system.expert_policy(experts, np.zeros_like(episodes), unknown_parameter).argmax(1)

    return policy


class SimulatorCem:
    """The policy that runs the models' planner on the true mean dynamics and the exact belief.

    After a plan's last step it adds the value of the behaviour policies that fill the replay, since
    that is the value which a model learns.
    """

    def __init__(
        self,
        system: Continuous,
        experts: np.ndarray,
        search: Search,
        replay: ReplaySettings,
        discount: float,
    ) -> None:
        self._system, self._search, self._discount = system, search, discount
        self._fit_value(experts, replay)

    def __call__(
        self, time: int, episodes: np.ndarray, _: np.ndarray, seen: np.ndarray
    ) -> np.ndarray:
        """Update each running episode's belief by its last step, and search for its action."""
        if time == 0:
            self._evidence = np.zeros((len(episodes), len(self._system.parameters)))
            self._seen, self._actions = seen.copy(), np.zeros_like(episodes)
        else:
            last = self._seen[episodes], self._actions[episodes]
            self._evidence[episodes] += step_log_likelihoods(self._system, *last, seen)
        beliefs = normalised(self._evidence[episodes])
        score = partial(self._score, seen, beliefs)
        actions = self._search(score, self._system.n_actions, episodes, time)
        self._seen[episodes], self._actions[episodes] = seen, actions
        return actions

    def _score(self, seen: np.ndarray, beliefs: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """Give the expected return [E, population] of each plan, under its episode's belief."""
        dynamics, parameters = self._system.dynamics, self._system.parameters.astype(np.float32)
        x, returns, running = seen[:, None, None], np.float32(0), np.True_  # to be [E, plans, V]
        for depth, actions in enumerate(plans.astype(np.float32).transpose(2, 0, 1)):
            x = dynamics.mean_step(x, parameters, actions[..., None])
            running = running & ~dynamics.failed(x)
            returns = returns + self._discount**depth * running * dynamics.reward(x)
        value = (self._monomials(x) @ self._coefficients).clip(0, 1 / (1 - self._discount))
        returns = returns + self._discount ** plans.shape[2] * running * value
        return (returns * beliefs[:, None]).sum(-1)

    def _fit_value(self, experts: np.ndarray, replay: ReplaySettings) -> None:
        """Fit a polynomial of the visible state to the behaviour policies' discounted returns.

        Only an episode's first half is used, where the horizon cuts little off a return.
        """
        # "yardstick" names a random stream, so another word would change the results.
        played = play_behaviours(self._system, experts, replay, _VALUE_EPISODES, 0, "yardstick")
        steps = episode, time = ragged(played.histories.lengths)
        returns = np.zeros((_VALUE_EPISODES, self._system.horizon + 2))
        returns[steps] = played.rewards
        for t in reversed(range(self._system.horizon)):
            returns[:, t] += self._discount * returns[:, t + 1]
        used = (time < self._system.horizon // 2) & ~played.terminal
        seen = self._system.visible(played.histories)[used]
        self._limits = np.quantile(np.abs(seen), 0.995, axis=0).astype(np.float32)
        fit = np.linalg.lstsq(self._monomials(seen).astype(float), returns[episode, time + 1][used])
        self._coefficients = fit[0].astype(np.float32)

    def _monomials(self, x: np.ndarray) -> np.ndarray:
        """Give the value fit's features: every product of up to _VALUE_DEGREE of x's entries."""
        # A polynomial is not to be trusted outside its data.
        scaled = np.moveaxis((x / self._limits).clip(-1, 1), -1, 0).copy()
        terms: dict[tuple[int, ...], np.ndarray] = {(): np.ones_like(scaled[0])}
        for degree in range(1, _VALUE_DEGREE + 1):
            for factors in combinations_with_replacement(range(len(scaled)), degree):
                terms[factors] = terms[factors[:-1]] * scaled[factors[-1]]
        return np.moveaxis(np.stack(list(terms.values())), 0, -1)
