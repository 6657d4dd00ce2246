"""`table_test_selection` and its figure: how few selected tests match the hand-made hundred.

The reachable beliefs are halved 50 times. Tests are selected on one half's pairs, and scored on the
other's beside as many random ones. A family matches the hundred if neither its mean miss rate nor
its mean number of misses is higher.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qpwm.metrics.bootstrap import Interval
from qpwm.metrics.calibration import PRIMARY, miss_rate, value_gaps
from qpwm.metrics.test_selection import distances_by_test, greedy_order
from qpwm.plotting import ACCENT, GREY, canvas
from qpwm.streams import stream
from qpwm.study.reports.declarations import Audit, Report, domains_among, from_audit
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.style import finish
from qpwm.study.reports.table import Row, Table, exactly, pivot, row
from qpwm.study.storage.audits import save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.finite.simulator import Tabular, as_matrix
from qpwm.tasks.finite.tests import TestFamily, coded
from qpwm.tasks.walks import walks

AUDIT = Audit(arguments=lambda settings: [settings.data_seed])
TABLE = Report(
    "Selected tests against the hand-made hundred",
    "Selection helps only where it needs fewer tests than a random choice.",
    from_audit("test_selection", domains_among("gridworld", "keybox", added=False)),
)
FIGURE = Report(
    "Few selected tests against the hundred",
    "A line below the black one misses less than the hand-made tests do.",
    TABLE.needs,
)

ORDINARY, STEPS = 400, 7  # the generated tests, and the longest, which is the hand-made ones' too
LARGEST, HALVINGS = 20, 50
ALL = "all"  # as the pool and the choice of the paper's own family
_POOLS = (
    f"The ordinary pool has {ORDINARY} generated action-observation tests, with no intervention "
    "and no hand-made outcome; both has those and the hand-made 100."
)
_NOTES = [
    f"The reachable beliefs are halved at random, {HALVINGS} times. Tests are selected on the "
    "pairs of one half and scored on those of the other. Responses and Q* are exact, and the miss "
    f"rate is at {PRIMARY} on raw Q*. Brackets hold 95% of the halvings that had a close pair.",
    _POOLS,
    "Tests to match: the fewest whose mean miss rate, and mean number of misses, are no higher "
    f"than those of all 100; blank if {LARGEST} are too few. A family can lower both by leaving "
    "few pairs close, so the share of close pairs stands beside them.",
]
_SUMMARY = {
    "tests_to_match": "tests to match",
    "miss_rate_matched": "miss rate",
    "close_share_matched": "close pairs",
    "miss_rate_random": "as many at random",
    "tests_to_match_random": "random tests to match",
}
_DASHES = {"hand-made": ":", "ordinary": "--", "both": "-"}
_COLOURS = {"selected": ACCENT, "random": GREY}


def measure(data: Path, out: Path, seed: int) -> None:
    """Score selected and random families of tests on held-out pairs of beliefs."""
    folder = DataFolder(data)
    made_by = folder.made_by("task") | {"data_seed": seed}
    tables = folder.task.tables("Selecting tests")
    rows = family_misses(tables, cast(TestFamily, folder.task.tests), stream(seed, "families"))
    save_audit(out, pd.DataFrame(rows).assign(domain=made_by["domain"]), made_by, [])


def family_misses(tables: Tabular, family: TestFamily, key: int) -> Iterator[dict[str, Any]]:
    """Yield the held-out miss rate for each halving, pool, way of choosing and size of family."""
    graph = BeliefGraph(tables)
    oracle = belief_values(graph)
    beliefs = as_matrix(graph.distributions(), tables.n_states)
    pairs = np.column_stack(np.triu_indices(len(oracle.values), 1))
    gaps, unchanged = value_gaps(oracle.values, pairs), np.arange(tables.n_states)[None]
    generated = coded(
        walks(tables.n_actions, 1, STEPS, ORDINARY), unchanged, len(tables.observations)
    )
    hand_made, ordinary = (
        distances_by_test(
            (beliefs @ responses for responses in tests.state_responses(tables)), pairs
        )
        for tests in (family, generated)
    )
    pools = {"hand-made": hand_made, "ordinary": ordinary}
    pools["both"] = np.concatenate([hand_made, ordinary])

    rng = np.random.default_rng(key)
    for halving in range(HALVINGS):
        side = (rng.permutation(len(oracle.values)) % 2 == 0)[pairs]
        seen, heldout = side.all(1), ~side.any(1)
        families = [(ALL, ALL, hand_made)]
        for name, pool in pools.items():
            chosen = greedy_order(pool[:, seen], gaps[seen] > PRIMARY[1], LARGEST, PRIMARY[0])[0]
            orders = {"selected": chosen, "random": rng.permutation(len(pool)).tolist()}
            for how, order in orders.items():
                families += [(name, how, pool[order[: size + 1]]) for size in range(LARGEST)]
        for name, how, distances in families:
            misses = miss_rate(distances[:, heldout].mean(0), gaps[heldout], *PRIMARY)
            yield {
                "halving": halving,
                "pool": name,
                "choice": how,
                "tests": len(distances),
                "miss_rate": misses.rate,
                "close": misses.close,
                "pairs": heldout.sum(),
            }


def table(results: Results) -> Table:
    """Tabulate how few tests of each pool match the hundred, and the miss rates by size."""
    domains = results.audit.groupby("domain", sort=False)
    rows = pd.DataFrame(found for name, audit in domains for found in _domain_rows(name, audit))
    views = {}
    for domain, cells in rows.groupby("domain", sort=False):
        summary = cells[cells["quantity"].isin(_SUMMARY)].replace({"quantity": _SUMMARY})
        view = pivot(summary.rename(columns={"condition": "pool"}), "pool", "quantity", 3)
        for name in (name for name in view if name.endswith("to match")):
            view[name] = view[name].str.removesuffix(".000")
        views[domain] = view
    for domain, cells in select(rows, quantity="family_miss_rate").groupby("domain", sort=False):
        cells = cells.assign(tests=cells["tests"].astype(int))
        views[f"{domain}, miss rate by number of tests"] = pivot(cells, "tests", "condition", 3)
    return Table(TABLE.title, rows.assign(**results.stamp()), views, [*results.notes(), *_NOTES])


def figure(results: Results) -> Figure:
    """Plot the miss rate against the number of tests, for selected and for random families."""
    domains = results.values("domain")
    drawn, (panels,) = canvas(1, len(domains), height=3.2)
    for domain, axes in zip(domains, panels, strict=True):
        audit = select(results.audit, domain=domain)
        for (pool, choice), families in audit.groupby(["pool", "choice"], sort=False):
            means = families.groupby("tests")["miss_rate"].mean()
            if pool == ALL:
                axes.axhline(means.item(), color="black", lw=1, label="the hand-made 100")
            else:
                style = {"color": _COLOURS[choice], "ls": _DASHES[pool]}
                axes.plot(means, label=f"{choice}, {pool}", **style)
        axes.set(title=domain, xlabel="tests", ylabel="held-out miss rate", ylim=(0, None))
        axes.set_xticks([1, *range(5, LARGEST + 1, 5)])
    return finish(drawn, results, TABLE.title, f"Means of {HALVINGS} halvings. {_POOLS}")


def _domain_rows(domain: str, audit: pd.DataFrame) -> Iterator[Row]:
    """Yield for each pool how few tests match the hundred, and the miss rate at every size."""
    audit = audit.assign(close_share=audit["close"] / audit["pairs"])
    audit["missed_share"] = (audit["miss_rate"] * audit["close_share"]).fillna(0)
    to_match = select(audit, pool=ALL)[["miss_rate", "missed_share"]].mean()

    def fewest_that_match(families: pd.DataFrame) -> float:
        """Give the least size at which these families miss no more than the hundred, or NaN."""
        means = families.groupby("tests")[list(to_match.index)].mean()
        return means.index[(means <= to_match + 1e-12).all(axis=1)].min()

    for pool, of_pool in audit.groupby("pool", sort=False):
        chosen, random = of_pool[of_pool["choice"] != "random"], select(of_pool, choice="random")
        count, name = fewest_that_match(chosen), "all-100" if pool == ALL else pool
        summary = {
            "tests_to_match": exactly(count),
            "miss_rate_matched": _over_halvings(select(chosen, tests=count)["miss_rate"]),
            "close_share_matched": _over_halvings(select(chosen, tests=count)["close_share"]),
            "miss_rate_random": _over_halvings(select(random, tests=count)["miss_rate"]),
            "tests_to_match_random": exactly(fewest_that_match(random)),
        }
        for quantity, value in summary.items():
            yield row(quantity, domain, name, "heldout", value)
        for (choice, tests), families in of_pool.groupby(["choice", "tests"], sort=False):
            key = domain, name if pool == ALL else f"{pool}-{choice}", f"heldout-{tests}"
            rate = _over_halvings(families["miss_rate"])
            yield row("family_miss_rate", *key, rate) | {"tests": tests}


def _over_halvings(values: pd.Series) -> Interval:
    """Give the mean of one value per halving, and the range that holds 95% of them."""
    return Interval(values.mean(), *values.quantile([0.025, 0.975]))
