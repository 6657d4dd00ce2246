"""The jobs that a target needs from scratch. A test holds this to Snakemake's own count."""

from collections import Counter
from typing import NamedTuple

from qpwm.domains import DOMAINS
from qpwm.errors import QpwmError, nearest
from qpwm.reporting import SENSITIVITY_REPORTS, TERMINAL_REPORTS
from qpwm.settings import Settings
from qpwm.study import layout
from qpwm.study.layout import TERMINAL, Run

# Tables of the data alone, and the stores of each domain that they wait for.
DATA_REPORTS = {
    "table_histories": ["train/posteriors", "train/pairs"],
    "table_isolation": [
        "worlds",
        "train/replay",
        "validation/replay",
        "train/histories",
        "heldout/histories",
        "origins",
        "train/posteriors",
        "heldout/posteriors",
    ],
}
REPORTS = [*TERMINAL_REPORTS, *SENSITIVITY_REPORTS, *DATA_REPORTS, "episodes"]
QUICKSTART = [*TERMINAL_REPORTS, "episodes"]
TARGETS = ["all", "quickstart", *REPORTS]
_CHAIN = "posteriors", "profiles", "pairs"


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

    data: Counter[str] = Counter()
    for domain in dict.fromkeys([*(run.domain for run in runs), *settings.domains]):
        own = [settings.definitions[run.condition] for run in runs if run.domain == domain]
        stores = ["train/replay", "validation/replay", "heldout/pairs"] if own else []
        stores += ["train/pairs"] * any(condition.objective for condition in own)
        if domain in settings.domains:
            stores += [store for name in reports for store in DATA_REPORTS.get(name, [])]
        data.update([domain] * len(_data_jobs(stores, DOMAINS[domain].inference == "vae")))
    yardsticks = cells if set(TERMINAL_REPORTS) & set(reports) else set()
    return Jobs(data, [list(stack) for stack in stacks], runs, yardsticks, reports)


def _data_jobs(stores: list[str], vae: bool) -> set[str]:
    """The jobs that make these stores of one domain."""
    jobs = set()
    for store in stores:
        part, _, stage = store.rpartition("/")
        if stage in _CHAIN:
            jobs |= {f"{part}/{one}" for one in _CHAIN[: _CHAIN.index(stage) + 1]}
            jobs |= {"histories", "vae", "train/replay"} if vae else {"histories"}
        jobs |= {"compile", store} if stage == "replay" else {"compile"}
    return jobs
