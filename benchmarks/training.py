"""Updates on one core against the plain reference, and against the machine's matmul rate."""

from statistics import geometric_mean
from time import perf_counter

import torch

from benchmarks.sample import PRESETS, Sample, load_sample
from benchmarks.timing import Figures, side_by_side
from qpwm.training.trainer import Trainer
from tests.reference.training import PlainTrainer

STACK = 3  # seeds, as in a laptop job


def run() -> Figures:
    sample = load_sample()
    for preset in PRESETS:
        ratios = []
        for condition in sample.presets[preset]["definitions"]:
            alone, stacked, plain = _seconds_per_update(sample, preset, condition)
            ratios.append((plain / alone, plain / stacked))
            yield f"{preset} {condition}: ms per update, alone", 1e3 * alone
            yield f"{preset} {condition}: ms per update, {STACK} stacked", 1e3 * stacked
            yield f"{preset} {condition}: ms per update, reference", 1e3 * plain
        for how, column in zip(
            ("alone", f"{STACK} stacked"), zip(*ratios, strict=True), strict=True
        ):
            yield f"{preset}: geometric mean of the ratios, {how}", geometric_mean(column)
    yield from _share_of_matmul_rate(sample)


def _seconds_per_update(sample: Sample, preset: str, condition: str) -> tuple[float, ...]:
    """Ours is charged for its set-up and first update, spread over a job; the reference is not."""
    config, began = sample.config(preset, condition), perf_counter()
    one, several = sample.trainer(config), sample.trainer(config, STACK)
    one.update(), several.update()
    set_up = (perf_counter() - began) / config.training.updates
    reference = PlainTrainer(one, sample.experience, sample.supervision)
    reference.update()
    alone, stacked, plain = side_by_side(one.update, several.update, reference.update, budget=8)
    return alone + set_up, (stacked + set_up) / STACK, plain


def _share_of_matmul_rate(sample: Sample) -> Figures:
    trainer, square = sample.trainer(sample.config("paper", "base")), torch.randn(1024, 1024)
    works = {"update": trainer.update, "torch.mm": lambda: square @ square}
    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        onednn = torch.ops.mkldnn._linear_pointwise
        works["oneDNN"] = lambda: onednn(square, square, None, "none", [], "")
    side_by_side(*works.values(), budget=0, rounds=1)
    first = trainer.done
    update, *products = side_by_side(*works.values(), budget=8)
    flops = [useful_flops(trainer, index) for index in range(first, trainer.done)]
    useful = sum(flops) / len(flops) / update / 1e9
    yield "paper base: useful GFLOP/s", useful
    for name, time in zip(list(works)[1:], products, strict=True):
        rate = 2 * len(square) ** 3 / time / 1e9
        yield f"{name}: GFLOP/s", rate
        yield f"paper base: share of {name}'s rate", useful / rate


def useful_flops(trainer: Trainer, update: int) -> int:
    """Two per multiply-add, for a product and its two gradients, on steps that are not padding.

    The encoder, the one-hot action and products with the zero initial state count for nothing.
    """
    model, draw = trainer.learner.model, trainer.batches.draw(trainer.seeds[0], update)
    recurrent = model.w_z.numel() + model.recurrent.weight.numel()
    heads = model.prior, model.observation, model.reward, model.continuation, model.value
    others = sum(layer.weight.numel() for head in heads for layer in head)
    others += model.w_post.numel() + model.posterior.weight.numel()
    steps = len(draw.noise)
    return 6 * (steps * others + (steps - len(draw.episodes)) * recurrent)
