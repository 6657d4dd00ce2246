"""`table_reliability`, appendix D: whether the test metric repeats, and how well it embeds.

The second estimate has a fresh filter and fresh rollouts, and the same VAE. SMACOF embeds the
histories in as many dimensions as the latent has, and its best restart is scored as IQD is.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from qpwm.envs import codes
from qpwm.metrics.correlation import pearson
from qpwm.metrics.iqd import chance_iqd, iqd
from qpwm.streams import stream
from qpwm.study.config.suite import WITH_CUE
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit, heldout
from qpwm.study.reports.results import Results
from qpwm.study.reports.table import Table, pivot
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.responses.pairing import all_distances, pair_distances
from qpwm.tasks.responses.pairs import HeldoutPairs
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Task

AUDIT = Audit(
    stores=lambda domain: [
        *heldout("histories", "posteriors", "profiles", "pairs")(domain),
        *codes(domain),
    ],
    arguments=lambda settings: [
        settings.beliefs.particles,
        settings.model.latent,
        settings.reliability.restarts,
    ],
)
TABLE = Report(
    "Reliability of the test metric",
    "An r near 1 means that a second build gives the same distances, and the stress is an IQD that "
    "this latent size could reach.",
    from_audit("reliability", domains_among(*WITH_CUE)),
)

_ITERATIONS, _TOLERANCE = 300, 1e-5  # the latter on the relative fall in stress
_RELIABILITY = {
    "particle_vs_exact_r": "particles against exact, r",
    "particle_vs_exact_kl": "particles against exact, KL",
    "split_half_r": "split-half r",
    "smacof_stress": "SMACOF stress",
    "iqd_chance": "chance IQD",
}


def measure(data: Path, out: Path, particles: int, dimensions: int, restarts: int) -> None:
    """Estimate the held-out test metric again from fresh particles, and embed it with SMACOF."""
    folder = DataFolder(data)
    made_by, pairs = folder.made_by("heldout/pairs"), folder.heldout_pairs()
    key, found = stream(made_by["data_seed"], "reliability"), {"domain": made_by["domain"]}
    if not folder.task.always_exact:
        frame_codes = folder.codes().codes if "vae" in made_by else None
        build, seen = ResponseSettings(**made_by["responses"]), folder.histories("heldout")
        r, fresh = replication(folder.task, seen, pairs, frame_codes, particles, build, key)
        if "beliefs" in made_by:  # the stored ones came from particles too
            found["split_half_r"] = r
        else:
            found["particle_vs_exact_r"] = r
            found["particle_vs_exact_kl"] = mean_kl(fresh, folder.posteriors("heldout"))
    found["smacof_stress"] = smacof_stress(
        folder.profiles("heldout"), pairs, dimensions, restarts, key
    )
    found["iqd_chance"] = chance_iqd(pairs.distances)
    sizes = {"particles": particles, "dimensions": dimensions, "restarts": restarts}
    save_audit(out, pd.DataFrame([found]), made_by | {"reliability": sizes}, [])


def replication(
    task: Task,
    histories: PackedHistories,
    pairs: HeldoutPairs,
    frame_codes: np.ndarray | None,
    particles: int,
    build: ResponseSettings,
    key: int,
) -> tuple[float, Categoricals]:
    """Estimate the pairs' test distances again, from a fresh filter and fresh rollouts.

    Returns Pearson's r with the stored distances, and the fresh beliefs.
    """
    fresh = task.posteriors(histories, particles, stream(key, "particles"), frame_codes)
    distances = pair_distances(task.profiles(fresh, build, stream(key, "responses")), pairs.rows)
    return float(pearson(distances, pairs.distances)), fresh


def mean_kl(approximate: Categoricals, exact: Categoricals) -> float:
    """Give the mean over histories of KL(approximate || exact), in nats.

    It is infinite if an approximate belief has mass where the exact one has none.
    """
    total = 0.0
    for history in range(len(exact)):
        truth = exact.row(history)
        for state, p in approximate.row(history).items():
            total += p * np.log(p / truth[state]) if state in truth else np.inf
    return max(0.0, float(total) / len(exact))


def smacof(
    distances: np.ndarray, counts: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, float]:
    """Improve an embedding of distances by SMACOF, and return it with its raw stress.

    Point i stands for `counts[i]` equal ones. So these are the steps on the full matrix with its
    repeats, at the cost of the distinct rows.
    """
    before = np.inf
    for _ in range(_ITERATIONS):
        gram = points @ points.T
        fitted = np.sqrt((gram.diagonal() + gram.diagonal()[:, None] - 2 * gram).clip(0))
        stress = float(counts @ np.square(fitted - distances) @ counts) / 2
        if stress >= before * (1 - _TOLERANCE):
            break
        pull = np.divide(distances, fitted, np.zeros_like(fitted), where=fitted > 0) * counts
        points = (pull.sum(1, keepdims=True) * points - pull @ points) / counts.sum()
        before = stress
    return points, stress


def smacof_stress(
    profiles: Profiles, pairs: HeldoutPairs, dimensions: int, restarts: int, key: int
) -> float:
    """Embed the histories' test distances, and give the best restart's IQD on the pairs."""
    vectors, classes, counts = np.unique(
        profiles.vectors(), axis=0, return_inverse=True, return_counts=True
    )
    distances, rng = all_distances(vectors).astype(float), np.random.default_rng(key)
    starts = (rng.normal(size=(len(vectors), dimensions)) for _ in range(restarts))
    fits = (smacof(distances, counts, start) for start in starts)
    points, _ = min(fits, key=lambda fit: fit[1])
    first, second = points[classes[pairs.rows.T]]
    return iqd(np.linalg.norm(first - second, axis=1), pairs.distances).value


def table(results: Results) -> Table:
    """Tabulate each domain's agreement between two builds, and its SMACOF stress."""
    rows, sizes = results.audit_rows(_RELIABILITY), results.settings["reliability"]
    view = pivot(rows.replace({"quantity": _RELIABILITY}), "domain", "quantity", digits=4)
    notes = [
        f"A fresh filter of {sizes['particles']:,} particles and fresh rollouts estimate the "
        "held-out pairs' test distances again. r is Pearson's correlation with the stored ones: "
        "from exact inference, or in split-half from another filter. KL is the mean of "
        "KL(particles, exact) in nats. A finite custom task has neither: nothing in it is sampled.",
        f"SMACOF embeds all held-out histories in {sizes['dimensions']} dimensions. The best of "
        f"{sizes['restarts']} restarts is scored as IQD is, on the same pairs. It is a reference, "
        "not a lower bound.",
    ]
    return Table(TABLE.title, rows, {"held-out histories": view}, results.notes() + notes)
