"""Matched evaluation episodes: for one seed and name, every policy meets the same starts."""

import numpy as np

from qpwm.streams import stream
from qpwm.study.agent.planning.agent import Agents
from qpwm.study.agent.planning.cem import searcher
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.settings import PlannerSettings
from qpwm.tasks.episodes import Policy, play
from qpwm.tasks.settings import ReplaySettings
from qpwm.tasks.simulator import Simulator, look
from qpwm.tasks.task import Split, Splits

VALIDATION = "validation"  # the `id` split on separate episodes: all that tuning may look at


def split_of(splits: Splits, name: str) -> Split:
    """Look up the split that has this name. Validation episodes are played in the `id` split."""
    return splits.splits["id" if name == VALIDATION else name]


def evaluate_policy(
    split: Split, policy: Policy, seed: int, name: str, count: int
) -> dict[str, np.ndarray]:
    """Play `count` episodes of a split with a policy, and return columns of their outcomes.

    Each column has one entry per episode. A task that defines no success has no such column.
    """
    episodes = play(split.simulator, policy, count, stream(seed, "evaluation", name))
    first, last = episodes.histories.offsets[:-1], episodes.histories.offsets[1:] - 1
    success = split.simulator.succeeded(episodes.states[last])
    return {
        "episode": np.arange(count),
        "cued": split.simulator.was_cued(episodes.states[first]),
        **({} if success is None else {"success": success}),
        "timeout": ~episodes.ended if success is None else ~episodes.ended & ~success,
        "total_reward": np.add.reduceat(episodes.rewards, first),
        "steps": last - first,
    }


def evaluate_references(
    split: Split,
    cem: PlannerSettings,
    replay: ReplaySettings,
    discount: float,
    seed: int,
    name: str,
    count: int,
) -> dict[str, dict[str, np.ndarray]]:
    """Evaluate each of a split's reference policies, and return their columns by policy."""
    key = stream(seed, "planner", name)
    policies = split.reference_policies(searcher(cem, key), replay, discount, key)
    return {
        label: evaluate_policy(split, policy, seed, name, count)
        for label, policy in policies.items()
    }


def evaluate_model(
    split: Split, planner: Planner, seed: int, name: str, count: int
) -> dict[str, np.ndarray]:
    """Evaluate an agent that plans with a learned model, and return a column per outcome."""
    policy = model_policy(split.simulator, planner, count, stream(seed, "planner", name))
    return evaluate_policy(split, policy, seed, name, count)


def model_policy(simulator: Simulator, planner: Planner, count: int, key: int) -> Policy:
    """Make a policy that plans with a learned model, for one call of `play` on `count` episodes."""
    agents = Agents(planner, count, key)

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Choose the running episodes' actions from their observations, never their states."""
        return agents.act(episodes, look(simulator.observations, frames))

    return policy
