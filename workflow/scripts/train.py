import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path
from time import monotonic
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Option

from qpwm import QpwmError
from qpwm.cli import DeviceOption, script
from qpwm.plugins import checksum
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.objectives import is_supervised
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.study.agent.training.trainer import Diverged, Trainer
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.controls.transforms import Sources, transformed
from qpwm.study.storage.checkpoints import Checkpoint
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.edition import SAMPLED, samples_histories
from qpwm.study.storage.runs import save_weights


def main(
    data: Annotated[Path, Argument(help="A domain's data folder.")],
    name: Annotated[str, Argument(help="The condition's name, for tables.")],
    settings: Annotated[str, Argument(help="JSON with `condition`, `model` and `training`.")],
    runs: Annotated[list[Path], Argument(help="Output folders, each named after its seed.")],
    selection: Annotated[Path | None, Option(help="A sweep's result, for the coefficient.")] = None,
    device_name: DeviceOption = "auto",
    threads: int = 1,
    checkpoint_seconds: Annotated[float, Option(help="Time between checkpoints.")] = 300,
) -> None:
    """Train one condition for a stack of seeds. A job that was stopped resumes by itself."""
    if not all(run.name.isdecimal() for run in runs):
        raise QpwmError("Name each run's folder after its seed, as in runs/gridworld/qp/1/10.")
    config, seeds = parse_section(TrainingConfig, settings), [int(run.name) for run in runs]
    if selection:
        from qpwm.study.storage.frames import load_settings_of

        chosen = load_settings_of(selection)["coefficient"]
        config = replace(config, condition=replace(config.condition, coefficient=chosen))
    device = use_device(device_name, threads, config.training.precision)

    folder, stores = DataFolder(data), ["train/replay"]
    experience, supervision = Experience.of(folder.task, folder.replay("train")), None
    if is_supervised(config.condition.objective):
        stores.append("train/pairs")
        targets = folder.posteriors("train"), folder.profiles("train"), folder.training_pairs()
        plain = Supervision.of(folder.task, folder.histories("train"), *targets)
        sources = Sources(folder.task, folder.made_by("train/pairs"), folder.origins)
        supervision = transformed(config.condition, plain, sources)

    trainer = Trainer(config, seeds, experience, supervision, device)
    code = {f"{part}_file": checksum(source) for part, source in config.condition.files().items()}
    if samples_histories(asdict(config.condition)):
        code[SAMPLED] = True
    checkpoint = Checkpoint(runs[0], config, seeds, experience, supervision, *code.values())
    if state := checkpoint.load():
        trainer.restore(state)
        print(f"Resuming from update {trainer.done}", flush=True)
    elif checkpoint.path.exists():
        print(f"Starting afresh: {checkpoint.path} is from other settings, seeds or data")
    try:
        _train(trainer, checkpoint, checkpoint_seconds, f"{data.name} {name} {seeds}")
    except Diverged as error:
        raise QpwmError(f"No model was written to {runs[0].parent}. {error}") from None

    import pandas as pd  # only now, so that it adds nothing to the peak of memory

    from qpwm.study.storage.frames import run_columns, save_frame

    for member, (run, seed) in enumerate(zip(runs, seeds, strict=True)):
        made_by = folder.made_by(*stores) | asdict(config) | {"name": name, "seed": seed}
        made_by |= {"selected": selection is not None, "device": device.type, **code}
        snapshots = {key: stack[member] for key, stack in trainer.snapshots.items()}
        save_weights(run, snapshots, trainer.head(member), made_by)
        losses = pd.DataFrame(trainer.losses(member), columns=["update", "term", "value"])
        save_frame(run / "losses.parquet", run_columns(losses, made_by), made_by)


def _train(trainer: Trainer, checkpoint: Checkpoint, seconds: float, label: str) -> None:
    """Run the updates, with a checkpoint every so many `seconds` and on SIGTERM or Ctrl-C."""
    stops: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: stops.append(number))
    updates, saved = trainer.config.training.updates, monotonic()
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
