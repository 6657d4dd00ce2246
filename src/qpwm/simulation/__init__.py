"""Finite tasks as tables, and episodes played on them."""
