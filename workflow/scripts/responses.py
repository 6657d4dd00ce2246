from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance
from qpwm.storage.profiles import profile_writer
from qpwm.streams import stream
from qpwm.study.config.loading import parse_section
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Task
from qpwm.tasks.trust import calibration_warnings, settings_for_random_play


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
    start, stop = len(beliefs) * shard // shards, len(beliefs) * (shard + 1) // shards
    beliefs = beliefs.take(slice(start, stop))
    made_by = provenance(posteriors)
    made_by["responses"] = asdict(section)
    key = stream(made_by["data_seed"], "responses", part)
    if compiled.custom and not compiled.always_exact:
        # Take more rollouts if the distances need them. Every shard and part takes as many.
        sizes = made_by["beliefs"]["particles"], made_by["histories"]["heldout"]
        trial = stream(made_by["data_seed"], "reliability")
        section = settings_for_random_play(compiled, section, *sizes, trial)
        made_by["rollouts_taken"] = section.rollouts
    if compiled.sees_rewards and part == "heldout" and shard == 0:
        for warning in calibration_warnings(compiled, made_by):  # which refuses blind tests
            print(f"Warning: {warning}")
    with profile_writer(out, len(beliefs), compiled, section, made_by) as write:
        steps = compiled.build_responses(beliefs, section, key, write, threads)
    print(f"{len(beliefs):,} profiles, {steps:,} simulator steps")


if __name__ == "__main__":
    script(main)
