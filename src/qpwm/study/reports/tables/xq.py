"""`table_xq` and `figure_xq`: the explanation quality of CartPole's simulator and models."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from qpwm.plotting import canvas
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.models.diagnostics import filtered_states
from qpwm.study.config.settings import Settings
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared.xq_battery import (
    PUSHES,
    TOLERANCE,
    Predictor,
    battery,
    filtered,
    simulated,
)
from qpwm.study.reports.style import finish, line_style
from qpwm.study.reports.table import Row, Table, exactly, pivot, row
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import run_columns
from qpwm.study.storage.runs import load_models
from qpwm.study.workflow.layout import Run, terminal_runs
from qpwm.tasks.episodes import PackedHistories
from qpwm.xq.model.executable import Scoring
from qpwm.xq.model.plot import label_budgets
from qpwm.xq.score import COMPONENTS


def _runs_with_a_decoder(settings: Settings, domain: str) -> list[Run]:
    """List the runs of the study's RSSM conditions, whose decoders can predict the pole's spin."""
    names = [name for name in settings.conditions if settings.definitions[name].backbone == "rssm"]
    return terminal_runs(settings, [domain], names)


AUDIT = Audit(
    runs=_runs_with_a_decoder, arguments=lambda settings: [settings.xq.samples, settings.data_seed]
)
TABLE = Report(
    "Explanation quality",
    "A is the product of four scores from 0 to 1. A correct predictor loses on HtV and R too, so S "
    "and CC say what is wrong with one.",
    from_audit("xq", domains_among("cartpole", added=False)),
)
FIGURE = Report(
    "The cost of a prediction",
    "A line further down and left reaches the same precision sooner.",
    TABLE.needs,
)

_SCORES = {**{f"xq_{name.lower()}": name for name in COMPONENTS}, "xq": "XQ", "xq_attainment": "A"}
_DETAILS = {
    "elasticity": ("elasticities, as a mean over seeds", 3),
    "S": ("stiffness: the share of seeds whose elasticity is in its band", 2),
    "CC": ("consistency: the share of seeds that pass each intervention", 2),
}
_REFERENCES = {"simulator": "-", "exact-filter": "--"}
_NOTES = [
    "Each predictor sees 20 steps made under the inputs, and predicts how 4 pushes change the "
    "pole's spin. simulator knows the mass. exact-filter has the true equations and infers the "
    "mass among those of training, as a perfect model would.",
    "Scores are means over seeds, with 95% bootstrap intervals. A is the product of the four, and "
    "XQ its logarithm in nats, for each seed; one A of 0 makes the mean XQ -inf.",
    "A band runs from half to twice the elasticity of the small-angle equations. A model that "
    "ignores its inputs is hard to vary too, so read HtV beside S.",
]


def measure(data: Path, out: Path, samples: int, data_seed: int, runs: list[Path]) -> None:
    """Score the explanation quality of CartPole's simulator, its exact filter and these RUNS."""
    use_device("cpu", threads=1)
    task, (models, trained) = DataFolder(data).task, load_models(runs)
    frames = [
        pd.DataFrame(_xq_records(predictor, samples, seed)).assign(
            domain="cartpole", condition=name, seed=seed
        )
        for name, predictor in (("simulator", simulated), ("exact-filter", partial(filtered, task)))
        for seed in dict.fromkeys(run["seed"] for run in trained)
    ]
    for model, run in zip(models, trained, strict=True):
        rows = _xq_records(partial(imagined, model), samples, run["seed"])
        frames.append(run_columns(pd.DataFrame(rows), run))
    made_by = {"data_seed": data_seed, "xq": {"samples": samples, "tolerance": TOLERANCE}}
    save_audit(out, pd.concat(frames), made_by, trained)


def imagined(
    model: InferenceModel, seen: PackedHistories, action: int, _: float, rng: np.random.Generator
) -> np.ndarray:
    """Predict the states after each push by imagining with a world model. This is a `Predictor`."""
    latents, states = filtered_states(model, np.zeros(0), seen), []
    for _ in range(PUSHES):
        latents = model.imagine(latents, torch.full((len(seen),), action))
        states.append(model.decoded(latents).double().numpy())
    return np.array(states)


