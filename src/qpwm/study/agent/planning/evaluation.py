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

VALIDATION = "validation"  # the `id` split on episodes of its own: all that tuning may look at


def split_of(splits: Splits, name: str) -> Split:
    return splits.splits["id" if name == VALIDATION else name]


def evaluate_policy(
    split: Split, policy: Policy, seed: int, name: str, count: int
) -> dict[str, np.ndarray]:
    """Columns with one entry per episode. A task that defines no success has no such column."""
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
    """By reference policy."""
    key = stream(seed, "planner", name)
    policies = split.reference_policies(searcher(cem, key), replay, discount, key)
    return {one: evaluate_policy(split, policies[one], seed, name, count) for one in policies}


def evaluate_model(
    split: Split, planner: Planner, seed: int, name: str, count: int
) -> dict[str, np.ndarray]:
    policy = model_policy(split.simulator, planner, count, stream(seed, "planner", name))
    return evaluate_policy(split, policy, seed, name, count)


def model_policy(simulator: Simulator, planner: Planner, count: int, key: int) -> Policy:
    """For one call of `play` with this many episodes."""
    agents = Agents(planner, count, key)

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return agents.act(episodes, look(simulator.observations, frames))

    return policy
