from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from tqdm import tqdm
from typer import Option

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance, save
from qpwm.streams import stream
from qpwm.tasks.episodes import FrameCodes, PackedHistories
from qpwm.tasks.task import Task
from qpwm.tasks.trust import check_beliefs


def main(
    task: Path,
    histories: Path,
    out: Path,
    part: Literal["train", "heldout"],
    particles: Annotated[int, Option(min=0, help="0 for the exact filter.")] = 0,
    codes: Annotated[Path | None, Option(help="The VAE's, for the particles' likelihood.")] = None,
) -> None:
    """Compute each history's posterior over the hidden state."""
    compiled, packed = load(task, Task), load(histories, PackedHistories)
    made_by = provenance(histories)
    posteriors = compiled.posteriors(
        packed,
        particles,
        stream(made_by["data_seed"], "particles", part),
        load(codes, FrameCodes).codes if codes else None,
        partial(tqdm, desc="histories", mininterval=10),
    )
    if particles and not compiled.always_exact:
        made_by |= (provenance(codes) if codes else {}) | {"beliefs": {"particles": particles}}
        if compiled.custom:
            check_beliefs(compiled, packed, posteriors)
        lost, note, _ = compiled.check_filter(packed, posteriors)
        if note:
            print(note)
        if lost:
            print(
                f"Warning: in {lost:,} of {len(packed):,} histories of {made_by['domain']}, no "
                "particle came near an observation. Raise beliefs.particles."
            )
    save(out, posteriors, made_by)


if __name__ == "__main__":
    script(main)
