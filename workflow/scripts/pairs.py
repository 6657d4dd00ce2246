from pathlib import Path
from typing import Literal

from qpwm.cli import script
from qpwm.errors import QpwmError
from qpwm.storage.arrays import provenance, save
from qpwm.storage.profiles import load_profiles
from qpwm.streams import stream
from qpwm.tasks.responses.pairing import heldout_pairs, training_pairs


def main(profiles: Path, out: Path, part: Literal["train", "heldout"], count: int) -> None:
    """Cache test distances: in COUNT k-means groups to train on, or of COUNT held-out pairs."""
    made_by = provenance(profiles)
    build = training_pairs if part == "train" else heldout_pairs
    responses = load_profiles(profiles)
    pairs = build(responses, count, stream(made_by["data_seed"], "pairs", part))
    if responses.alike or (pairs.distances.size and not pairs.distances.any()):
        raise QpwmError(
            f"The tests of {made_by['domain']} tell none of these histories apart, so there is no "
            "geometry to learn or measure. table_calibration shows what they miss."
        )
    save(out, pairs, made_by | {"pair_groups" if part == "train" else "heldout_pairs": count})
    if pairs.distances.size:
        print(f"test distances up to {pairs.distances.max():.3f}")
    else:
        print("test distances are left to each batch")


if __name__ == "__main__":
    script(main)
