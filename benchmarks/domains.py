"""Every domain's posteriors and responses at full size on one core, and the visual update."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import zarr

from benchmarks.stages import Stages
from benchmarks.timing import Figures, seconds, side_by_side
from qpwm.envs import ENVS, load_domain
from qpwm.storage.arrays import load
from qpwm.storage.profiles import profile_writer
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.workflow.layout import runnable
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.task import Task
from tests.data import training_data


def run() -> Figures:
    """Measure the time and memory of each domain's data stages, and then the visual update."""
    paper = runnable(load_settings({"preset": "paper"}), named=False)
    for name in paper.domains:
        with TemporaryDirectory() as folder:
            stages = Stages(Path(folder), name, paper)
            took, peak = stages.posteriors()
            yield f"{name} posteriors: seconds", took
            yield f"{name} posteriors: MiB", peak
            yield f"{name} responses: MiB", stages.responses().mib
            yield f"{name} responses: million steps per second", _response_rate(stages) / 1e6
            if ENVS[name].inference == "vae":
                # Memory peaks in the first updates, apart from the snapshots, which are all kept.
                short = replace(paper.training, updates=paper.training.snapshots)
                stages.settings = replace(paper, training=short)
                yield (
                    f"{name} paper md job, {paper.compute.stack} seeds: MiB",
                    stages.train("md").mib,
                )
    yield from _visual_update()


def _response_rate(stages: Stages) -> float:
    """Measure the simulator steps per second of a response build, with its Zarr writes.

    Compiling the kernel is not counted.
    """
    task, section = load(stages.task, Task), stages.settings.responses
    beliefs, steps = load(stages.store("posteriors"), Categoricals), []

    def build(rows: Categoricals) -> None:
        """Build and store the responses of these beliefs, and note the steps taken."""
        with profile_writer(stages.store("timed"), len(rows), task, section, {}) as write:
            steps.append(task.build_responses(rows, section, 0, write))

    with zarr.config.set({"threading.max_workers": 1}):
        build(beliefs.take(slice(2)))
        took = seconds(lambda: build(beliefs))
    return steps[-1] / took


def _visual_update() -> Figures:
    """Time the fused update on Visual GridWorld's images against plain PyTorch."""
    task = load_domain("visual-gridworld").compile_task()
    experience, supervision, _ = training_data(task, load_settings())
    for preset in ("laptop", "paper"):
        settings = load_settings({"preset": preset})
        for condition in ("base", "qp"):
            config = TrainingConfig(
                settings.definitions[condition], settings.model, settings.training
            )
            arguments = config, [0], experience, supervision, torch.device("cpu")
            works = Trainer(*arguments).update, Trainer(*arguments, fast=False).update
            side_by_side(*works, budget=0, rounds=1)
            ours, plain = side_by_side(*works, budget=6)
            yield f"visual-gridworld {preset} {condition}: ms per update", 1e3 * ours
            yield f"visual-gridworld {preset} {condition}: ratio to plain PyTorch", plain / ours
