from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.responses.building import build_profiles
from qpwm.settings import ResponseSettings
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.profiles import profile_writer


def main(
    task: Path,
    posteriors: Path,
    out: Path,
    part: Literal["train", "heldout"],
    settings: str,
    shard: Annotated[int, Option(min=0, help="Which share of the histories to build.")] = 0,
    shards: Annotated[int, Option(min=1)] = 1,
    threads: int = 1,
) -> None:
    """Build response profiles. SETTINGS is the config's `responses` section as JSON."""
    section = parse_section(ResponseSettings, settings)
    compiled, beliefs = load(task, Task), load(posteriors, Categoricals)
    beliefs = beliefs.take(slice(*(len(beliefs) * i // shards for i in (shard, shard + 1))))
    made_by = provenance(posteriors)
    made_by["responses"] = asdict(section)
    key = stream(made_by["data_seed"], "responses", part)
    with profile_writer(out, len(beliefs), compiled, section, made_by) as write:
        steps = build_profiles(compiled, beliefs, section, key, write, threads)
    print(f"{len(beliefs):,} profiles, {steps:,} simulator steps")


if __name__ == "__main__":
    script(main)
