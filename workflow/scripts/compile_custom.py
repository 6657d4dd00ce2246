from pathlib import Path
from typing import Annotated

from typer import Option

from qpwm.cli import script
from qpwm.plugins import checksum
from qpwm.storage.arrays import save
from qpwm.study.config.loading import parse_section
from qpwm.tasks.collection import random_histories
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.task import Splits, Task


def main(
    name: str,
    settings: str,
    task: Path,
    splits: Path,
    sizes: Annotated[
        tuple[int, int, int], Option(help="Histories, particles and rollouts, for the estimate.")
    ] = (12_000, 1000, 100),
) -> None:
    """Compile a custom task. SETTINGS is its section of the config's `tasks`, as JSON."""
    section = parse_section(TaskSettings, settings)
    compiled = compile_custom(section)
    print(f"{name}: {compiled.how}. Episodes last at most {compiled.task.simulator.horizon} steps.")
    for warning in compiled.warnings:
        print(f"Warning: {warning}")
    _print_expected_time(compiled.task, *sizes)
    recorded = section.compiled_from() | {
        "edition": section.edition,
        "checksum": checksum(section.source),
    }
    made_by = {"domain": name, "task": recorded}
    save(task, compiled.task, made_by)
    save(splits, Splits({"id": compiled.split}), made_by)


def _print_expected_time(task: Task, histories: int, particles: int, rollouts: int) -> None:
    """Say how long the later stages will take, if the task is stepped in plain Python."""
    if not (step_seconds := task.step_seconds()):
        return
    mean_length = random_histories(task.simulator, 100, 0)[0].lengths.mean()
    filtering = histories * particles * mean_length * step_seconds
    rolling_out = histories * rollouts * task.steps_per_rollout * step_seconds
    print(
        f"At {1 / step_seconds:,.0f} steps per second, {histories:,} histories will take at most "
        f"about {filtering / 60:,.1f} core-minutes to filter and {rolling_out / 60:,.1f} to roll "
        "out. For less, stop now and lower "
        "histories.train, histories.heldout, beliefs.particles or responses.rollouts."
    )


if __name__ == "__main__":
    script(main)
