"""`table_histories`: which beliefs the random training histories reach, and how often."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from qpwm.collecting.arrays import belief_labels
from qpwm.envs import codes
from qpwm.study.reports.declarations import Report, from_data
from qpwm.study.reports.table import Row, Table, exactly, pivot, row
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.responses.pairs import equal_shares

TABLE = Report(
    "Belief classes of the training histories",
    "A belief with a small share of the histories gets little supervision, unless the sampler "
    "raises it.",
    needs=from_data(
        lambda settings: settings.domains,
        lambda domain: ["train/posteriors", "train/pairs", *codes(domain)],
    ),
    source="data",
)

_LISTED = 20  # belief classes; the rest are summed
_HEADINGS = {"history_share": "share of histories", "sampler_share": "share of auxiliary batches"}


def table(folders: list[Path], preset: str) -> Table:
    """Tabulate the belief classes of the training histories in each domain's data folder."""
    of_domains, views = [], {}
    for folder in map(DataFolder, folders):
        domain, groups = folder.path.name, folder.training_pairs().groups
        beliefs = folder.task.belief_target.marginals(folder.posteriors("train"))
        of_domains.append(rows := pd.DataFrame(_share_rows(domain, beliefs, groups)))
        named = rows.replace({"quantity": _HEADINGS}).rename(columns={"condition": "belief"})
        heading = f"{domain}, {len(beliefs):,} histories in {groups.max() + 1} groups"
        views[heading] = pivot(named, "belief", "quantity", digits=3)
    data_seed = folder.made_by("train/posteriors")["data_seed"]
    notes = [
        f"Preset {preset}; data seed {data_seed}; no training is involved.",
        "A belief lists the posterior probability of each value of the hidden variable; of "
        "many values, the likeliest three as value:probability.",
    ]
    rows = pd.concat(of_domains).assign(preset=preset, data_seed=data_seed)
    return Table(TABLE.title, rows, views, notes)


def _share_rows(domain: str, beliefs: np.ndarray, groups: np.ndarray) -> Iterator[Row]:
    """Yield each belief's share of the histories, and of the batches that the sampler draws.

    The histories have beliefs [H, V] and k-means groups [H].
    """
    shares = pd.DataFrame({"history_share": 1 / len(groups), "sampler_share": equal_shares(groups)})
    shares = shares.groupby(belief_labels(beliefs)).sum()
    shares = shares.sort_values("history_share", ascending=False, kind="stable")
    if len(shares) > _LISTED:
        shares, rest = shares.iloc[:_LISTED].copy(), shares.iloc[_LISTED:]
        shares.loc[f"{len(rest)} others"] = rest.sum()
    for (belief, quantity), share in shares.stack().items():
        yield row(quantity, domain, belief, "", exactly(share))
