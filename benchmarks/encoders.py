"""Encoders whose quality is known, for each benchmark that the manual lists.

Each takes histories and gives a latent for every one. None has a part in making the tests.
"""

from collections.abc import Callable
from functools import partial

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


def maze_belief(histories: Histories) -> np.ndarray:
    """Give MiniGrid-Memory's belief about the goal's side, the agent's cell and its direction."""
    env = gymnasium.make("minigrid:MiniGrid-MemoryS7-v0").unwrapped
    starts = {}
    for seed in range(300):
        env.reset(seed=seed)
        starts[env.grid.encode().tobytes(), tuple(env.agent_pos)] = seed
    beliefs = []
    for row in range(len(histories)):
        (seen, taken), fitting = histories.episode(row), []
        for seed in starts.values():
            shown = [env.reset(seed=seed)[0]]
            for action, expected in zip([*taken, None], seen, strict=True):
                if not np.array_equal(shown[-1]["image"], expected["image"]):
                    break
                if action is not None:
                    shown.append(env.step(action)[0])
            else:
                factors = env.success_pos[1], *env.agent_pos, env.agent_dir
                fitting.append(np.eye(7)[list(factors)].ravel())
        beliefs.append(np.mean(fitting, 0))
    return np.array(beliefs)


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
