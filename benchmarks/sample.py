"""GridWorld's training data and the presets' sizes, in a file that numpy alone can read.

It holds a tenth of the replay and a fifth of the histories, which does not change what a batch
costs. `python -m benchmarks.sample` writes it again, and a test says when that is due.
"""

import json
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import ROOT
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.settings import (
    Condition,
    ModelSettings,
    PlannerSettings,
    TrainingConfig,
    TrainingSettings,
)
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.responses.pairs import TrainingPairs
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.task import BeliefTarget

PATH = ROOT / "benchmarks" / "gridworld.npz"
PRESETS = "laptop", "paper"


class Sample(NamedTuple):
    """The stored training data, and the settings of the presets that are timed on it."""

    experience: Experience
    supervision: Supervision
    presets: dict

    def config(self, preset: str, condition: str) -> TrainingConfig:
        """Make the training settings of one condition at a preset's size."""
        values = self.presets[preset]
        return TrainingConfig(
            Condition(**values["definitions"][condition]),
            ModelSettings(**values["model"]),
            TrainingSettings(**values["training"]),
        )

    def planner(self, preset: str) -> PlannerSettings:
        """Make a preset's planner settings."""
        return PlannerSettings(**self.presets[preset]["planner"])

    def trainer(
        self, config: TrainingConfig, n_seeds: int = 1, device: str = "cpu", fast: bool = True
    ) -> Trainer:
        """Make a trainer on this data, for the seeds from 0 on."""
        data = self.experience, self.supervision
        return Trainer(config, range(n_seeds), *data, torch.device(device), fast=fast)


def load_sample() -> Sample:
    """Read the stored sample."""
    with np.load(PATH) as file:
        stored = dict(file)
    facts = json.loads(stored["facts"].item())
    replay, histories = (
        PackedHistories(
            *(stored[f"{part}_{name}"] for name in ("offsets", "observations", "actions"))
        )
        for part in ("replay", "histories")
    )
    return Sample(
        Experience(
            stored["bank"], "raw", facts["n_actions"], replay, stored["rewards"], stored["terminal"]
        ),
        Supervision(
            histories,
            TrainingPairs(stored["classes"], stored["distances"], stored["groups"]),
            Profiles(stored["responses"], stored["weights"], facts["smoothing"]),
            stored["beliefs"],
            BeliefTarget(stored["values"], stored["of_state"], facts["head"]),
            stored["outcome_values"],
        ),
        facts["presets"],
    )


def current_arrays() -> dict[str, np.ndarray]:
    """Make the sample's arrays afresh, from today's code and settings."""
    from qpwm.envs import load_domain
    from qpwm.study.config.loading import load_settings
    from qpwm.study.config.suite import METHODS
    from tests.data import training_data

    settings = load_settings({"replay.fraction": 0.1, "histories.train": 2000})
    experience, supervision, _ = training_data(load_domain("gridworld").compile_task(), settings)
    sections = "definitions", "model", "training", "planner"
    presets = {name: asdict(load_settings({"preset": name})) for name in PRESETS}
    for preset in presets.values():
        preset["definitions"] = {name: preset["definitions"][name] for name in METHODS}
    facts = {
        "n_actions": experience.n_actions,
        "head": supervision.belief_target.head,
        "smoothing": supervision.profiles.smoothing,
        "presets": {
            name: {key: preset[key] for key in sections} for name, preset in presets.items()
        },
    }
    return {
        "facts": np.array(json.dumps(facts)),
        **{f"replay_{name}": array for name, array in vars(experience.histories).items()},
        **{f"histories_{name}": array for name, array in vars(supervision.histories).items()},
        **{name: getattr(experience, name) for name in ("bank", "rewards", "terminal")},
        **vars(supervision.pairs),
        "responses": supervision.profiles.responses,
        "weights": supervision.profiles.weights,
        "outcome_values": supervision.outcome_values,
        "beliefs": supervision.beliefs,
        "values": supervision.belief_target.values,
        "of_state": supervision.belief_target.of_state,
    }


if __name__ == "__main__":
    np.savez_compressed(PATH, **current_arrays())
