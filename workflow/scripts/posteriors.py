from pathlib import Path
from typing import Annotated, Literal

from tqdm import tqdm
from typer import Option

from qpwm.beliefs.exact import exact_posteriors
from qpwm.beliefs.live import live_posteriors
from qpwm.cli import script
from qpwm.errors import QpwmError
from qpwm.simulation.episodes import FrameCodes, Histories
from qpwm.simulation.live import Live
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import OwnTables, Tables
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance, save


def main(
    task: Path,
    histories: Path,
    out: Path,
    part: Literal["train", "heldout"],
    particles: Annotated[int, Option(min=0, help="0 for the exact filter.")] = 0,
    codes: Annotated[Path | None, Option(help="The VAE's, for the particles' likelihood.")] = None,
) -> None:
    """Compute each history's posterior over the hidden state."""
    simulator, seen = load(task, Task).simulator, load(histories, Histories)
    made_by = provenance(histories)
    key = stream(made_by["data_seed"], "particles", part)
    if isinstance(simulator, Live):
        rows = tqdm(range(len(seen)), desc="histories", mininterval=10)
        live = live_posteriors(simulator, seen, particles, key, rows)
        save(out, live, made_by | {"beliefs": {"particles": particles}})
        if lost := live.collapsed.sum():
            print(
                f"Warning: in {lost:,} of {len(seen):,} histories of {made_by['domain']}, no "
                "particle came near an observation. Raise beliefs.particles, or its bandwidth."
            )
        return
    posteriors = exact_posteriors(simulator, seen)
    if particles and not isinstance(simulator, OwnTables):
        from qpwm.beliefs.particles import agreement, log_likelihoods, particle_posteriors

        if not isinstance(simulator, Tables):
            raise QpwmError("The particle filter needs a finite task. Leave out --particles.")
        likelihoods = log_likelihoods(simulator, load(codes, FrameCodes).codes if codes else None)
        exact = posteriors
        posteriors = particle_posteriors(simulator, seen, likelihoods, particles, key)
        made_by |= (provenance(codes) if codes else {}) | {"beliefs": {"particles": particles}}
        print(agreement(posteriors, exact))
    save(out, posteriors, made_by)
    print(f"{len(posteriors):,} posteriors")


if __name__ == "__main__":
    script(main)
