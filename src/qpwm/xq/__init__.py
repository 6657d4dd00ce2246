"""Explanation quality: whether a model's predictions follow a mechanism. See docs/xq.md."""

from qpwm.xq.score import combine

__all__ = ["combine"]
