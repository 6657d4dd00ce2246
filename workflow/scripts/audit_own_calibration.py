from dataclasses import asdict
from pathlib import Path

import pandas as pd

from qpwm.analysis.own_calibration import audited_beliefs, uniform_pairs, witnesses
from qpwm.cli import script
from qpwm.config import parse_section
from qpwm.settings import ResponseSettings
from qpwm.simulation.live import Live
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import OwnTables
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.frames import save_audit


def main(
    data: Path, out: Path, pairs: int, responses: str, histories: int, particles: int, seed: int
) -> None:
    """Pair test distances with gaps in Q* on a user's task, and find the worst misses.

    A task that is not finite is audited on at most HISTORIES, each filtered with PARTICLES.
    """
    build, key = parse_section(ResponseSettings, responses), stream(seed, "calibration")
    task, made_by = load(data / "task.zarr", Task), provenance(data / "task.zarr")
    assert isinstance(task.simulator, Live | OwnTables)
    audited = audited_beliefs(task, build, histories, particles, key)
    uniform = pd.DataFrame({"sample": "uniform", **uniform_pairs(audited, pairs, key)})
    worst = pd.DataFrame(witnesses(audited, task.simulator.action_names)).assign(sample="witness")
    made_by |= {"data_seed": seed, "calibration": {"pairs": pairs}, "responses": asdict(build)}
    save_audit(out, pd.concat([uniform, worst]).assign(domain=made_by["domain"]), made_by, [])


if __name__ == "__main__":
    script(main)
