"""Fixtures that make a user's environment quick to compile.

A test file imports those that it uses, with those that they use.
"""

import pytest

from qpwm.tasks import custom
from qpwm.tasks.finite import point_based, solver
from qpwm.tasks.gym import environment, walking
from qpwm.tasks.sampled import simulator


@pytest.fixture
def few_seeds(monkeypatch):
    """Check the copy of an environment on fewer seeds."""
    monkeypatch.setattr(environment, "_SEEDS", 20)


@pytest.fixture
def few_draws(monkeypatch, few_seeds):
    """Also try fewer resets."""
    monkeypatch.setattr(walking, "START_DRAWS", 1000)
    monkeypatch.setattr(simulator, "STARTS", 300)


@pytest.fixture
def little_work(monkeypatch, few_draws):
    """Also estimate a step's chances roughly, give up on tables early, and solve on few beliefs."""
    monkeypatch.setattr(walking, "STEP_DRAWS", 400)
    monkeypatch.setattr(walking, "MAX_STARTS", 500)
    monkeypatch.setattr(solver, "MAX_BELIEFS", 200)
    monkeypatch.setattr(point_based, "MAX_POINTS", 32)


@pytest.fixture
def not_finite(monkeypatch, few_draws):
    """Take every environment for one that is not finite, with no attempt at tables."""

    def refuse(*_):
        raise walking.NotFinite("as a test")

    monkeypatch.setattr(custom, "walked_tables", refuse)
