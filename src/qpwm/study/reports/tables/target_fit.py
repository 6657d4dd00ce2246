"""`table_target_fit`: how well each auxiliary head fits its own target on held-out histories.

A log-likelihood depends on its units, so only its gap to the prior compares with the paper's.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import entropy, multivariate_normal
from torch import Tensor

from qpwm.metrics.correlation import spearman
from qpwm.metrics.iqd import iqd_columns
from qpwm.storage.files import Provenance
from qpwm.streams import stream
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode, latent_distances
from qpwm.study.agent.objectives.bds import MIN_SCALE, BeliefDistillation
from qpwm.study.agent.objectives.md import MetricDecoding
from qpwm.study.agent.objectives.objective import Objective, Supervision
from qpwm.study.agent.objectives.tr import OutcomeRegression
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit, heldout
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared import chance
from qpwm.study.reports.table import Row, Table, contrast_row, exactly, pivot, row
from qpwm.study.storage.audits import audit_models
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.runs import load_head
from qpwm.study.workflow.layout import terminal_runs
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.responses.pairing import training_pairs
from qpwm.tasks.responses.pairs import HeldoutPairs
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import BeliefTarget, Task

AUDIT = Audit(
    stores=heldout("histories", "posteriors", "profiles", "pairs"),
    runs=lambda settings, domain: terminal_runs(settings, [domain], ["tr", "md", "bds", "qp"]),
)
TABLE = Report(
    "Fit to each method's own target",
    "A head has learned its target if it is near split-half, or well below the constant or prior "
    "guess.",
    from_audit("target_fit", domains_among("gridworld")),
)

# quantity: (method, heading, reference, the reference's column)
_FITS = {
    "response_tv": ("tr", "total variation from the response", "split-half", "split_half_tv"),
    "decode_rmse": ("md", "RMSE of the decoded distance", "constant", "constant_rmse"),
    "decode_rho": ("md", "Spearman's rho of the decoded distance", "", ""),
    "posterior_nll": ("bds", "NLL of the posterior, in nats", "prior", "prior_nll"),
}
_FIT_NOTES = [
    "All on held-out histories. Brackets are 95% bootstrap intervals over seeds; the IQD "
    "difference is paired.",
    "split-half compares two independent builds with half of the rollouts each. constant and prior "
    "are the best single distance and the best single Gaussian for these histories. The NLL is a "
    "log density over coordinates scaled to [-1, 1], and can be negative. For a custom task it "
    "and its prior are over categories.",
    chance.NOTE,
]


def measure(data: Path, out: Path, runs: list[Path]) -> None:
    """Measure how well the auxiliary heads of RUNS fit their targets on held-out histories."""
    folder = DataFolder(data)
    task, made_by, pairs = folder.task, folder.made_by("heldout/pairs"), folder.heldout_pairs()
    histories, posteriors = folder.histories("heldout"), folder.posteriors("heldout")
    profiles = folder.profiles("heldout")
    targets = Supervision.of(task, histories, posteriors, profiles, training_pairs(profiles, 1, 0))
    build, key = ResponseSettings(**made_by["responses"]), stream(made_by["data_seed"], "halves")
    references = {
        "split_half_tv": split_half_tv(task, posteriors, build, key),
        "constant_rmse": pairs.distances.std(),
        "prior_nll": prior_nll(task.belief_target, targets.beliefs),
    }

    def fit(model: InferenceModel, _: Provenance, run: Path) -> list[dict[str, float]]:
        """Measure one run's head and IQD, beside the scores of the trivial predictors."""
        latents = encode(model, task.simulator.observations, histories)
        found = head_fit(load_head(run, targets), latents, pairs)
        return [found | iqd_columns(latent_distances(latents, pairs), pairs.distances) | references]

    audit_models(out, runs, made_by, fit)


