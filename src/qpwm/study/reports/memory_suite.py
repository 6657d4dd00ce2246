"""`table_memory_suite` and its figure: the memory audit in every domain with a cue."""

from qpwm.study.reports.memory import figure, measure, table

__all__ = ["figure", "measure", "table"]
