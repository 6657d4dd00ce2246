"""A run's folder: one seed's weights and settings."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path

from torch import Generator, Tensor

from qpwm.storage.files import Provenance, check_alike, read_header, write_header
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.loading import inference_model
from qpwm.study.agent.objectives import load_objective
from qpwm.study.agent.objectives.objective import Objective, Supervision
from qpwm.study.agent.planning.agent import Agent
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.settings import (
    Condition,
    ModelSettings,
    PlannerSettings,
    TrainingConfig,
    TrainingSettings,
)
from qpwm.study.storage.tensors import load_tensors, save_tensors

MODEL, SNAPSHOTS, SETTINGS = "model.safetensors", "snapshots.safetensors", "settings.json"
HEAD = "head.safetensors"


def save_weights(
    folder: Path, snapshots: Mapping[str, Tensor], head: Mapping[str, Tensor], settings: Provenance
) -> None:
    """Save a run's snapshots, its objective's head, and its last snapshot again as the model.

    A tensor of `snapshots` is named "<update>/<weight>".
    """
    by_update = _by_update(snapshots)
    save_tensors(folder / SNAPSHOTS, "snapshots", snapshots, settings)
    save_tensors(folder / HEAD, "head", head, settings)
    save_tensors(folder / MODEL, "model", by_update[max(by_update)], settings)


def load_models(
    folders: list[Path], device: str = "cpu", varying: Collection[str] = ()
) -> tuple[list[InferenceModel], list[Provenance]]:
    """Load the final models of some runs, and their settings.

    It refuses runs that may not share a table, apart from the settings named in `varying`.
    """
    paths = [folder / MODEL for folder in folders]
    weights, settings = zip(*(load_tensors(path, "model", device) for path in paths), strict=True)
    check_alike(paths, list(settings), varying)
    return list(map(_inference_model, weights, settings)), list(settings)


def load_head(folder: Path, targets: Supervision) -> Objective:
    """Load a run's trained objective, as a stack of one seed, to be scored on other `targets`."""
    weights, settings = load_tensors(folder / HEAD, "head")
    config = TrainingConfig(
        Condition(**settings["condition"]),
        ModelSettings(**settings["model"]),
        TrainingSettings(**settings["training"]),
    )
    objective = load_objective(settings["condition"]["objective"])([Generator()], config, targets)
    objective.load_state_dict({name: weight[None] for name, weight in weights.items()})
    return objective.eval()


def load_snapshots(
    folder: Path, device: str = "cpu"
) -> tuple[dict[int, InferenceModel], Provenance]:
    """Load a run's model at each snapshot, by its update, and the run's settings."""
    tensors, settings = load_tensors(folder / SNAPSHOTS, "snapshots", device)
    by_update = sorted(_by_update(tensors).items())
    return {update: _inference_model(weights, settings) for update, weights in by_update}, settings


def save_settings(folder: Path, settings: Provenance) -> None:
    """Save the settings that a run was trained and evaluated with."""
    write_header(folder / SETTINGS, "run", settings)


def load_run_settings(folder: Path) -> Provenance:
    """Load the settings that a run was trained and evaluated with."""
    return read_header(folder / SETTINGS, "run")


def load_agent(run_folder: str | PathLike[str]) -> Agent:
    """Load an evaluated run's agent, on the CPU, with the planner that it was evaluated with.

    It reads `model.safetensors` and `settings.json`, and needs no simulator. A run with a custom
    backbone runs the code at the path that it names, so load only runs that you trust.
    """
    folder = Path(run_folder)
    weights, trained = load_tensors(folder / MODEL, "model")
    settings = load_run_settings(folder)
    planner, discount = PlannerSettings(**settings["planner"]), settings["training"]["discount"]
    return Agent(Planner(_inference_model(weights, trained), planner, discount))


def _inference_model(weights: Mapping[str, Tensor], settings: Provenance) -> InferenceModel:
    """Build the model that encodes and plans, from one seed's weights."""
    return inference_model(settings["condition"]["backbone"], weights)


def _by_update(snapshots: Mapping[str, Tensor]) -> dict[int, dict[str, Tensor]]:
    """Group tensors named "<update>/<weight>" into the weights of each update."""
    grouped: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in snapshots.items():
        update, weight = name.split("/")
        grouped[int(update)][weight] = tensor
    return grouped
