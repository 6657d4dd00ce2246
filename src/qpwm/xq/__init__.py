"""Explanation quality: whether a model's predictions follow a mechanism. See docs/xq.md."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from qpwm.lazy import lazy_getattr as _lazy_getattr
from qpwm.xq.model import Intervention, Model
from qpwm.xq.score import combine
from qpwm.xq.simplex import simplex_fraction
from qpwm.xq.static import score_memo

if _TYPE_CHECKING:
    from qpwm.xq.executable import budget_curve, score_model
    from qpwm.xq.judge.loop import judge_memo
    from qpwm.xq.judge.replay import replay_log

__all__ = [
    "Intervention",
    "Model",
    "budget_curve",
    "combine",
    "judge_memo",
    "replay_log",
    "score_memo",
    "score_model",
    "simplex_fraction",
]

# Loaded on first use, because they bring in pydantic or scipy.
_HOMES = {
    "budget_curve": "qpwm.xq.executable",
    "score_model": "qpwm.xq.executable",
    "judge_memo": "qpwm.xq.judge.loop",
    "replay_log": "qpwm.xq.judge.replay",
}


__getattr__ = _lazy_getattr(__name__, _HOMES)
