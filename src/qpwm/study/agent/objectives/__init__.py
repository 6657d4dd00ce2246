"""Auxiliary objectives. Each is one `Objective` subclass, and one line here."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from qpwm.plugins import is_code

if TYPE_CHECKING:
    from qpwm.study.agent.objectives.objective import Objective


class Entry(NamedTuple):
    """A line of the registry: where an objective's class is, and which targets it reads."""

    name: str  # not the class, so that checking a config does not import torch
    reads: Literal["distances", "responses", "beliefs", "replay"]


OBJECTIVES = {
    "rnc": Entry("qpwm.study.agent.objectives.rnc:ResponseNeighbourhoodContrast", "distances"),
    "tr": Entry("qpwm.study.agent.objectives.tr:response_regression", "responses"),
    "md": Entry("qpwm.study.agent.objectives.md:MetricDecoding", "distances"),
    "bds": Entry("qpwm.study.agent.objectives.bds:BeliefDistillation", "beliefs"),
    "qp": Entry("qpwm.study.agent.objectives.qp:QuotientPreservation", "distances"),
    "qp-stress": Entry("qpwm.study.agent.objectives.stress:Stress", "distances"),
    "qp-anchored": Entry("qpwm.study.agent.objectives.stress:AnchoredStress", "distances"),
    "ph": Entry("qpwm.study.agent.objectives.ph:StateRegression", "beliefs"),
    "tr-mean": Entry("qpwm.study.agent.objectives.tr:MeanRegression", "responses"),
    "tr-shuffled": Entry("qpwm.study.agent.objectives.tr:ShuffledRegression", "responses"),
    "qp-shuffled": Entry("qpwm.study.agent.objectives.qp:Shuffled", "distances"),
    "stress-shuffled": Entry("qpwm.study.agent.objectives.stress:ShuffledStress", "distances"),
    "qp-unclipped": Entry("qpwm.study.agent.objectives.qp:Unclipped", "distances"),
    "qp-l1": Entry("qpwm.study.agent.objectives.qp:Manhattan", "distances"),
    "rnc-warm": Entry("qpwm.study.agent.objectives.rnc:WarmContrast", "distances"),
    "bisimulation": Entry("qpwm.study.agent.objectives.bisimulation:Bisimulation", "replay"),
}
OURS = "qp-stress", "qp-anchored"  # our two methods
NULLS = {"tr": "tr-shuffled", "qp-stress": "stress-shuffled"}  # ours too, by their method
# For any objective given as `file.py:Name`.
_CUSTOM = Entry("qpwm.study.agent.objectives.custom:CustomObjective", "distances")


def is_ours(condition: Mapping[str, Any]) -> bool:
    """Say whether a condition is one that we added, and so enters none of the paper's claims."""
    parts = {condition.get(key) for key in ("objective", "targets", "backbone")}
    return bool(parts & {*OURS, *NULLS.values(), "rnc-warm", "control", "rssm-conv"})


def is_supervised(objective: str | None) -> bool:
    """Say whether an objective reads the simulator's targets, and not the replay alone."""
    return objective is not None and _entry(objective).reads != "replay"


def load_objective(name: str) -> "Callable[..., Objective]":
    """Import the class, or the factory, of the objective that has this name."""
    return resolve_name(_entry(name).name)


def _entry(name: str) -> Entry:
    """Look up an objective in the registry. Any `file.py:Name` gets the entry for users' code."""
    return _CUSTOM if is_code(name) else OBJECTIVES[name]
