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
from qpwm.tasks.task import Splits


def main(
    name: str,
    task: Path,
    worlds: Path,
    settings: str,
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
    if step := compiled.task.step_seconds():
        histories, particles, rollouts = sizes
        each = compiled.task.steps_per_rollout * step
        length = random_histories(compiled.task.simulator, 100, 0)[0].lengths.mean()
        print(
            f"At {1 / step:,.0f} steps per second, {histories:,} histories will take at most about "
            f"{histories * particles * length * step / 60:,.1f} core-minutes to filter and "
            f"{histories * rollouts * each / 60:,.1f} to roll out. "
            "For less, stop now and lower "
            "histories.train, histories.heldout, beliefs.particles or responses.rollouts."
        )
    made_by = {
        "domain": name,
        "task": section.compiled_from()
        | {
            "tests": section.tests,
            "edition": section.edition,
            "checksum": checksum(section.source),
        },
    }
    save(task, compiled.task, made_by)
    save(worlds, Splits({"id": compiled.split}), made_by)


if __name__ == "__main__":
    script(main)
