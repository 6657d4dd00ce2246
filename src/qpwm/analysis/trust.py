"""Why a task's test distances may not be trusted: a lost filter, or tests that fail calibration."""

from collections.abc import Iterator, Mapping
from typing import Any

from qpwm.analysis.own_calibration import all_pairs, audited_beliefs
from qpwm.beliefs.exact import exact_posteriors
from qpwm.beliefs.live import ParticlePosteriors
from qpwm.settings import ResponseSettings
from qpwm.simulation.episodes import Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task


def filter_warnings(
    task: Task, histories: Histories, posteriors: Categoricals, made_by: Mapping[str, Any]
) -> Iterator[str]:
    lost = 0
    if isinstance(posteriors, ParticlePosteriors):
        lost = posteriors.collapsed.sum()
    elif "beliefs" in made_by:  # particles, where the exact filter can check them
        from qpwm.beliefs.particles import agreement  # which imports numba

        lost = agreement(posteriors, exact_posteriors(task.simulator, histories)).collapses
    if lost:
        yield (
            f"The particle filter lost {lost:,} of {len(histories):,} histories, so their beliefs "
            "and test distances are wrong. Raise beliefs.particles, or a custom task's bandwidth, "
            "and export again."
        )


def calibration_warnings(task: Task, made_by: Mapping[str, Any]) -> Iterator[str]:
    """By the rule, and on the beliefs, of the verdict in `table_calibration`."""
    if isinstance(task.simulator, System):
        yield "The tests' calibration is unknown, since this task has no oracle that converges."
        return
    audited = audited_beliefs(
        task,
        ResponseSettings(**made_by["responses"]),
        made_by["histories"]["heldout"],
        made_by.get("beliefs", {}).get("particles", 0),
        stream(made_by["data_seed"], "calibration"),
    )
    _, gaps, blind = all_pairs(audited)
    if blind.any():
        yield (
            "The tests fail calibration: some histories respond alike to every test, though their "
            f"action values differ by up to {gaps[blind].max():.2g} of their range. A latent can "
            "match these tests and still lack something that control needs."
        )
