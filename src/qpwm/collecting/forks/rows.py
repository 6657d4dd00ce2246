"""Turn a survey's trials into histories: one row for each decision, and some ordinary ones."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qpwm.collecting.forks.player import Episode, Player
from qpwm.collecting.forks.trials import Decision, Trial, candidates
from qpwm.collecting.targets import regrets
from qpwm.tasks.episodes import NO_ACTION
from qpwm.tasks.simulator import unscaled

DECISIVE = 0.75  # of the histories; the others show how a latent varies in ordinary play
_SETTLING = 50  # decisions


class Row(NamedTuple):
    """One history: the beginning of an episode, up to the observation of step `time`."""

    number: int  # of its episode
    time: int
    decision: Decision | None


def chosen_rows(trials: list[Trial], count: int, rng: np.random.Generator) -> list[Row]:
    """Choose `count` histories, in a random order. Those without a decision are cut anywhere."""
    decisive = [
        Row(number, decision.time, decision)
        for number, trial in enumerate(trials)
        for decision in trial.decisions
        if trial.mattering == len(trial.decisions) or decision.matters
    ]
    rows = [decisive[i] for i in rng.permutation(len(decisive))]
    rows = _unsettled_first(rows, trials)[: round(DECISIVE * count)]
    for number in np.resize(rng.permutation(len(trials)), count - len(rows)).tolist():
        rows.append(Row(number, int(rng.integers(len(trials[number].episode))), None))
    return [rows[i] for i in rng.permutation(count)]


def _unsettled_first(rows: list[Row], trials: list[Trial]) -> list[Row]:
    """Put last the decisions that need no memory: one action was best in many that look alike."""
    situations = [(row.time, trials[row.number].episode.frames[row.time]) for row in rows]
    alike: dict[tuple[int, bytes], list[np.ndarray]] = defaultdict(list)
    for situation, row in zip(situations, rows, strict=True):
        alike[situation] += [row.decision.returns] if row.decision else []
    settled = set()
    for situation, found in alike.items():
        if len(found) >= _SETTLING:
            returns = np.concatenate(found)
            if (returns == np.fmax.reduce(returns, 1, keepdims=True)).all(0).any():
                settled.add(situation)
    order = np.argsort([situation in settled for situation in situations], kind="stable")
    return [rows[i] for i in order]


def step_arrays(
    player: Player, episodes: Sequence[Episode], rows: list[Row]
) -> dict[str, np.ndarray]:
    """Give the arrays of an export that hold what was seen, done and earned."""
    lengths = np.array([row.time + 1 for row in rows])
    seen, actions = np.full((2, len(rows), lengths.max()), NO_ACTION, np.int32)
    rewards = np.zeros(seen.shape, np.float32)
    numbers: dict[bytes, int] = {}
    vectors: list[np.ndarray] = []
    for at, (number, time, _) in enumerate(rows):
        episode = episodes[number]
        seen[at, : time + 1] = [
            numbers.setdefault(f, len(numbers)) for f in episode.frames[: time + 1]
        ]
        rewards[at, 1 : time + 1] = episode.rewards[:time]
        if player.actions.choices:
            actions[at, 1 : time + 1] = episode.actions[:time]
        else:
            actions[at, 1 : time + 1] = range(len(vectors), len(vectors) + time)
            vectors += episode.actions[:time]
    arrays = {
        "frames": stacked_frames(list(numbers), player.observations.size),
        "seen": seen,
        "actions": actions,
        "rewards": rewards,
        "lengths": lengths,
        "n_actions": np.array(len(player.actions)),
    }
    if not player.actions.choices:
        scaled = np.array([*vectors, np.zeros(len(player.actions))])
        arrays["action_vectors"] = unscaled(scaled, player.actions.bounds).astype(np.float32)
    return arrays


def decision_arrays(player: Player, rows: list[Row]) -> dict[str, np.ndarray]:
    """Give the arrays of an export that hold the forks' returns."""
    decisions = {at: row.decision for at, row in enumerate(rows) if row.decision}
    tails = max((len(decision.returns) for decision in decisions.values()), default=1)
    returns = np.full((len(rows), tails, len(candidates(player))), np.nan)
    twinned = np.zeros(len(rows), bool)
    for at, decision in decisions.items():
        returns[at], twinned[at] = decision.returns, decision.twinned
    return {
        "returns": returns,
        "twinned": twinned,
        "episodes": np.array([row.number for row in rows]),
    }


def cut_arrays(player: Player, trials: list[Trial], rows: list[Row]) -> dict[str, np.ndarray]:
    """Give the arrays of an export that hold every fork within its histories, to train on."""
    reached = dict(sorted((row.number, row.time) for row in rows))
    cuts = [
        (number, decision)
        for number, last in reached.items()
        for decision in trials[number].decisions
        if decision.time <= last
    ]
    returns = [decision.returns for _, decision in cuts]
    return {
        "cut_episodes": np.array([number for number, _ in cuts], int),
        "cut_steps": np.array([decision.time for _, decision in cuts], int),
        "cut_regrets": regrets(np.array(returns or np.empty((0, 1, len(candidates(player)))))),
    }


def stacked_frames(frames: list[bytes], size: int) -> np.ndarray:
    """Stack flat observations of `size` entries each, in the type that their bytes came from."""
    types = {size: np.uint8, 4 * size: np.float32, 8 * size: np.float64}
    return np.stack([np.frombuffer(frame, types[len(frame)]) for frame in frames])
