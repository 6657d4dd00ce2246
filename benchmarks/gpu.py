"""Paper-size updates and planning on a GPU, with seeds stacked."""

import warnings
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.sample import load_sample
from benchmarks.timing import Figures, seconds
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.agent.planning.cem import plan_draws
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.fast.inference import FastInference

STACK, EPISODES = 10, 100


def run() -> Figures:
    """Time each method's update in both precisions, and then the planner."""
    if not torch.cuda.is_available():
        yield "not run", "torch finds no GPU"
        return
    sample = load_sample()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for precision in ("tf32", "fp32"):
            use_device("cuda", 1, precision)
            for condition in sample.presets["paper"]["definitions"]:
                trainer = sample.trainer(sample.config("paper", condition), STACK, "cuda")
                time = _seconds_per_call(trainer.update, 100) / STACK
                yield f"{precision} {condition}: ms per model update", 1e3 * time

        weights = {name: stack[0] for name, stack in trainer.learner.model.state_dict().items()}
        planner = Planner(FastInference(RSSM, weights), sample.planner("paper"), 0.99)
        latents = planner.model.start(EPISODES)
        draws = plan_draws(planner.settings, 0, np.arange(EPISODES), 0)
        yield (
            "ms per action",
            1e3 * _seconds_per_call(lambda: planner(latents, draws), 5) / EPISODES,
        )
    yield "failed captures", sum("CUDA graph" in str(warning.message) for warning in caught)


def _seconds_per_call(work: Callable[[], object], calls: int) -> float:
    """Time a piece of GPU work, after a warm-up in which its graph is captured."""

    def repeat(count: int) -> None:
        """Do the work so many times, and wait for the GPU to finish."""
        for _ in range(count):
            work()
        torch.cuda.synchronize()

    repeat(3)
    return seconds(lambda: repeat(calls)) / calls
