"""Only tests/test_xq_models.py still imports this."""

from qpwm.study.reports.tables.xq import imagined

__all__ = ["imagined"]
