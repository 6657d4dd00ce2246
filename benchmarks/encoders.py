"""Encoders whose quality is known, for each benchmark that the manual lists.

Each takes histories and gives a latent for every one. None has a part in making the tests.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import gymnasium
import numpy as np

import qpwm
from qpwm.collecting.histories import Histories

Encoder = Callable[[Histories], np.ndarray]


def _padded(histories: Histories) -> tuple[np.ndarray, np.ndarray]:
    observations, _, lengths = histories.padded(range(len(histories)))
    return observations, lengths


def clock(histories: Histories) -> np.ndarray:
    return _padded(histories)[1][:, None]


def one_hot_clock(histories: Histories) -> np.ndarray:
    lengths = _padded(histories)[1]
    return np.eye(lengths.max() + 1)[lengths]


def window(histories: Histories, size: int = 1) -> np.ndarray:
    """Give the last observations, with zeros before the first."""
    observations, lengths = _padded(histories)
    steps = lengths[:, None] - 1 - np.arange(size)
    recent = observations[np.c_[: len(lengths)], steps] * (steps >= 0)[..., None]
    return recent.reshape(len(lengths), -1)


def _standardised(latents: np.ndarray) -> np.ndarray:
    return latents / np.where(np.ptp(latents, axis=0) > 0, latents.std(0), 1)


def state(histories: Histories) -> np.ndarray:
    return _standardised(window(histories))


def position_and_velocity(histories: Histories) -> np.ndarray:
    now, before = np.split(window(histories, 2), 2, axis=1)
    return _standardised(np.hstack([now, (now - before) * (clock(histories) > 1)]))


def first_observation(histories: Histories) -> np.ndarray:
    return _padded(histories)[0][:, 0]


def counts(histories: Histories) -> np.ndarray:
    """Give CountRecall's two counts, one-hot: that of the colour asked for, and the other."""
    observations, _ = _padded(histories)
    dealt, asked = observations[..., :2].sum(1).astype(int), window(histories)[:, 2:].argmax(1)
    both = np.take_along_axis(dealt, np.c_[asked, 1 - asked], 1)
    return np.eye(27)[both].reshape(len(both), -1)


def cards_to_name(histories: Histories) -> np.ndarray:
    """Give Autoencode's 52 answers to come, one-hot: 0 for those not yet dealt, or given."""
    observations, lengths = _padded(histories)
    answers = np.zeros((len(lengths), 52, 4))
    for row, length in enumerate(lengths):
        seen = observations[row, : min(length, 52), 2:][::-1][max(0, length - 52) :]
        first = max(0, 52 - length)
        answers[row, first : first + len(seen)] = seen
    return answers.reshape(len(lengths), -1)


@cache
def _mazes(view: int) -> tuple[Any, list[int], Callable[..., Any]]:
    """Give MiniGrid-Memory, a seed for each of its starts, and its steps as a cached function."""
    env = gymnasium.make("minigrid:MiniGrid-MemoryS7-v0", agent_view_size=view).unwrapped
    starts = {}
    for seed in range(300):
        env.reset(seed=seed)
        starts[env.grid.encode().tobytes(), tuple(env.agent_pos)] = seed

    @cache
    def step(seed: int, pose: Any, action: int) -> tuple[tuple[int, ...], bytes]:
        """Give the pose and the view after an action, or for no pose those after the reset."""
        shown = env.reset(seed=seed)[0]
        if pose:
            env.agent_pos, env.agent_dir = pose[:2], pose[2]
            shown = env.step(action)[0]
        return (*map(int, env.agent_pos), int(env.agent_dir)), shown["image"].tobytes()

    return env, list(starts.values()), step


def _maze_factors(histories: Histories) -> list[np.ndarray]:
    """For each history, list the goal's row, pose and cue of every start that could give it."""
    observations, actions, lengths = histories.padded(range(len(histories)), flat=False)
    views = observations["image"] if isinstance(observations, dict) else observations
    env, seeds, step = _mazes(views.shape[2])
    hidden = {}
    for seed in seeds:
        env.reset(seed=seed)
        hidden[seed] = env.success_pos[1], env.grid.get(1, 2).type == "key"
    factors = []
    for seen, taken, length in zip(views, actions.tolist(), lengths, strict=True):
        poses = dict.fromkeys(seeds)
        for view, action in zip(seen[:length], taken, strict=False):
            stepped = {seed: step(seed, pose, action) for seed, pose in poses.items()}
            poses = {s: pose for s, (pose, shown) in stepped.items() if shown == view.tobytes()}
        factors.append(np.array([[hidden[s][0], *pose, hidden[s][1]] for s, pose in poses.items()]))
    return factors


def maze_belief(histories: Histories) -> np.ndarray:
    """Give MiniGrid-Memory's belief about the goal's side, the agent's cell and its direction."""
    states = (np.ravel_multi_index(one[:, :4].T, (7,) * 4) for one in _maze_factors(histories))
    chances = np.array([np.bincount(one, minlength=7**4) / len(one) for one in states])
    return chances[:, chances.any(0)]


def maze_marginals(histories: Histories) -> np.ndarray:
    """Give that belief's marginals side by side, which are as good for play."""
    return np.array([np.eye(7)[one[:, :4]].mean(0).ravel() for one in _maze_factors(histories)])


def maze_cue(histories: Histories) -> np.ndarray:
    """Give the chance that MiniGrid-Memory's cue is the key. The goal is that XOR the view."""
    return np.array([one[:, 4:].mean(0) for one in _maze_factors(histories)])


# For each task: a statistic that is enough for the best play, and whether that needs memory.
SUFFICIENT: dict[str, tuple[Encoder, bool]] = {
    **dict.fromkeys(
        ("FrozenLake-v1", "CliffWalking-v1", "Taxi-v4", "Blackjack-v1"), (window, False)
    ),
    **dict.fromkeys(
        ("CartPole-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"),
        (state, False),
    ),
    "MiniGrid-MemoryS7-v0": (maze_belief, True),
    "popgym-RepeatFirstEasy-v0": (first_observation, True),
    "popgym-RepeatPreviousEasy-v0": (partial(window, size=4), True),
    "popgym-CountRecallEasy-v0": (counts, True),
    "popgym-AutoencodeEasy-v0": (cards_to_name, True),
    "popgym-PositionOnlyCartPoleEasy-v0": (position_and_velocity, True),
    "popgym-PositionOnlyPendulumEasy-v0": (position_and_velocity, True),
}


def alignments(task: str, histories: Histories) -> dict[str, float]:
    """Score the task's sufficient statistic, and its rivals, each in the better of two codings."""
    encoders = {
        "sufficient": [SUFFICIENT[task][0]],
        "clock": [clock, one_hot_clock],
        "last observation": [window, state],
    }
    return {
        name: max(qpwm.score(encode(histories), histories).alignment for encode in codings)
        for name, codings in encoders.items()
    }
