from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from qpwm.cli import script
from qpwm.errors import QpwmError
from qpwm.plugins import checksum
from qpwm.storage.arrays import load, provenance, save
from qpwm.streams import stream
from qpwm.study.config.loading import parse_section
from qpwm.tasks.collection import collect_replay
from qpwm.tasks.settings import ReplaySettings, TaskSettings
from qpwm.tasks.task import Task


def main(
    task: Path,
    out: Path,
    part: Literal["train", "validation"],
    seed: int,
    settings: str,
    policy: Annotated[str | None, Option(help="A custom task's, as file.py:Name.")] = None,
) -> None:
    """Play the offline episodes. SETTINGS is the config's `replay` section as JSON."""
    section, compiled = parse_section(ReplaySettings, settings), load(task, Task)
    made_by: dict[str, Any] = provenance(task) | {"data_seed": seed, "replay": asdict(section)}
    custom = None
    if policy:
        from qpwm.tasks.gym.replay_policy import replay_policy  # which imports scipy

        if "task" not in made_by:
            raise QpwmError("A built-in task has built-in experts. Leave out --policy.")
        source = TaskSettings(
            **{key: made_by["task"][key] for key in ("source", "arguments", "horizon")}
        )
        custom = replay_policy(policy, source, compiled.simulator, stream(seed, "policy", part))
        made_by["policy"] = {"source": policy, "checksum": checksum(policy)}
    replay = collect_replay(compiled, section, seed, part, custom)
    save(out, replay, made_by)
    print(f"{len(replay.histories):,} episodes, {len(replay.rewards):,} steps")


if __name__ == "__main__":
    script(main)
