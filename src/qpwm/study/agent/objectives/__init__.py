"""Auxiliary objectives. Each is one `Objective` subclass, and one line here."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from qpwm.plugins import is_code

if TYPE_CHECKING:
    from qpwm.study.agent.objectives.objective import Objective


class Entry(NamedTuple):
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
    "qp-shuffled": Entry("qpwm.study.agent.objectives.qp:Shuffled", "distances"),
    "stress-shuffled": Entry("qpwm.study.agent.objectives.stress:ShuffledStress", "distances"),
    "qp-unclipped": Entry("qpwm.study.agent.objectives.qp:Unclipped", "distances"),
    "qp-l1": Entry("qpwm.study.agent.objectives.qp:Manhattan", "distances"),
    "rnc-warm": Entry("qpwm.study.agent.objectives.rnc:WarmContrast", "distances"),
    "bisimulation": Entry("qpwm.study.agent.objectives.bisimulation:Bisimulation", "replay"),
}
OURS = "qp-stress", "qp-anchored"  # our two methods
_OWN = Entry(
    "qpwm.study.agent.objectives.custom:CustomObjective", "distances"
)  # for any `file.py:Name`


def is_ours(condition: Mapping[str, Any]) -> bool:
    """Whether it stands beside the paper's conditions, and enters none of its claims."""
    parts = {condition.get(key) for key in ("objective", "targets", "backbone")}
    return bool(parts & {*OURS, "stress-shuffled", "rnc-warm", "control", "rssm-conv"})


def is_supervised(objective: str | None) -> bool:
    """Whether it reads privileged targets, and not the replay alone."""
    return objective is not None and _entry(objective).reads != "replay"


def load_objective(name: str) -> "Callable[..., Objective]":
    return resolve_name(_entry(name).name)


def _entry(name: str) -> Entry:
    return _OWN if is_code(name) else OBJECTIVES[name]