@torch.no_grad()
def head_fit(objective: Objective, latents: Tensor, pairs: HeldoutPairs) -> dict[str, float]:
    """Score an objective's head on latents [H, Z]. An objective with no head gets no score.

    It has one seed's weights, and the targets of these histories.
    """
    if isinstance(objective, OutcomeRegression):
        predicted = objective.log_probabilities(latents[None])[0].exp()
        return {
            "response_tv": total_variation(predicted.mT.numpy(), objective.responses.mT.numpy())
        }
    if isinstance(objective, MetricDecoding):
        decoded = torch.cat(list(objective.decoded(latents[None], torch.tensor(pairs.rows.T))), 1)
        return {
            "decode_rmse": float(np.sqrt(np.mean((decoded[0].numpy() - pairs.distances) ** 2))),
            "decode_rho": float(spearman(decoded[0].numpy(), pairs.distances)),
        }
    if isinstance(objective, BeliefDistillation):
        terms = objective(latents[None], torch.arange(len(latents))[None], torch.empty(0))
        return {"posterior_nll": terms["auxiliary"].item()}
    return {}


def total_variation(first: np.ndarray, second: np.ndarray) -> float:
    """Give the mean total variation between two sets of responses, each [H, T, K]."""
    return float(np.abs(first - second).sum(2).mean() / 2)


def split_half_tv(task: Task, posteriors: Categoricals, build: ResponseSettings, key: int) -> float:
    """Give the total variation between two builds of the responses, of half the rollouts each.

    It is NaN for tests whose outcomes are scalars.
    """
    if task.tests.outcome_values is None:
        return np.nan
    half = replace(build, rollouts=max(1, build.rollouts // 2))
    first, second = (task.profiles(posteriors, half, stream(key, i)) for i in range(2))
    return total_variation(first.targets(), second.targets())


def prior_nll(target: BeliefTarget, beliefs: np.ndarray) -> float:
    """Give the NLL of the one distribution, of the head's form, that best fits beliefs [H, V]."""
    prior, values = beliefs.mean(0), target.values
    if target.head != "gaussian":
        return float(entropy(prior)) if target.head == "categorical" else np.nan
    covariance = np.cov(values.T, aweights=prior, ddof=0)
    np.fill_diagonal(covariance, covariance.diagonal().clip(MIN_SCALE**2))
    return float(-prior @ multivariate_normal(prior @ values, covariance).logpdf(values))


def table(results: Results) -> Table:
    """Tabulate each head's fit beside a trivial predictor's, and MD's IQD beside QP's."""
    rows = pd.DataFrame(
        fit for domain in results.values("domain") for fit in _domain_rows(results, domain)
    )
    headings = {quantity: heading for quantity, (_, heading, _, _) in _FITS.items()}
    measures = rows["quantity"].replace(headings | chance.HEADINGS | {"iqd_difference": "IQD"})
    named = rows.assign(measure=measures + ": " + rows["condition"]).groupby("domain", sort=False)
    views = {domain: pivot(cells, "measure", "domain", 3) for domain, cells in named}
    notes = results.notes() + _FIT_NOTES
    return Table(TABLE.title, rows.assign(**results.stamp()), views, notes)


def _domain_rows(results: Results, domain: str) -> Iterator[Row]:
    """Yield one domain's fits with their references, and then the IQD of MD and of QP."""
    audit = select(results.audit, domain=domain)
    for quantity, (method, _, reference, column) in _FITS.items():
        if quantity not in audit or audit[quantity].isna().all():  # TR on scalar outcomes
            continue
        yield row(
            quantity, domain, method, "", results.mean(select(audit, condition=method), quantity)
        )
        if reference:
            yield row(quantity, domain, reference, "", exactly(audit[column].iloc[0]))
    iqd = {name: results.matched(select(audit, condition=name), "iqd") for name in ("md", "qp")}
    for name in iqd:
        yield from chance.iqd_rows(results, select(audit, condition=name), domain, name)
    gap = results.interval(iqd["md"] - iqd["qp"])
    yield contrast_row("iqd_difference", domain, "md", "qp", "", gap)
