"""Tabular and figures. Each is one function here, and one line in study/targets.py."""
