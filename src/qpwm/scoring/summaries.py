"""Plain summaries of a whole history, from which the read-out tries to earn what memory can."""

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.scoring.readout import principal_axes

_AXES = 16  # to which an observation is reduced
_MOST_FRAMES = 2000  # distinct observations, for the set of those met to be a summary
_STANDS_OUT = 5
_FITTED = 1000  # frames on which the reduction is fitted


def summaries(histories: Histories, rows: np.ndarray, returns: np.ndarray) -> dict[str, np.ndarray]:
    """Give features [rows, Z] of these histories by name. `returns` [rows, A] choose one lag."""
    frames, seen, actions = histories.steps(rows)
    shown, lengths = np.pad(reduced_frames(frames), ((0, 1), (0, 0))), (seen >= 0).sum(1)

    def ago(steps: int) -> np.ndarray:
        """Give the observations of so many steps before the last, or zeros."""
        at = lengths - 1 - steps
        return shown[np.where(at >= 0, seen[np.arange(len(rows)), at.clip(0)], -1)]

    def telling(steps: int) -> float:
        past = ago(steps)
        past = (past - past.mean(0)) / past.std(0).clip(1e-9)
        return float(np.square(past.T @ returns).sum())

    change = (ago(0) - ago(1)) * (lengths > 1)[:, None]
    found = {
        "the first observation": shown[seen[:, 0]],
        "the last change": change / change.std(0).clip(1e-9),
        "the sum of the observations": np.array([shown[row].sum(0) for row in seen]),
    }
    told = np.array([telling(steps) for steps in range(1, max(2, lengths.max()))])
    if told.max() > _STANDS_OUT * np.median(told):  # or the best of many lags is mere chance
        found[f"the observation {told.argmax() + 1} steps ago"] = ago(int(told.argmax()) + 1)
    if len(frames) <= _MOST_FRAMES:
        met = np.zeros((len(rows), len(frames) + 1))  # the last column takes the padding
        met[np.c_[: len(rows)], seen] = 1
        found["which observations were met"] = principal_axes(
            met[:, :-1] - met[:, :-1].mean(0), _AXES
        )
    if histories.action_vectors is None and (rewards := histories.known_rewards(rows)) is not None:
        taken = [actions == action for action in range(histories.n_actions)]
        means = [(rewards * was).sum(1) / (was.sum(1) + 1) for was in taken]
        found["each action's mean reward"] = np.transpose(means)
        found["the actions taken"] = np.transpose([was.any(1) for was in taken]).astype(float)
    return found


def reduced_frames(frames: np.ndarray) -> np.ndarray:
    """Give frames as they are if they are small, and otherwise on their first principal axes."""
    flat = frames.reshape(len(frames), -1)
    if flat.shape[1] <= 4 * _AXES:
        return flat.astype(float)
    sample = flat[:: max(1, len(flat) // _FITTED)].astype(np.float32)
    sample -= sample.mean(0)
    directions = sample.T @ principal_axes(sample, _AXES)
    directions /= np.linalg.norm(directions, axis=0)
    return np.concatenate(
        [part @ directions for part in np.array_split(flat, len(flat) // 1000 + 1)]
    )
