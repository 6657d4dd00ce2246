"""Check whether a task's test distances can be trusted. What is known to be wrong is refused."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil
from typing import Any, cast

import numpy as np
from scipy.spatial.distance import pdist, squareform

from qpwm.errors import Inapplicable, QpwmError
from qpwm.metrics.correlation import pearson
from qpwm.streams import stream
from qpwm.tasks.calibration import all_pairs
from qpwm.tasks.collection import random_histories
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.finite.simulator import CustomTabular, as_matrix
from qpwm.tasks.finite.tests import PlannedWalks
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Task
from qpwm.tasks.values import Valued

REPEATED = 100  # histories whose test distances are estimated a second time
_RELIABLE, _PROMISING = 0.9, 0.5  # correlations: enough, and one that more rollouts may mend
_RAISES = 2  # times that the rollouts may be multiplied by four
_OUTLIERS = 0.01  # of noisy first observations, which lie far from every other reset's
_MOST_BLIND = 0.1  # of the pairs that need memory
_ROOM_FOR_ONE = 20  # histories, among which one outlier may turn up by chance


def check_beliefs(task: Task, histories: PackedHistories, posteriors: Categoricals) -> None:
    """Refuse a custom task's beliefs if its filter has lost a history, or is too sure of one."""
    lost, _, too_sure = task.check_filter(histories, posteriors)
    if lost:
        raise QpwmError(
            f"The particle filter lost {lost:,} of {len(histories):,} histories: no simulated "
            "episode came near what they saw, so their beliefs would be wrong. If the state holds "
            "the future, such as a shuffled deck or hidden ships, give the environment "
            "redraw_unseen(). Otherwise use more particles, or a wider bandwidth."
        )
    allowed = ceil(_OUTLIERS * len(histories)) if len(histories) >= _ROOM_FOR_ONE else 0
    if too_sure > allowed:
        raise QpwmError(
            f"The beliefs of {too_sure:,} of {len(histories):,} histories would be too sure of "
            "what reset() hid, so histories that should be alike would lie apart. Let reset() "
            "draw from self.np_random, at most 300 numbers: first what it shows, and then each "
            "hidden value by its own call. Where only abs(x) shows, draw a size and then a sign."
        )


def reliable_settings(
    task: Task, beliefs: tuple[Categoricals, Categoricals], settings: ResponseSettings, key: int
) -> tuple[ResponseSettings, float]:
    """Find enough rollouts for reliable test distances, and say how reliable they then are.

    `beliefs` are two independent estimates for the same histories. A custom task gets four times
    the rollouts, twice at most, while that looks promising. What stays unreliable is refused.
    """
    for _ in range(1 + _RAISES if task.custom else 1):
        first = task.profiles(beliefs[0], settings, key).vectors()
        second = task.profiles(beliefs[1], settings, stream(key, "again")).vectors()
        if (r := _correlation(first, second)) >= _RELIABLE:
            return settings, r
        if not r > _PROMISING:
            break
        settings = replace(settings, rollouts=4 * settings.rollouts)
    raise QpwmError(
        f"The test distances are unreliable: a second estimate has r = {r:.2f} with them, and "
        f"{_RELIABLE} is needed. Raise rollouts and particles. If r stays near 0, then no "
        "history says anything about what pays, and there is nothing to score."
    )


