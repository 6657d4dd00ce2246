import os
from dataclasses import asdict
from functools import cache
from tempfile import TemporaryDirectory

import pytest
import torch

from qpwm.collecting.arrays import export_arrays
from qpwm.collecting.histories import Histories
from qpwm.envs import ENVS, has_gl, load_domain
from qpwm.study.agent.models.loading import inference_model
from qpwm.study.agent.planning.cem import searcher
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.config.suite import SUITE
from qpwm.study.controls.transforms import Sources, transformed
from qpwm.tasks.collection import collect_histories
from qpwm.tasks.gym import walking
from tests.data import training_data
from tests.running import FULL

torch.set_num_threads(1)
walking.START_DRAWS = 12_000  # the usual number would be most of what a small task costs to compile
os.environ["QPWM_CACHE"] = (_CACHE := TemporaryDirectory()).name

CONDITIONS = load_settings().conditions
CONVOLUTIONAL = ["base-conv", "stress-conv"]  # which need images
VARIANTS = [n for n in load_settings().definitions if n not in CONDITIONS + CONVOLUTIONAL]
FINITE = [name for name in SUITE if name != "cartpole"]


def pytest_collection_modifyitems(config, items):
    """The files that run workflows take longest, so they start first."""
    first = (
        "test_study.py",
        "test_workflow.py",
        "test_faults.py",
        "test_examples.py",
        "test_display.py",
    )
    items.sort(key=lambda item: item.path.name not in first)
    if not FULL:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def domain_of(name):
    if ENVS[name].needs_gl and not has_gl():
        pytest.skip("needs the GL libraries")
    return load_domain(name)


@cache
def task_of(name):
    return domain_of(name).compile_task()


@cache
def splits_of(name):
    return domain_of(name).compile_splits()


@cache
def data_of(name):
    return training_data(task_of(name), load_settings({"preset": "smoke"}))


def sources_of(name, exact=True):
    """What a transform of `data_of(name)` may read."""
    task, s = task_of(name), load_settings({"preset": "smoke", "responses.exact": exact})
    made_by = {"data_seed": 0, "pair_groups": s.pairs.groups, "responses": asdict(s.responses)}
    return Sources(task, made_by, lambda: collect_histories(task.simulator, s.histories, 0)[2])


@cache
def data_for(name, condition):
    """With the targets that the condition trains on."""
    data, definition = data_of(name), load_settings().definitions[condition]
    return data._replace(supervision=transformed(definition, data.supervision, sources_of(name)))


@pytest.fixture(scope="session")
def task():
    return task_of("gridworld")


@pytest.fixture(scope="session")
def gridworld_splits():
    return splits_of("gridworld")


@pytest.fixture(scope="session")
def data():
    return data_of("gridworld")


@pytest.fixture(scope="session")
def export(task, data, tmp_path_factory):
    path, targets = tmp_path_factory.mktemp("export") / "it.npz", data.supervision
    arrays = export_arrays(
        task, targets.histories, targets.profiles, targets.pairs, data.posteriors, []
    )
    Histories(arrays, {"domain": "gridworld", "data_seed": 0}).save(path)
    return path


@pytest.fixture(scope="session")
def make_trainer(data):
    """A trainer at the smoke preset's size; keyword arguments change its `training` section."""

    def make(
        condition, seeds=(0,), device="cpu", static=False, fast=True, on=data, model=(), **training
    ):
        settings = load_settings({"preset": "smoke", "training": training, "model": dict(model)})
        recipe = TrainingConfig(settings.definitions[condition], settings.model, settings.training)
        return Trainer(
            recipe, seeds, on.experience, on.supervision, torch.device(device), static, fast
        )

    return make


@pytest.fixture
def float64():
    """Tight comparisons, in which rounding cannot hide a small mistake."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def policies_of(split, s, discount=None):
    search = searcher(s.planner, 0)
    return split.reference_policies(search, s.replay, discount or s.training.discount, 0)


def inference_of(trainer, to=None):
    """Make the inference model of a trainer's first seed, moved `to` a device or a dtype."""
    weights = {name: stack[0].to(to) for name, stack in trainer.learner.model.weights().items()}
    return inference_model(trainer.config.condition.backbone, weights)
