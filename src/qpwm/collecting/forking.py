"""Collect histories from the real environment, with forks from their true states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from qpwm.collecting.arrays import own_arrays
from qpwm.collecting.forks.actors import Policy
from qpwm.collecting.forks.checked_copy import CheckedCopy
from qpwm.collecting.forks.crew import Crew
from qpwm.collecting.forks.player import Episode, Player
from qpwm.collecting.forks.rows import (
    DECISIVE,
    Row,
    chosen_rows,
    cut_arrays,
    decision_arrays,
    step_arrays,
)
from qpwm.collecting.forks.survey import Survey, is_image
from qpwm.collecting.forks.trials import Log, Trial
from qpwm.collecting.logs import Logged, naming_log
from qpwm.collecting.progress import Bar
from qpwm.collecting.requested import RequestedTask
from qpwm.errors import QpwmError
from qpwm.streams import stream

LONGEST = 1000  # steps for which an episode with no end of its own is followed
_COUNTS = 100, 2000  # the fewest and the most histories, unless the user gives a count
_STEPS = 300_000  # the usual budget
_IMAGE_STEPS = 100_000


class Forked(NamedTuple):
    """Histories and their forks, as the arrays of an export."""

    steps: dict[str, np.ndarray]  # what was seen, done and earned
    decisions: dict[str, np.ndarray]


def forked_play(
    crew: Crew,
    policy: object,
    count: int | None,
    budget: int | None,
    horizon: int | None,
    key: int,
    bar: Bar,
) -> Forked:
    """Play and fork episodes. With no `count`, there are as many histories as the budget gives."""
    most, copy = count or _COUNTS[1], not isinstance(crew.player.env, CheckedCopy)
    usual = _IMAGE_STEPS if is_image(crew.player) else _STEPS
    usual = usual * max(most, min(4 * most, _COUNTS[1])) // _COUNTS[1]
    survey = Survey(crew, bar, round(DECISIVE * most), budget or usual, budget or 2 * usual, copy)
    trials = survey.run(key, horizon or LONGEST, None if policy is None else Policy(policy))
    found = sum(trial.mattering for trial in trials)
    count = count or int(np.clip(round(found / DECISIVE), *_COUNTS))
    rows = chosen_rows(trials, count, np.random.default_rng(stream(key, "rows")))
    steps, decisions = _arrays(crew.player, trials, rows, survey.steps)
    return Forked(steps, decisions | cut_arrays(crew.player, trials, rows))


def forked_logs(
    requested: RequestedTask,
    logs: list[Logged],
    sources: np.ndarray,
    lengths: np.ndarray,
    key: int,
    bar: Bar,
) -> Forked:
    """Replay the beginnings of logs from their seeds, check them, and fork where each stops."""
    beginnings = [
        Log(logs[source].seed or 0, list(logs[source].actions[1:length]))
        for source, length in zip(sources, lengths, strict=True)
    ]
    trials = (survey := Survey(requested.crew, bar)).run(key, LONGEST, logs=beginnings)
    rows = [Row(at, trial.decisions[0].time, trial.decisions[0]) for at, trial in enumerate(trials)]
    forked = _arrays(requested.crew.player, trials, rows, survey.steps)
    for at, (source, length) in enumerate(zip(sources, forked.steps["lengths"], strict=True)):
        replayed = forked.steps["frames"][forked.steps["seen"][at, :length]]
        alike = np.isclose(replayed, logs[source].frames[:length], rtol=1e-5).all(1)
        if (paid := logs[source].rewards) is not None:
            alike &= np.isclose(forked.steps["rewards"][at, :length], paid[:length], rtol=1e-5)
        if not alike.all() or length < lengths[at] - 1:
            with naming_log(source):
                raise QpwmError(
                    f"reset(seed={logs[source].seed}) and its actions do not give its observation "
                    f"{np.r_[alike, False].argmin()}, or the reward before it. Check that the log "
                    "is of this environment with these wrappers, and that this seed began it."
                )
    return Forked(forked.steps, forked.decisions | {"episodes": sources})


def own_form_arrays(player: Player, frames: np.ndarray) -> dict[str, np.ndarray]:
    """Give the arrays from which an export rebuilds observations in the environment's own form."""
    space, choices = player.observations.space, player.actions.choices
    if isinstance(space, Box) and space.dtype == frames.dtype:
        described = {"own_form": np.array("null"), "own_shape": np.array(space.shape, int)}
        return described | {"own_actions": np.array(choices)}
    return own_arrays(list(map(player.observations.native, frames)), choices)


def _arrays(player: Player, trials: list[Trial], rows: list[Row], steps: int) -> Forked:
    for trial in trials:  # a worker may have met texts that this process has not
        player.observations.texts.update(trial.texts)
    return arrays_of(player, [trial.episode for trial in trials], rows, steps)


def arrays_of(player: Player, episodes: Sequence[Episode], rows: list[Row], steps: int) -> Forked:
    """Give the arrays of these histories, whose forks took so many steps."""
    arrays = step_arrays(player, episodes, rows)
    return Forked(arrays, decision_arrays(player, rows) | {"simulator_steps": np.array(steps)})
