from pathlib import Path
from typing import Any

from qpwm.cli import script
from qpwm.collecting.arrays import export_arrays
from qpwm.collecting.expected import exact_arrays
from qpwm.collecting.histories import Histories
from qpwm.storage.arrays import load, provenance
from qpwm.storage.older import OUTDATED
from qpwm.storage.profiles import load_profiles
from qpwm.streams import stream
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.responses.pairing import training_pairs, with_matrix
from qpwm.tasks.task import Task
from qpwm.tasks.trust import calibration_warnings, filter_warnings


def main(
    task: Path, histories: Path, posteriors: Path, profiles: Path, out: Path, groups: int
) -> None:
    """Put one part's histories and test distances, in so many k-means GROUPS, into a .npz file."""
    compiled = load(task, Task)
    made_by: dict[str, Any] = provenance(profiles) | {"pair_groups": groups}
    key = stream(made_by["data_seed"], "pairs", "train")  # so that the groups are the workflow's
    packed, beliefs = load(histories, PackedHistories), load(posteriors, Categoricals)
    responses = load_profiles(profiles)
    pairs = with_matrix(training_pairs(responses, groups, key), responses, "An export")
    warnings = [
        *filter_warnings(compiled, packed, beliefs, made_by),
        *calibration_warnings(compiled, made_by),
    ]
    if compiled.custom and "edition" not in made_by["task"]:
        warnings.insert(0, OUTDATED)
    arrays = export_arrays(compiled, packed, responses, pairs, beliefs, warnings)
    Histories(arrays | exact_arrays(compiled, packed), made_by).save(out)
    for warning in warnings:
        print(f"Warning: {warning}")


if __name__ == "__main__":
    script(main)
