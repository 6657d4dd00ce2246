"""Matched evaluation episodes: for one seed and split, every policy meets the same starts."""

import numpy as np

from qpwm.planning.agent import Agents
from qpwm.planning.planner import Planner
from qpwm.simulation.episodes import Policy, play
from qpwm.simulation.simulator import Simulator, look
from qpwm.simulation.streams import stream
from qpwm.simulation.task import World, Worlds

VALIDATION = "validation"  # the `id` split on episodes of its own: all that tuning may look at


def world_of(worlds: Worlds, split: str) -> World:
    return worlds.splits["id" if split == VALIDATION else split]


def evaluate_policy(
    world: World, policy: Policy, seed: int, split: str, count: int
) -> dict[str, np.ndarray]:
    """Columns with one entry per episode. A task that defines no success has no such column."""
    episodes = play(world.simulator, policy, count, stream(seed, "evaluation", split))
    first, last = episodes.histories.offsets[:-1], episodes.histories.offsets[1:] - 1
    success = world.simulator.succeeded(episodes.states[last])
    return {
        "episode": np.arange(count),
        "cued": world.simulator.was_cued(episodes.states[first]),
        **({} if success is None else {"success": success}),
        "timeout": ~episodes.ended if success is None else ~episodes.ended & ~success,
        "total_reward": np.add.reduceat(episodes.rewards, first),
        "steps": last - first,
    }


def evaluate_model(
    world: World, planner: Planner, seed: int, split: str, count: int
) -> dict[str, np.ndarray]:
    policy = model_policy(world.simulator, planner, count, stream(seed, "planner", split))
    return evaluate_policy(world, policy, seed, split, count)


def model_policy(simulator: Simulator, planner: Planner, count: int, key: int) -> Policy:
    """For one call of `play` with this many episodes."""
    agents = Agents(planner, count, key)

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return agents.act(episodes, look(simulator.observations, frames))

    return policy
