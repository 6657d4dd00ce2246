"""Measure and train world models that keep the distinctions control needs.

The names in `__all__` are the public library; every submodule but `xq` is private.

Axes, throughout: H history, T test, R rollout, K outcome, S state, O observation, A action,
E episode, B batch, L time, N step of a packed batch, Z latent, M model in a stack of seeds.
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

from qpwm.errors import QpwmError
from qpwm.lazy import lazy_getattr as _lazy_getattr

if _TYPE_CHECKING:
    from qpwm import xq
    from qpwm.collecting.collect import collect
    from qpwm.io.exports import PairSampler, load_histories
    from qpwm.io.profiles import load_profiles
    from qpwm.io.runs import load_agent
    from qpwm.metrics.bootstrap import paired_bootstrap
    from qpwm.metrics.iqd import iqd
    from qpwm.metrics.test_selection import select_tests
    from qpwm.objectives.qp import QuotientLoss
    from qpwm.objectives.stress import StressLoss
    from qpwm.scoring import score
    from qpwm.tasks.adapters.cassandra import read_pomdp

__all__ = [
    "PairSampler",
    "QpwmError",
    "QuotientLoss",
    "StressLoss",
    "collect",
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

_HOMES = {
    "PairSampler": "qpwm.io.exports",
    "QuotientLoss": "qpwm.objectives.qp",
    "StressLoss": "qpwm.objectives.stress",
    "collect": "qpwm.collecting.collect",
    "iqd": "qpwm.metrics.iqd",
    "load_agent": "qpwm.io.runs",
    "load_histories": "qpwm.io.exports",
    "load_profiles": "qpwm.io.profiles",
    "paired_bootstrap": "qpwm.metrics.bootstrap",
    "read_pomdp": "qpwm.tasks.adapters.cassandra",
    "score": "qpwm.scoring",
    "select_tests": "qpwm.metrics.test_selection",
    "xq": "qpwm.xq",
}


__getattr__ = _lazy_getattr(__name__, _HOMES)


def __dir__() -> list[str]:
    return list(__all__)


# The training benchmark runs on machines that have torch and numpy but no Gymnasium.
if _find_spec("gymnasium"):
    _import_module("qpwm.envs").register_environments()
