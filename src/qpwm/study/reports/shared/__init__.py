"""Rows and panels that several tables have in common."""
