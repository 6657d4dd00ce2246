"""`table_visited_calibration` and its figure: calibration on the beliefs that TR's agent visits."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from qpwm.envs import ENVS, fits_oracle
from qpwm.streams import stream
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.planning.evaluation import model_policy
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import CalibrationSettings, PlannerSettings, Settings, as_json
from qpwm.study.config.suite import WITH_ORACLE
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.value_gaps import (
    MISS_NOTE,
    ORACLE_NOTE,
    gap_figure,
    gap_rows,
    gap_views,
)
from qpwm.study.reports.table import Table
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import run_columns
from qpwm.study.storage.runs import load_models
from qpwm.study.workflow.layout import terminal_runs
from qpwm.tasks.calibration import sampled_pairs
from qpwm.tasks.episodes import play
from qpwm.tasks.settings import OracleSettings, ResponseSettings

_SAMPLE = "tr-visitation"


def _domains(settings: Settings) -> list[str]:
    """Choose the built-in domains among those of `table_calibration`."""
    calibrated = domains_among(*WITH_ORACLE)(settings)
    return [domain for domain in calibrated if domain in ENVS] or list(WITH_ORACLE)


AUDIT = Audit(
    stores=lambda domain: ["heldout/values"] if fits_oracle(domain) else [],
    runs=lambda settings, domain: terminal_runs(settings, [domain], ["tr"])[:1],  # the first seed
    arguments=lambda settings: [
        as_json(settings.calibration),
        as_json(settings.planner),
        as_json(settings.responses),
        settings.data_seed,
    ],
)
TABLE = Report(
    "Calibration on the beliefs that an agent visits",
    "A miss rate below that of the uniform pairs means that an agent seldom meets the beliefs "
    "that the tests confuse.",
    from_audit("visited_calibration", _domains),
)
FIGURE = Report(
    "Value gaps against test distance, where an agent goes",
    "Read it as the figure of the uniform pairs above.",
    TABLE.needs,
)


def measure(
    data: Path, out: Path, calibration: str, planner: str, responses: str, seed: int, run: Path
) -> None:
    """Sample pairs of the steps that the agent of RUN takes, and save their distances and gaps.

    CALIBRATION, PLANNER and RESPONSES are those config sections as JSON.
    """
    sizes = parse_section(CalibrationSettings, calibration)
    cem, build = parse_section(PlannerSettings, planner), parse_section(ResponseSettings, responses)
    use_device("cpu", threads=1)
    folder, key = DataFolder(data), stream(seed, "calibration")
    (model,), (trained,) = load_models([run])
    simulator, plan = folder.task.simulator, Planner(model, cem, trained["training"]["discount"])
    policy = model_policy(simulator, plan, sizes.visits, stream(key, "planner"))
    played = play(simulator, policy, sizes.visits, key)

    oracle = None
    if fits_oracle(trained["domain"]):
        oracle = OracleSettings(**folder.made_by("heldout/values")["oracle"])
    valued, visits = folder.task.visited_beliefs(played, build, oracle, key)
    columns = sampled_pairs(valued, visits, sizes.pairs, stream(key, "pairs"))
    frame = run_columns(pd.DataFrame({"sample": _SAMPLE, **columns}), trained)
    made_by = {"calibration": asdict(sizes), "planner": asdict(cem), "responses": asdict(build)}
    save_audit(out, frame, {"data_seed": seed, **made_by}, [trained])


def table(results: Results) -> Table:
    """Tabulate the slopes and miss rates of the visited pairs."""
    rows, sizes = gap_rows(results, _SAMPLE), results.settings["calibration"]
    sampled = (
        f"There are {sizes['pairs']:,} pairs per sample. They are of the steps that TR's planner "
        f"takes in {sizes['visits']} episodes."
    )
    notes = [*results.notes(intervals=False), MISS_NOTE, sampled, ORACLE_NOTE]
    return Table(TABLE.title, rows, gap_views(rows), notes)


def figure(results: Results) -> Figure:
    """Plot the visited pairs' gaps in Q* against their test distances."""
    return gap_figure(results, _SAMPLE, TABLE.title)
