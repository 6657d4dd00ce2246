from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.plugins import checksum
from qpwm.settings import TaskSettings
from qpwm.simulation.live import Live
from qpwm.store.arrays import save
from qpwm.study.own_tasks import compile_own, live_seconds


def main(
    name: str,
    task: Path,
    worlds: Path,
    settings: str,
    sizes: Annotated[
        tuple[int, int, int], Option(help="Histories, particles and rollouts, for the estimate.")
    ] = (12_000, 1000, 100),
) -> None:
    """Compile a user's task. SETTINGS is its section of the config's `tasks`, as JSON."""
    own = parse_section(TaskSettings, settings)
    compiled = compile_own(own)
    print(f"{name}: {compiled.how}.")
    if isinstance(compiled.task.simulator, Live):
        (histories, particles, rollouts), each = sizes, live_seconds(compiled.task)
        print(
            f"At {1 / each.step:,.0f} steps per second, {histories:,} histories will take about "
            f"{histories * particles * each.filter / 60:,.1f} core-minutes to filter and "
            f"{histories * rollouts * each.responses / 60:,.1f} to roll out. For less, stop now "
            "and lower histories.train, histories.heldout, beliefs.particles or responses.rollouts."
        )
    made_by = {"domain": name, "task": asdict(own) | {"checksum": checksum(own.source)}}
    save(task, compiled.task, made_by)
    save(worlds, compiled.worlds, made_by)


if __name__ == "__main__":
    script(main)
