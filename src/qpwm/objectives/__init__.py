"""Auxiliary objectives. Each is one module with one `Objective` subclass, and one line here."""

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
}


def load_objective(name: str) -> "Callable[..., Objective]":
    return resolve_name(OBJECTIVES[name])
