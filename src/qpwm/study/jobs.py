"""The jobs that a target needs from scratch. A test holds this list to Snakemake's own."""

from collections.abc import Sequence
from typing import NamedTuple

from qpwm.errors import QpwmError, nearest
from qpwm.settings import Settings
from qpwm.study import layout
from qpwm.study.audits import audit_of
from qpwm.study.layout import SELECTED, SWEEP, Run
from qpwm.study.targets import (
    DATA_REPORTS,
    EXPORTED,
    EXPORTS,
    QUICKSTART,
    REPORTS,
    SUMMARIES,
    TARGETS,
    data_domains,
    in_all,
    summarised,
)

DATA_STAGES = "compile", "replay", "histories", "vae", "posteriors", "responses", "pairs", "export"


class Job(NamedTuple):
    name: str  # of its log and its benchmark file
    domain: str = ""
    runs: Sequence[Run] = ()  # that it trains, evaluates or audits

    @property
    def stage(self) -> str:
        first, _, rest = self.name.partition("/")
        return first if rest and first != "quickstart" else "report"


def jobs_for(settings: Settings, target: str) -> list[Job]:
    if target not in (known := [*TARGETS, *EXPORTS]):
        raise QpwmError(f"There is no target '{target}'. {nearest(target, known)}")
    plan = _Plan(settings)
    if target == "quickstart":
        for name in QUICKSTART:
            plan.report(name, layout.quickstart(settings), "quickstart/")
    elif target in EXPORTS:
        for domain in settings.domains:
            plan.export(domain, EXPORTS[target])
    else:
        for name in in_all(settings) if target == "all" else [target]:
            plan.report(name, settings)
    return list(plan.jobs.values())


class _Plan:
    """Each method adds one job, after those that it waits for."""

    def __init__(self, settings: Settings) -> None:
        self.jobs: dict[str, Job] = {}
        self._settings = settings
        self._stack_of = {seed: stack for stack in layout.stacks(settings) for seed in stack}

    def report(self, name: str, s: Settings, scope: str = "") -> None:
        if scope + name in self.jobs:
            return
        if name in SUMMARIES:
            for earlier in summarised(s, name):
                self.report(earlier, s)
            if name == "report" and layout.animated_runs(s):
                self._add("animations")
        elif name in DATA_REPORTS:
            for domain in data_domains(s, name):
                self._stores(domain, DATA_REPORTS[name])
        elif name == "episodes":
            self._evaluate(layout.terminal_runs(s, s.domains, s.conditions))
        else:
            needs = REPORTS[name].needs(s)
            self._evaluate(needs.runs)
            for domain, seed in needs.yardsticks:
                self._add(f"yardsticks/{domain}/{seed}", domain)
            for domain in needs.audited:
                self._audit(needs.audit, domain)
            for method in needs.selections:
                self._select(method)
        self._add(scope + name)

    def export(self, domain: str, part: str) -> None:
        self._stores(domain, [f"{part}/{store}" for store in EXPORTED])
        self._add(f"export/{domain}/{part}", domain)

    def _add(self, name: str, domain: str = "", runs: Sequence[Run] = ()) -> None:
        self.jobs.setdefault(name, Job(name, domain, runs))

    def _stores(self, domain: str, stores: Sequence[str]) -> None:
        self._add(f"compile/{domain}", domain)
        for store in stores:
            part, _, kind = store.rpartition("/")
            job, reads = {
                "replay": (f"replay/{domain}/{part}", []),
                "histories": (f"histories/{domain}", []),
                "origins": (f"histories/{domain}", []),
                "codes": (f"vae/{domain}", ["train/replay"]),
                "posteriors": (f"posteriors/{domain}/{part}", ["histories", *layout.codes(domain)]),
                "profiles": (f"responses/{domain}/{part}", [f"{part}/posteriors"]),
                "pairs": (f"pairs/{domain}/{part}", [f"{part}/profiles"]),
                "values": (f"oracle/{domain}", ["histories"]),
            }.get(kind, (f"compile/{domain}", []))
            if job not in self.jobs:
                self._stores(domain, reads)
                if kind == "profiles" and (count := self._settings.shards) > 1:
                    for shard in range(count):
                        self._add(f"{job}/{shard}-of-{count}", domain)
                self._add(job, domain)

    def _train(self, run: Run) -> None:
        condition, seeds = self._settings.definitions[run.condition], self._stack_of[run.seed]
        self._stores(run.domain, layout.training_stores(condition))
        if run.coefficient == SELECTED:
            self._select(condition.selected_as or run.condition)
        name = f"train/{run.folder.rpartition('/')[0]}/{'_'.join(map(str, seeds))}"
        self._add(name, run.domain, [run._replace(seed=seed) for seed in seeds])

    def _evaluate(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self._train(run)
            if run.series != SWEEP:
                self._stores(run.domain, ["validation/replay", "heldout/pairs"])
            self._add(f"evaluate/{run.folder}", run.domain, [run])

    def _select(self, method: str) -> None:
        if f"select/{method}" not in self.jobs:
            self._evaluate(layout.sweep_runs(self._settings, method))
            self._add(f"select/{method}")

    def _audit(self, name: str, domain: str) -> None:
        self._stores(domain, audit_of(name, domain).stores(domain))
        for run in (runs := audit_of(name, domain).runs(self._settings, domain)):
            self._train(run)
        self._add(f"audit/{name}/{domain}", domain, runs)
