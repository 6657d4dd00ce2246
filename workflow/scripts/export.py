from pathlib import Path

from qpwm.cli import script
from qpwm.reporting.histories import belief_labels
from qpwm.responses.pairing import training_pairs
from qpwm.simulation.episodes import Histories
from qpwm.simulation.streams import stream
from qpwm.simulation.tables import Categoricals
from qpwm.simulation.task import Task
from qpwm.store.arrays import load, provenance
from qpwm.store.exports import save_export
from qpwm.store.profiles import load_profiles


def main(
    task: Path, histories: Path, posteriors: Path, profiles: Path, out: Path, groups: int
) -> None:
    """Put one part's histories and test distances, in so many k-means GROUPS, into a .npz file."""
    compiled, made_by = load(task, Task), provenance(profiles) | {"pair_groups": groups}
    key = stream(made_by["data_seed"], "pairs", "train")  # so that the groups are the workflow's
    pairs = training_pairs(load_profiles(profiles), groups, key)
    beliefs = belief_labels(compiled.belief_target.marginals(load(posteriors, Categoricals)))
    save_export(out, compiled.simulator, load(histories, Histories), pairs, beliefs, made_by)


if __name__ == "__main__":
    script(main)
