import pytest
import torch

from qpwm.config import load_settings
from qpwm.domains import load_domain
from qpwm.settings import Recipe
from qpwm.simulation.compiler import compile_task, compile_worlds
from qpwm.study.data import training_data
from qpwm.training.trainer import Trainer

torch.set_num_threads(1)

CONDITIONS = list(load_settings().definitions)


@pytest.fixture(scope="session")
def domain():
    return load_domain("gridworld")


@pytest.fixture(scope="session")
def task(domain):
    return compile_task(domain)


@pytest.fixture(scope="session")
def worlds(domain):
    return compile_worlds(domain)


@pytest.fixture(scope="session")
def data(task):
    return training_data(task, load_settings({"preset": "smoke"}))


@pytest.fixture(scope="session")
def make_trainer(data):
    """A trainer at the smoke preset's size; keyword arguments change its `training` section."""

    def make(condition, seeds=(0,), device="cpu", static=False, on=data, **training):
        settings = load_settings({"preset": "smoke", "training": training})
        recipe = Recipe(settings.definitions[condition], settings.model, settings.training)
        return Trainer(recipe, seeds, on.experience, on.supervision, torch.device(device), static)

    return make


@pytest.fixture
def float64():
    """Tight comparisons, in which rounding cannot hide a small mistake."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
