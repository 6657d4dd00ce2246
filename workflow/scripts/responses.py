from dataclasses import asdict
from pathlib import Path
from typing import Literal

from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.responses.exact import build_exact_responses
from qpwm.responses.rollouts import build_responses, draws_for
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
    threads: int = 1,
) -> None:
    """Build response profiles. SETTINGS is the config's `responses` section as JSON."""
    section = parse_section(ResponseSettings, settings)
    compiled, beliefs = load(task, Task), load(posteriors, Categoricals)
    tables, tests = compiled.tables, compiled.tests
    made_by = provenance(posteriors)
    made_by["responses"] = asdict(section)
    with profile_writer(out, len(beliefs), tests, section.smoothing, made_by) as write:
        if section.exact:
            build_exact_responses(tables, tests, beliefs, write)
            return
        draws = draws_for(tests, section.rollouts, stream(made_by["data_seed"], "responses", part))
        steps = build_responses(tables, tests, beliefs, draws, write, threads)
    print(f"{len(beliefs) * draws.fork.size:,} rollouts, {steps:,} simulator steps")


if __name__ == "__main__":
    script(main)
