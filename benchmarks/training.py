"""The fused update on one core, against the model in plain PyTorch and the peak matmul rate."""

from statistics import geometric_mean
from time import perf_counter

import torch

from benchmarks.sample import PRESETS, Sample, load_sample
from benchmarks.timing import Figures, side_by_side
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.fast.kernels.products import ZERO, empty, multiply

STACK = 3  # seeds, as in a laptop job


def run() -> Figures:
    """Time every method's update at each preset's size, fused and in plain PyTorch."""
    sample = load_sample()
    sample.trainer(sample.config("laptop", "md")).update()  # compiling is the quickstart's to show
    for preset in PRESETS:
        ratios = []
        for condition in sample.presets[preset]["definitions"]:
            alone, stacked, plain = _seconds_per_update(sample, preset, condition)
            ratios.append((plain / alone, plain / stacked))
            yield f"{preset} {condition}: ms per update, alone", 1e3 * alone
            yield f"{preset} {condition}: ms per update, {STACK} stacked", 1e3 * stacked
            yield f"{preset} {condition}: ms per update, plain PyTorch", 1e3 * plain
        for how, column in zip(
            ("alone", f"{STACK} stacked"), zip(*ratios, strict=True), strict=True
        ):
            yield f"{preset}: geometric mean of the ratios, {how}", geometric_mean(column)
    yield from _share_of_matmul_rate(sample)


def _seconds_per_update(sample: Sample, preset: str, condition: str) -> tuple[float, ...]:
    """Time one model's update: fused alone, fused in a stack, and in plain PyTorch.

    The fused ones are charged for their set-up and first update, spread over a job.
    """
    config, began = sample.config(preset, condition), perf_counter()
    single, several = sample.trainer(config), sample.trainer(config, STACK)
    single.update(), several.update()
    set_up = (perf_counter() - began) / config.training.updates
    unfused = sample.trainer(config, fast=False)
    unfused.update()
    alone, stacked, plain = side_by_side(single.update, several.update, unfused.update, budget=4)
    return alone + set_up, (stacked + set_up) / STACK, plain


def _share_of_matmul_rate(sample: Sample) -> Figures:
    """Compare the update's useful FLOP/s with the rates of large matrix products on this core."""
    square, out = torch.randn(1024, 1024), empty(1024, 1024)
    rates = {
        "torch.mm": lambda: square @ square,
        "our product": lambda: multiply(square.numpy(), square.numpy(), ZERO, out, False),
    }
    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        onednn = torch.ops.mkldnn._linear_pointwise
        rates["oneDNN"] = lambda: onednn(square, square, None, "none", [], "")
    for condition in "base", "qp":
        trainer = sample.trainer(sample.config("paper", condition))
        side_by_side(trainer.update, *rates.values(), budget=0, rounds=1)
        update, *products = side_by_side(trainer.update, *rates.values(), budget=6)
        flops = [useful_flops(trainer, index) for index in range(1, trainer.done)]
        useful = sum(flops) / len(flops) / update / 1e9
        yield f"paper {condition}: useful GFLOP/s", useful
        for name, time in zip(rates, products, strict=True):
            rate = 2 * len(square) ** 3 / time / 1e9
            yield f"{name}: GFLOP/s, beside {condition}", rate
            yield f"paper {condition}: share of {name}'s rate", useful / rate


def useful_flops(trainer: Trainer, update: int) -> int:
    """Count the floating-point operations that the given update cannot do without.

    That is two per multiply-add, for a product and its two gradients, on steps that are not
    padding. The encoder, the objective, the one-hot action and products with the zero initial state
    count for nothing.
    """
    model, draw = trainer.learner.model, trainer.batches.draw(trainer.seeds[0], update)
    recurrent = model.w_z.numel() + model.recurrent.weight.numel()
    heads = model.prior, model.observation, model.reward, model.continuation, model.value
    others = sum(layer.weight.numel() for head in heads for layer in head)
    posterior = model.w_post.numel() + model.posterior.weight.numel()
    steps, supervised = len(draw.noise), len(draw.history_noise)
    later = steps + supervised - len(draw.episodes) - len(draw.rows)
    return 6 * (steps * others + (steps + supervised) * posterior + later * recurrent)
