"""What two more shortcuts would gain: a hand-written backward pass in torch, and a faster Adam.

The first is `qpwm.study.fast.gpu_filter`, which is timed against autograd on the CPU, and on a GPU
if there is one. No Adam can gain more than its share of an update.
"""

from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from time import perf_counter, process_time

import torch

from benchmarks.sample import PRESETS, Sample, load_sample
from benchmarks.timing import Figures, side_by_side
from qpwm.study.agent.training.adam import Adam
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.settings import Condition
from qpwm.study.fast.gpu_filter import gpu_filter

# Conditions that the fused update does not cover, and so those that could use the filter on a CPU.
UNFUSED = {
    "tdmpc-value": Condition(None, 0, backbone="tdmpc"),
    "tdmpc-qp": Condition("qp", 1, backbone="tdmpc"),
    "bisimulation": Condition("bisimulation", 1),
}
STACKS = {"laptop": 3, "paper": 1}  # seeds


def run() -> Figures:
    """Time both shortcuts at each preset's size. On the CPU, that is in processor time."""
    sample = load_sample()
    for preset in PRESETS:
        ratios = []
        for name, condition in UNFUSED.items():
            config = replace(sample.config(preset, "base"), condition=condition)
            ratios.append(_filter_gain(*(sample.trainer(config, STACKS[preset]) for _ in range(2))))
            yield f"{preset} {name}: autograd over hand-written", ratios[-1]
        yield f"{preset}: geometric mean of those ratios", geometric_mean(ratios)
        for name in "base", "qp":
            yield f"{preset} {name}: Adam's % of an update", 100 * _adam_share(sample, preset, name)
    if torch.cuda.is_available():
        config = sample.config("paper", "qp")
        trainers = (sample.trainer(config, 10, "cuda", fast=False) for _ in range(2))
        yield "GPU, paper qp: autograd over hand-written", _filter_gain(*trainers)


def _filter_gain(plain: Trainer, written: Trainer) -> float:
    """Give the second trainer the hand-written filter, and return the first's time over its."""
    written.learner.model.filter = partial(gpu_filter, written.learner.model)
    updates = lambda: plain.update().cpu(), lambda: written.update().cpu()  # which waits for a GPU
    side_by_side(*updates, budget=0)  # a GPU captures its graph
    clock = perf_counter if plain.learner.bank.is_cuda else process_time
    plain_time, written_time = side_by_side(*updates, budget=5, clock=clock)
    return plain_time / written_time


def _adam_share(sample: Sample, preset: str, condition: str) -> float:
    """Measure the share of a fused update's time that one step of our Adam takes."""
    trainer = sample.trainer(sample.config(preset, condition), STACKS[preset])
    trainer.update()
    adam = Adam([weight.detach().clone() for weight in trainer.learner.parameters()], 1e-3)
    step = partial(adam.step, [torch.randn_like(weight) for weight in adam.weights])
    update_time, step_time = side_by_side(trainer.update, step, budget=2, clock=process_time)
    return step_time / update_time
