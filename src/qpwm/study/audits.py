"""Every audit, and the stores and models that it reads. The Snakefile imports this."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from qpwm.domains import DOMAINS
from qpwm.settings import Settings
from qpwm.study.layout import Run, as_json, codes, of_the_claims, sensitivity_runs, terminal_runs


class Audit(NamedTuple):
    """A job of workflow/scripts/audit_<name>.py on one domain."""

    reads: Callable[[str], list[str]]  # a domain's stores, apart from its task
    conditions: Callable[[Settings], list[str]]  # whose terminal models it looks at
    arguments: Callable[[Settings], list[str | int]]
    seeds: int | None = None  # the first so many; by default all
    script: str = ""  # if it is not named after the audit
    by_kl_weight: bool = False  # it looks at the KL sweep's models instead

    def stores(self, domain: str) -> list[str]:
        return ["task", *self.reads(domain)]

    def runs(self, settings: Settings, domain: str) -> list[Run]:
        if self.by_kl_weight:
            sweep = replace(settings.sensitivity, domain=domain)
            conditions = self.conditions(settings)
            return sensitivity_runs(replace(settings, conditions=conditions, sensitivity=sweep))
        runs = terminal_runs(settings, [domain], self.conditions(settings))
        return [run for run in runs if run.seed in settings.seeds[: self.seeds]]


def _heldout(*names: str) -> list[str]:
    return [f"heldout/{name}" for name in names]


AUDITS = {
    "target_fit": Audit(
        lambda _: _heldout("histories", "posteriors", "profiles", "pairs"),
        lambda s: ["tr", "md", "bds", "qp"],
        lambda s: [],
    ),
    "memory": Audit(
        lambda _: _heldout("pairs"),
        lambda s: s.memory.conditions,
        lambda s: [s.memory.depth, s.memory.episodes, as_json(s.planner), s.evaluation.episodes],
    ),
    "calibration": Audit(
        lambda domain: [] if DOMAINS[domain].finite else _heldout("profiles", "values"),
        lambda s: ["tr"],
        lambda s: [*map(as_json, (s.calibration, s.planner, s.responses)), s.data_seed],
        seeds=1,
    ),
    "value_range": Audit(
        lambda _: _heldout("histories", "profiles", "values"), of_the_claims, lambda s: []
    ),
    "reliability": Audit(
        lambda domain: _heldout("histories", "posteriors", "profiles", "pairs") + codes(domain),
        lambda s: [],
        lambda s: [s.beliefs.particles, s.model.latent, s.reliability.restarts],
    ),
    "xq": Audit(
        lambda _: [],
        lambda s: [name for name in s.conditions if s.definitions[name].backbone == "rssm"],
        lambda s: [s.xq.samples, s.data_seed],
    ),
    "test_selection": Audit(lambda _: [], lambda s: [], lambda s: [s.data_seed]),
    "spurious": Audit(
        lambda _: ["train/histories", "train/profiles", *_heldout("histories", "profiles")],
        lambda s: [],
        lambda s: [],
    ),
}
AUDITS["memory_sensitivity"] = AUDITS["memory"]._replace(script="audit_memory", by_kl_weight=True)
_OWN_CALIBRATION = Audit(
    lambda _: [],
    lambda s: [],
    lambda s: [
        s.calibration.pairs,
        as_json(s.responses),
        s.histories.heldout,
        s.beliefs.particles,
        s.data_seed,
    ],
    script="audit_own_calibration",
)


def audit_of(name: str, domain: str) -> Audit:
    """Calibration is the one audit of a user's own task, and needs no model there."""
    return AUDITS[name] if domain in DOMAINS else _OWN_CALIBRATION
