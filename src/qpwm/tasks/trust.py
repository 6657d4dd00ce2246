"""Why a task's test distances may not be trusted: a lost filter, or tests that fail calibration."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from qpwm.config.settings import ResponseSettings
from qpwm.errors import Inapplicable
from qpwm.streams import stream
from qpwm.tasks.calibration import all_pairs
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Histories
from qpwm.tasks.task import Task


def filter_warnings(
    task: Task, histories: Histories, posteriors: Categoricals, made_by: Mapping[str, Any]
) -> Iterator[str]:
    if "beliefs" in made_by and (lost := task.check_filter(histories, posteriors).lost):
        yield (
            f"The particle filter lost {lost:,} of {len(histories):,} histories, so their beliefs "
            "and test distances are wrong. Use more particles, or a wider bandwidth. If the state "
            "holds the future, such as a shuffled deck, give the environment redraw_unseen()."
        )


def calibration_warnings(task: Task, made_by: Mapping[str, Any]) -> Iterator[str]:
    """By the rule, and on the beliefs, of the verdict in `table_calibration`."""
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
    if valued.oracle == "random-policy" and not np.ptp(valued.values.values):
        yield (
            "The tests' calibration is unknown, since random play earned the same from every "
            "history. If a reward lies beyond its reach, the tests may miss what that needs."
        )
    if blind.any():
        yield (
            "The tests fail calibration: some histories respond alike to every test, though their "
            f"action values differ by up to {gaps[blind].max():.2g} of their range. A latent can "
            "match these tests and still lack something that control needs."
        )
