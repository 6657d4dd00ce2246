"""Finite tasks, kept as sparse tables."""
