import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path
from time import monotonic
from typing import Annotated, Literal

import pandas as pd
from tqdm import tqdm
from typer import Argument, Option

from qpwm import QpwmError
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.models.devices import use_device
from qpwm.objectives import is_supervised
from qpwm.objectives.objective import Supervision
from qpwm.plugins import checksum, is_code
from qpwm.responses.pairs import TrainingPairs
from qpwm.settings import Recipe
from qpwm.simulation.episodes import Episodes, Histories, Origins
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.checkpoints import Checkpoint
from qpwm.store.frames import load_frames, run_columns, save_frame
from qpwm.store.profiles import load_profiles
from qpwm.store.runs import save_weights
from qpwm.study.controls import Sources, transformed
from qpwm.training.batches import Experience
from qpwm.training.trainer import Diverged, Trainer


def main(
    data: Annotated[Path, Argument(help="A domain's data folder.")],
    name: Annotated[str, Argument(help="The condition's name, for tables.")],
    settings: Annotated[str, Argument(help="JSON with `condition`, `model` and `training`.")],
    runs: Annotated[list[Path], Argument(help="Output folders, each named after its seed.")],
    selection: Annotated[Path | None, Option(help="A sweep's result, for the coefficient.")] = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    threads: int = 1,
    checkpoint_seconds: Annotated[float, Option(help="Time between checkpoints.")] = 300,
) -> None:
    """Train one condition for a stack of seeds. A job that was stopped resumes by itself."""
    if not all(run.name.isdecimal() for run in runs):
        raise QpwmError("Name each run's folder after its seed, as in runs/gridworld/qp/1/10.")
    recipe, seeds = parse_section(Recipe, settings), [int(run.name) for run in runs]
    if selection:
        chosen = load_frames([selection])[1][0]["coefficient"]
        recipe = replace(recipe, condition=replace(recipe.condition, coefficient=chosen))
    on = use_device(device, threads, recipe.training.precision)

    task, inputs = load(data / "task.zarr", Task), [data / "train/replay.zarr"]
    experience, supervision = Experience.of(task, load(inputs[0], Episodes)), None
    if is_supervised(recipe.condition.objective):
        inputs.append(data / "train/pairs.zarr")
        plain = Supervision.of(
            task,
            load(data / "train/histories.zarr", Histories),
            load(data / "train/posteriors.zarr", Categoricals),
            load_profiles(data / "train/profiles.zarr"),
            load(inputs[1], TrainingPairs),
        )
        sources = Sources(task, provenance(inputs[1]), lambda: load(data / "origins.zarr", Origins))
        supervision = transformed(recipe.condition, plain, sources)

    trainer = Trainer(recipe, seeds, experience, supervision, on)
    source = recipe.condition.objective or ""
    own_code = {"objective_file": checksum(source)} if is_code(source) else {}
    checkpoint = Checkpoint(runs[0], recipe, seeds, experience, supervision, *own_code.values())
    if state := checkpoint.load():
        trainer.restore(state)
        print(f"Resuming from update {trainer.done}", flush=True)
    elif checkpoint.path.exists():
        print(f"Starting afresh: {checkpoint.path} is from other settings, seeds or data")
    try:
        _train(trainer, checkpoint, checkpoint_seconds, f"{data.name} {name} {seeds}")
    except Diverged as error:
        raise QpwmError(f"No model was written to {runs[0].parent}. {error}") from None

    for m, (run, seed) in enumerate(zip(runs, seeds, strict=True)):
        made_by = provenance(*inputs) | asdict(recipe) | {"name": name, "seed": seed}
        made_by |= {"selected": selection is not None, "device": on.type, **own_code}
        snapshots = {key: stack[m] for key, stack in trainer.snapshots.items()}
        save_weights(run, snapshots, trainer.head(m), made_by)
        losses = pd.DataFrame(trainer.losses(m), columns=["update", "term", "value"])
        save_frame(run / "losses.parquet", run_columns(losses, made_by), made_by)


def _train(trainer: Trainer, checkpoint: Checkpoint, seconds: float, label: str) -> None:
    """Saves every so many seconds, and before it obeys SIGTERM or Ctrl-C."""
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: stops.append(number))
    updates, saved = trainer.recipe.training.updates, monotonic()
    with tqdm(desc=label, total=updates, initial=trainer.done, mininterval=5) as bar:
        for done in trainer.run():
            stopping = bool(stops)
            if (stopping or monotonic() - saved >= seconds) and done < updates:
                checkpoint.save(trainer.state())
                saved = monotonic()
                if stopping:
                    sys.exit(f"\nStopped at update {done}. The same command goes on from there.")
            if trainer.logged_at[-1:] == [done]:
                bar.set_postfix(loss=f"{trainer.log[-1][0].mean():.3f}", refresh=False)
            bar.update()


if __name__ == "__main__":
    script(main)
