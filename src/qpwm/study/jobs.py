"""The jobs that a target needs from scratch. A test holds this to Snakemake's own count."""

from collections import Counter
from typing import NamedTuple

from qpwm.errors import QpwmError, nearest
from qpwm.reporting import SENSITIVITY_REPORTS, TERMINAL_REPORTS
from qpwm.settings import Settings
from qpwm.study import layout
from qpwm.study.layout import TERMINAL, Run

REPORTS = [*TERMINAL_REPORTS, *SENSITIVITY_REPORTS, "table_histories", "episodes"]
QUICKSTART = [*TERMINAL_REPORTS, "episodes"]
TARGETS = ["all", "quickstart", *REPORTS]


class Jobs(NamedTuple):
    data: Counter[str]  # by domain
    training: list[list[Run]]  # each job's stack
    evaluation: list[Run]
    yardsticks: set[tuple[str, int]]  # domain and seed
    reports: list[str]


def jobs_for(settings: Settings, target: str) -> Jobs:
    if target not in TARGETS:
        raise QpwmError(f"There is no target '{target}'. {nearest(target, TARGETS)}")
    reports = {"all": REPORTS, "quickstart": QUICKSTART}.get(target, [target])
    runs = []
    if set(QUICKSTART) & set(reports):
        runs += layout.terminal_runs(settings, quickstart=target == "quickstart")
    if set(SENSITIVITY_REPORTS) & set(reports):
        runs += layout.sensitivity_runs(settings)

    stack_of = {seed: stack for stack in layout.stacks(settings) for seed in stack}
    stacks = dict.fromkeys(tuple(r._replace(seed=s) for s in stack_of[r.seed]) for r in runs)
    cells = {(run.domain, run.seed) for run in runs if run.series == TERMINAL}

    evaluated = {run.domain for run in runs}
    supervised = {run.domain for run in runs if settings.definitions[run.condition].objective}
    supervised |= set(settings.domains if "table_histories" in reports else [])
    data = Counter(dict.fromkeys(sorted(evaluated | supervised), 2))  # compile, histories
    data.update(dict.fromkeys(evaluated, 5))  # two replays; held-out posteriors, responses, pairs
    data.update(dict.fromkeys(supervised, 3))  # the same three for training
    yardsticks = cells if set(TERMINAL_REPORTS) & set(reports) else set()
    return Jobs(data, [list(stack) for stack in stacks], runs, yardsticks, reports)
