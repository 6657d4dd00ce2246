"""Measure and train world models that keep the distinctions control needs.

The names in `__all__` are the public library; every submodule but `xq` is private.

Axes, throughout: H history, T test, R rollout, K outcome, S state, O observation, A action,
E episode, B batch, L time, N step of a packed batch, Z latent, M model in a stack of seeds.
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from qpwm.errors import QpwmError

if _TYPE_CHECKING:
    from qpwm import xq
    from qpwm.analysis.bootstrap import paired_bootstrap
    from qpwm.analysis.distortion import iqd
    from qpwm.analysis.families import select_tests
    from qpwm.domains.own.cassandra import read_pomdp
    from qpwm.objectives.qp import QuotientLoss
    from qpwm.objectives.stress import StressLoss
    from qpwm.scoring import score
    from qpwm.store.exports import PairSampler, load_histories
    from qpwm.store.profiles import load_profiles
    from qpwm.store.runs import load_agent

__all__ = [
    "PairSampler",
    "QpwmError",
    "QuotientLoss",
    "StressLoss",
    "iqd",
    "load_agent",
    "load_histories",
    "load_profiles",
    "paired_bootstrap",
    "read_pomdp",
    "score",
    "select_tests",
    "xq",
]

# Loaded on first use, because importing torch takes seconds.
_HOMES = {
    "PairSampler": "qpwm.store.exports",
    "QuotientLoss": "qpwm.objectives.qp",
    "StressLoss": "qpwm.objectives.stress",
    "iqd": "qpwm.analysis.distortion",
    "load_agent": "qpwm.store.runs",
    "load_histories": "qpwm.store.exports",
    "load_profiles": "qpwm.store.profiles",
    "paired_bootstrap": "qpwm.analysis.bootstrap",
    "read_pomdp": "qpwm.domains.own.cassandra",
    "score": "qpwm.scoring",
    "select_tests": "qpwm.analysis.families",
}


def __getattr__(name: str) -> _Any:
    if name == "xq":
        return _import_module("qpwm.xq")
    if name not in _HOMES:
        raise AttributeError(f"module 'qpwm' has no attribute {name!r}")
    return getattr(_import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)


# The training benchmark runs on machines that have torch and numpy but no Gymnasium.
if _find_spec("gymnasium"):
    _import_module("qpwm.domains").register_environments()
