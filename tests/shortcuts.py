"""Fixtures that make a user's environment quick to compile. A test file imports those it uses."""

import pytest

from qpwm.tasks import custom
from qpwm.tasks.gym import environment, walking
from qpwm.tasks.sampled import simulator


@pytest.fixture
def few_draws(monkeypatch):
    """Try fewer resets, and check the copy of an environment on fewer seeds."""
    monkeypatch.setattr(walking, "START_DRAWS", 1000)
    monkeypatch.setattr(simulator, "STARTS", 300)
    monkeypatch.setattr(environment, "_SEEDS", 20)


@pytest.fixture
def not_finite(monkeypatch, few_draws):
    """Take every environment for one that is not finite, with no attempt at tables."""

    def refuse(*_):
        raise walking.NotFinite("as a test")

    monkeypatch.setattr(custom, "walked_tables", refuse)