def check_chances(task: Task, redrawn: CustomTabular) -> None:
    """Refuse a finite task whose beliefs differ mostly by the errors of its estimated chances.

    `redrawn` is its tables with other such errors. Only the tests that see rewards are compared.
    """
    if not task.sees_rewards:
        return
    tests = cast(PlannedWalks, task.tests)
    histories = random_histories(task.simulator, REPEATED, stream(0, "chances"))[0]
    beliefs = [
        replace(task, simulator=tables).posteriors(histories)
        for tables in (task.simulator, redrawn)
    ]
    weights = tests.weights[len(tests.codes) :]
    first, second = (
        as_matrix(estimate, redrawn.n_states) @ tests.chances.T * weights for estimate in beliefs
    )
    if not (r := _correlation(first, second)) >= _RELIABLE:
        raise QpwmError(
            "The test distances would be unreliable: with the task's chances estimated again, they "
            f"have r = {r:.2f}. Either no history says anything about what pays, and there is "
            "nothing to score; or the task has too many outcomes to estimate, and needs writing "
            "as a .pomdp file."
        )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlate the L1 distances among two estimates [H, D] of the same histories.

    Each history's distance to itself counts, so that a few which lie equally far apart can agree.
    """
    in_first, in_second = (
        squareform(pdist(estimate, "cityblock")).ravel() for estimate in (first, second)
    )
    return 1.0 if np.allclose(in_first, in_second) else float(pearson(in_first, in_second))


def settings_for_random_play(
    task: Task, settings: ResponseSettings, particles: int, count: int, key: int
) -> ResponseSettings:
    """Find enough rollouts for reliable distances, on about `count` random histories.

    It plays those itself, and then does as `reliable_settings` does.
    """
    histories = random_histories(
        task.simulator, min(max(count, 20), REPEATED), stream(key, "trial")
    )[0]
    first, second = (
        task.posteriors(histories, particles, stream(key, attempt)) for attempt in range(2)
    )
    return reliable_settings(task, (first, second), settings, key)[0]


def filter_warnings(
    task: Task, histories: PackedHistories, posteriors: Categoricals, made_by: Mapping[str, Any]
) -> Iterator[str]:
    """Warn where the paper's filter lost a history, and refuse where a custom task's did."""
    if "beliefs" not in made_by:
        return
    if task.custom:
        check_beliefs(task, histories, posteriors)
    elif lost := task.check_filter(histories, posteriors).lost:
        yield (
            f"The particle filter lost {lost:,} of {len(histories):,} histories, so their beliefs "
            "and test distances are wrong. Use more particles."
        )


def _blind_share(valued: Valued, gaps: np.ndarray, blind: np.ndarray) -> float:
    """Of the pairs that end alike and differ in value, give the share that the tests miss."""
    last = np.array([valued.history(row)[-1] for row in range(len(valued.profiles))])
    first, second = np.triu_indices(len(last), 1)
    need_memory = (last[first] == last[second]) & (gaps > 0)
    return float(blind[need_memory].mean()) if need_memory.any() else 0.0


def calibration_warnings(task: Task, made_by: Mapping[str, Any]) -> Iterator[str]:
    """Say what the tests miss, by the rule and on the beliefs of `table_calibration`.

    The paper's tests and ordinary ones are known to miss things, and get a warning. Tests that are
    meant to see rewards are refused if they miss much.
    """
    try:
        valued = task.valued_beliefs(
            ResponseSettings(**made_by["responses"]),
            made_by["histories"]["heldout"],
            made_by.get("beliefs", {}).get("particles", 0),
            stream(made_by["data_seed"], "calibration"),
        )
    except Inapplicable as reason:
        yield f"The tests' calibration is unknown, since {reason}."
        return
    _, gaps, blind = all_pairs(valued)
    estimated = valued.oracle == "random-policy"
    if task.sees_rewards and (share := _blind_share(valued, gaps, blind)) > _MOST_BLIND:
        raise QpwmError(
            f"The tests of {made_by['domain']} fail calibration: of the pairs of histories that "
            f"end alike and call for different actions, {share:.0%} respond alike to every test. "
            "Give the environment probes() that bring the difference out."
        )
    if task.sees_rewards and estimated:
        return  # a few such pairs may be errors of the estimate
    if estimated and not np.ptp(valued.values.values):
        yield (
            "The tests' calibration is unknown, since random play earned the same from every "
            "history. If a reward lies beyond its reach, the tests may miss what that needs."
        )
    if blind.any():
        differ = f"their action values differ by up to {gaps[blind].max():.2g} of their range"
        yield (
            "The tests fail calibration: some histories respond alike to every test, though "
            f"{'they call for different actions' if task.custom else differ}. A latent can "
            "match these tests and still lack something that control needs."
        )
