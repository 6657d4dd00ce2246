"""Evaluation with the paper's model size and CEM, on one core, against naive CEM."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from benchmarks.sample import load_sample
from benchmarks.timing import Figures
from qpwm.envs import load_domain
from qpwm.streams import stream
from qpwm.study.agent.models.inference import RecurrentInference
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.agent.planning.evaluation import evaluate_model, evaluate_policy
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.fast.inference import FastInference
from tests.reference.planning import plain_policy

# How much a plan shares with others depends on the model, so it is first trained for a while.
UPDATES, LEARNING_RATE = 1500, 1e-3
EPISODES, REFERENCE_EPISODES = 100, 8


def run() -> Figures:
    """Train a model briefly, and time an action of our planner and of the naive one."""
    sample, split = load_sample(), load_domain("gridworld").compile_splits().splits["id"]
    config, settings = sample.config("paper", "base"), sample.planner("paper")
    training = replace(config.training, learning_rate=LEARNING_RATE)
    trainer = sample.trainer(replace(config, training=training))
    for _ in range(UPDATES):
        trainer.update()
    weights = {name: stack[0] for name, stack in trainer.learner.model.state_dict().items()}
    plain_model = RecurrentInference(RSSM, weights)

    began = perf_counter()
    planner = Planner(FastInference(RSSM, weights), settings, training.discount)
    ours = evaluate_model(split, planner, 0, "id", EPISODES)
    our_time = (perf_counter() - began) / ours["steps"].sum()

    # The reference's cost per action is constant, so the first few episodes are enough.
    began, key = perf_counter(), stream(0, "planner", "id")
    policy = plain_policy(
        plain_model, split.simulator.observations, settings, training.discount, key
    )
    plain = evaluate_policy(split, policy, 0, "id", REFERENCE_EPISODES)
    plain_time = (perf_counter() - began) / plain["steps"].sum()

    same = [ours[name][:REFERENCE_EPISODES] == plain[name] for name in ("steps", "total_reward")]
    yield "success of the model", float(ours["success"].mean())
    yield (
        "episodes with the reference's length and reward",
        f"{np.all(same, 0).sum()} of {len(same[0])}",
    )
    yield "ms per action", 1e3 * our_time
    yield "reference ms per action", 1e3 * plain_time
    yield "ratio", plain_time / our_time