def _xq_records(predictor: Predictor, samples: int, seed: int) -> Iterator[dict[str, Any]]:
    """Score a predictor, and yield its scores, findings, elasticities and costs as audit rows."""
    model = battery(predictor)
    scoring = Scoring(model, samples, seed)
    report = scoring.report()
    scores = {name: getattr(report, name) for name in COMPONENTS}
    for name, value in (scores | {"XQ": report.xq, "A": report.attainment}).items():
        yield {"kind": "score", "subject": name, "value": value}
    for finding in report.findings:
        checked = {"kind": finding.component, "subject": finding.subject}
        yield checked | {"value": finding.score, "detail": finding.detail}
    for name, (low, high) in model.bands.items():
        subject = f"{name}, in [{low:.3f}, {high:.3f}]"
        yield {"kind": "elasticity", "subject": subject, "value": scoring.elasticities[name].value}
    for budget, seconds, standard_error in scoring.curve():
        yield {"kind": "budget", "samples": budget, "seconds": seconds, "value": standard_error}


def table(results: Results) -> Table:
    """Tabulate each predictor's XQ scores, with the checks behind them and the faults found."""
    rows = pd.DataFrame(_rows(results))
    scores = rows[rows["quantity"].isin(_SCORES)].replace({"quantity": _SCORES})
    views = {"CartPole": pivot(scores, "condition", "quantity", 3)}
    for kind, (heading, digits) in _DETAILS.items():
        cells = select(rows, quantity=f"xq_each_{kind.lower()}").rename(columns={"split": "of"})
        views[heading] = pivot(cells, "of", "condition", digits)
    if len(lost := select(results.audit, kind="CC", value=0)):
        faults = lost.assign(fault=lost["detail"].str.split("; ")).explode("fault")
        counts = faults.groupby(["fault", "condition"], sort=False).size().unstack(fill_value=0)
        views["faults, counted over interventions and seeds"] = counts.astype(str)
    samples = f"A prediction is the mean over {results.settings['xq']['samples']:,} histories."
    notes = [*results.notes(), samples, *_NOTES]
    return Table(TABLE.title, rows.assign(**results.stamp()), views, notes)


def figure(results: Results) -> Figure:
    """Plot each predictor's Monte Carlo error against the time that a prediction takes."""
    drawn, ((axes,),) = canvas(1, 1, height=3.6)
    for name, records in select(results.audit, kind="budget").groupby("condition", sort=False):
        curve = records.groupby("samples")[["seconds", "value"]].median()
        plain = {"color": "black", "ls": _REFERENCES.get(name), "label": name, "marker": "."}
        axes.plot(*curve.T.to_numpy(), **(plain if name in _REFERENCES else line_style(name)))
    label_budgets(axes, results.settings["xq"]["tolerance"])
    budgets = ", ".join(f"{n:,.0f}" for n in curve.index)
    note = f"Medians over seeds at {budgets} samples. The time includes making the histories."
    return finish(drawn, results, "CartPole: latency and Monte Carlo error", note, intervals=False)


def _rows(results: Results) -> Iterator[Row]:
    """Yield each predictor's scores, and the mean over seeds of each of its checks."""
    for name, records in results.audit.groupby("condition", sort=False):
        for quantity, subject in _SCORES.items():
            values = results.matched(select(records, kind="score", subject=subject), "value")
            finite = np.isfinite(values).all()
            mean = results.interval(values) if finite else exactly(-np.inf)
            yield row(quantity, "cartpole", name, "", mean)
        for kind in _DETAILS:
            means = (
                select(records, kind=kind).groupby("subject", sort=False)["value"].mean().dropna()
            )
            for subject, value in means.items():
                yield row(f"xq_each_{kind.lower()}", "cartpole", name, subject, exactly(value))
