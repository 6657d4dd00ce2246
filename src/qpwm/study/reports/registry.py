"""Every audit is one module and one entry here. The Snakefile imports this, so it stays light.

A module has `measure(data, out, *arguments, runs)`, which is one job on one domain's data folder,
and `table(results)`, which makes `table_<name>` from what those jobs saved.
"""

from collections.abc import Callable
from typing import NamedTuple

from qpwm.envs import ENVS, LADDER, codes, fits_oracle
from qpwm.study.agent.objectives import is_ours
from qpwm.study.config.settings import Settings, as_json
from qpwm.study.config.suite import SUITE, WITH_CUE, WITH_ORACLE

Domains = Callable[[Settings], list[str]]


def on(*papers: str, others: bool = True) -> Domains:
    """Those of these that the study has, with any that are not the paper's; or else all these."""

    def domains(s: Settings) -> list[str]:
        more = [d for d in s.domains if others and d not in (*SUITE, *LADDER)]
        return [d for d in papers if d in s.domains] + more or list(papers)

    return domains


def heldout(*stores: str) -> Callable[[str], list[str]]:
    return lambda _: [f"heldout/{store}" for store in stores]


def no_models(_: Settings) -> list[str]:
    return []


class Audit(NamedTuple):
    domains: Domains = on(*SUITE)
    reads: Callable[[str], list[str]] = heldout()  # a domain's stores, apart from its task
    conditions: Callable[[Settings], list[str]] = no_models  # whose models are its `runs`
    arguments: Callable[[Settings], list[str | int]] = lambda s: []
    figure: bool = False  # the module has `figure(results)` too
    seeds: int | None = None  # the first so many; by default all
    by_kl_weight: bool = False  # it looks at the KL sweep's models instead
    evaluated: Domains | None = None  # its table also reads its models' episodes on these
    pooled: bool = False  # one job, `measure(out, preset, data folders)`, writes the table itself
    extra: bool = False  # outside `all`, unless `extras` or `include` adds it
    stored_as: str = ""  # its folder and rule, if they are not named after it
    job: str = "measure"
    custom: "Audit | None" = None  # what is run in its place on a custom task


def _calibrated(s: Settings) -> list[str]:
    """A built-in task needs TR's model, so a study without it audits its custom tasks alone."""
    domains = on(*WITH_ORACLE)(s)
    return [d for d in domains if d in s.tasks or "tr" in s.conditions] or domains


def _built_in(s: Settings) -> list[str]:
    return [d for d in s.domains if d in ENVS] or list(SUITE)


def _with_shift(s: Settings) -> list[str]:
    return [d for d in s.domains if d in ENVS or "shift" in s.tasks[d].splits] or list(SUITE)


def _of_the_claims(s: Settings) -> list[str]:
    """The conditions that a claim about all models is judged on: ours only if there is no other."""
    return [c for c in s.conditions if not is_ours(vars(s.definitions[c]))] or s.conditions


_MEMORY = Audit(
    on("gridworld"),
    heldout("pairs"),
    lambda s: s.memory.conditions,
    lambda s: [s.memory.depth, s.memory.episodes, as_json(s.planner), s.evaluation.episodes],
    figure=True,
)
_ISOLATED = (
    *("worlds", "train/replay", "validation/replay", "train/histories", "heldout/histories"),
    *("origins", "train/posteriors", "heldout/posteriors"),
)
AUDITS = {
    "spurious": Audit(
        on("gridworld", others=False),
        lambda _: ["train/histories", "train/profiles", "heldout/histories", "heldout/profiles"],
    ),
    "target_fit": Audit(
        on("gridworld"),
        heldout("histories", "posteriors", "profiles", "pairs"),
        lambda s: ["tr", "md", "bds", "qp"],
    ),
    "reliability": Audit(
        on(*WITH_CUE),
        lambda d: heldout("histories", "posteriors", "profiles", "pairs")(d) + codes(d),
        arguments=lambda s: [s.beliefs.particles, s.model.latent, s.reliability.restarts],
    ),
    "memory": _MEMORY,
    "calibration": Audit(
        _calibrated,
        lambda d: ["heldout/profiles", "heldout/values"] * fits_oracle(d),
        lambda s: ["tr"],
        lambda s: [*map(as_json, (s.calibration, s.planner, s.responses)), s.data_seed],
        figure=True,
        seeds=1,
        custom=Audit(
            arguments=lambda s: [
                *(s.calibration.pairs, as_json(s.responses), s.histories.heldout),
                *(s.beliefs.particles, s.data_seed),
            ],
            job="measure_custom",
        ),
    ),
    "test_selection": Audit(
        on("gridworld", "keybox", others=False), arguments=lambda s: [s.data_seed], figure=True
    ),
    "xq": Audit(
        on("cartpole", others=False),
        conditions=lambda s: [c for c in s.conditions if s.definitions[c].backbone == "rssm"],
        arguments=lambda s: [s.xq.samples, s.data_seed],
        figure=True,
    ),
    "association": Audit(
        lambda s: [d for d in _with_shift(s) if d in WITH_ORACLE or d not in (*SUITE, *LADDER)],
        heldout("histories", "profiles", "values"),
        _of_the_claims,
        figure=True,
        evaluated=_with_shift,
        stored_as="value_range",
    ),
    "probe": Audit(
        lambda s: s.domains,
        heldout("histories", "profiles"),
        lambda s: s.conditions,
        figure=True,
        evaluated=lambda s: s.domains,
        extra=True,
    ),
    "memory_sensitivity": _MEMORY._replace(
        domains=on("gridworld", others=False), figure=False, by_kl_weight=True
    ),
    "memory_suite": _MEMORY._replace(domains=on(*WITH_CUE), extra=True, stored_as="memory"),
    "severity": Audit(
        _built_in,
        lambda _: ["worlds"],
        lambda s: s.conditions,
        lambda s: [s.evaluation.episodes, as_json(s.planner), as_json(s.replay)],
        figure=True,
        extra=True,
    ),
    "control_tests": Audit(
        lambda s: [d for d in _built_in(s) if not fits_oracle(d)] or ["gridworld"],
        arguments=lambda s: [as_json(s.responses), s.data_seed],
        extra=True,
    ),
    "histories": Audit(
        lambda s: s.domains, lambda d: ["train/posteriors", "train/pairs", *codes(d)], pooled=True
    ),
    "isolation": Audit(_built_in, lambda d: [*_ISOLATED, *codes(d)], pooled=True),
}


def audit_on(name: str, domain: str) -> Audit:
    audit = AUDITS[name]
    return audit if domain in ENVS else audit.custom or audit
