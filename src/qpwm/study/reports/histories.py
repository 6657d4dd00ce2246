"""`table_histories`: which beliefs the random training histories reach, and how often."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qpwm.collecting.histories import belief_labels
from qpwm.study.reports.files import save_report
from qpwm.study.reports.table import Table, exactly, pivot, row
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.responses.pairs import equal_shares

_LISTED = 20  # belief classes; the rest are summed
_HEADINGS = {"history_share": "share of histories", "sampler_share": "share of auxiliary batches"}


def measure(out: Path, preset: str, data: list[Path]) -> None:
    """Tabulate the belief classes of the training histories, for each domain's DATA folder."""
    domains = {}
    for folder in map(DataFolder, data):
        beliefs = folder.task.belief_target.marginals(folder.posteriors("train"))
        domains[folder.path.name] = beliefs, folder.training_pairs().groups
    seed = folder.made_by("train/posteriors")["data_seed"]
    save_report(out, table(domains, preset, seed), {"preset": preset, "data_seed": seed})


def table(
    domains: Mapping[str, tuple[np.ndarray, np.ndarray]], preset: str, data_seed: int
) -> Table:
    """From each domain's beliefs [H, V] and k-means groups [H]."""
    rows = pd.DataFrame(one for name, data in domains.items() for one in _shares(name, *data))
    named = rows.replace({"quantity": _HEADINGS}).rename(columns={"condition": "belief"})
    views = {
        f"{name}, {len(beliefs):,} histories in {groups.max() + 1} groups": pivot(
            named[named["domain"] == name], "belief", "quantity", digits=3
        )
        for name, (beliefs, groups) in domains.items()
    }
    notes = [
        f"Preset {preset}; data seed {data_seed}; no training is involved.",
        "A belief lists the posterior probability of each value of the hidden variable; of "
        "many values, the likeliest three as value:probability.",
    ]
    rows = rows.assign(preset=preset, data_seed=data_seed)
    return Table("Belief classes of the training histories", rows, views, notes)


def _shares(domain: str, beliefs: np.ndarray, groups: np.ndarray) -> Iterator[dict[str, Any]]:
    shares = pd.DataFrame({"history_share": 1 / len(groups), "sampler_share": equal_shares(groups)})
    shares = shares.groupby(belief_labels(beliefs)).sum()
    shares = shares.sort_values("history_share", ascending=False, kind="stable")
    if len(shares) > _LISTED:
        shares, rest = shares.iloc[:_LISTED].copy(), shares.iloc[_LISTED:]
        shares.loc[f"{len(rest)} others"] = rest.sum()
    for (belief, quantity), share in shares.stack().items():
        yield row(quantity, domain, belief, "", exactly(share))
