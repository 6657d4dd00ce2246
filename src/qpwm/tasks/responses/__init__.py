"""Responses to structural tests, the metric they induce, and pairs of histories."""
