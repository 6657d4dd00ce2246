"""Auxiliary objectives. Each is one `Objective` subclass, and one line here."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qpwm.objectives.objective import Objective

# Names, not classes, so that checking a config does not import torch.
OBJECTIVES = {
    "rnc": "qpwm.objectives.rnc:ResponseNeighbourhoodContrast",
    "tr": "qpwm.objectives.tr:response_regression",
    "md": "qpwm.objectives.md:MetricDecoding",
    "bds": "qpwm.objectives.bds:BeliefDistillation",
    "qp": "qpwm.objectives.qp:QuotientPreservation",
    "ph": "qpwm.objectives.ph:StateRegression",
    "tr-mean": "qpwm.objectives.tr:MeanRegression",
    "qp-shuffled": "qpwm.objectives.qp:Shuffled",
    "qp-unclipped": "qpwm.objectives.qp:Unclipped",
    "qp-l1": "qpwm.objectives.qp:Manhattan",
    "bisimulation": "qpwm.objectives.bisimulation:Bisimulation",
}


def is_supervised(objective: str | None) -> bool:
    """Whether it reads privileged targets, and not the replay alone."""
    return objective not in (None, "bisimulation")


def load_objective(name: str) -> "Callable[..., Objective]":
    return resolve_name(OBJECTIVES[name])
