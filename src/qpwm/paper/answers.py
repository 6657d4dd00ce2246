"""The four answers that open the report. Each is worded by rule, from the run's own tables."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.paper.claims import Key
from qpwm.paper.claims_table import TESTED, counted, with_cells
from qpwm.paper.evidence import Evidence
from qpwm.paper.leads import ALL, CURVE, GRADED, LEAD, TREATED, WITHOUT, treated
from qpwm.paper.suite import INFORMED
from qpwm.paper.verdicts import NOT_TESTABLE
from qpwm.reporting.forest import Forest, Mark, forest
from qpwm.reporting.main import FOCUS
from qpwm.reporting.results import select
from qpwm.reporting.table import COLUMNS, NOT_RUN, cell

_CLEAR = 1e-9  # an end of an interval that is 0 but for this does not exclude 0
_POINTS, _GIVEN = "points of success", "alignment given probe"
_TITLES = {CURVE: "speed of learning", GRADED: "graded shifts", "shift": "success on shift"}


class Answer(NamedTuple):
    sentence: str
    figure: Forest | None = None


class Leads:
    """`table_leads`, with each pair in either order."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._figures = Evidence(rows).own
        leads = [key for key in self._figures if key.quantity == LEAD]
        names = (key.condition.split("-minus-")[::-1] for key in leads)
        self.methods = list(dict.fromkeys(name for pair in names for name in pair))
        self._groups = list(dict.fromkeys(key.domain for key in leads))
        self.tasks = [one for one in self._groups if not one.startswith((ALL, TREATED))]
        played = {key.split for key in leads}
        self.measures = [m for m in (CURVE, GRADED, "shift") if m in played][:2]
        self.alignments = select(rows, quantity="alignment").set_index("domain")["value"]

    def of(self, first: str, second: str, measure: str, group: str = ALL) -> Interval:
        if (key := Key(LEAD, group, f"{first}-minus-{second}", measure)) in self._figures:
            return self._figures[key]
        turned = key._replace(condition=f"{second}-minus-{first}")
        estimate, low, high = self._figures.get(turned, [np.nan] * 3)
        return Interval(-estimate, -high, -low)

    def mark(self, first: str, second: str, measure: str, group: str = ALL) -> Mark:
        fewer = {
            one.partition(WITHOUT)[2]: self.of(first, second, measure, one).estimate
            for one in self._groups
            if one.startswith(group + WITHOUT)
        }
        return Mark(f"{first} minus {second}", self.of(first, second, measure, group), fewer)


def answers(tables: Mapping[str, pd.DataFrame], coefficients: Mapping[str, float]) -> dict:
    """For the page, from the rows of `table_claims`, and of any of `table_leads` and the probe."""
    leads = Leads(tables.get("leads", pd.DataFrame(columns=COLUMNS)))
    rivals = [name for name in INFORMED if name in leads.methods]
    suite = {
        f"On {split}": [leads.mark(FOCUS, rival, split) for rival in rivals]
        for split in ("id", "shift")
        if rivals and FOCUS in leads.methods and len(leads.tasks) > 1
    }
    return {
        "which_claims": which_claims(with_cells(tables["claims"])),
        "suite": forest(suite, _POINTS),
        "alignment_helps": alignment_helps(leads, rivals),
        "beyond_a_probe": beyond_a_probe(tables.get("probe")),
        "what_to_use": what_to_use(leads, coefficients),
    }


def which_claims(claims: pd.DataFrame) -> Answer:
    tested = claims[claims["verdict"].isin(TESTED)]
    sentence = f"This run can test {len(tested)} of the paper's {len(claims)} claims"
    sentence += f": {counted(tested['verdict'])}." if len(tested) else "."
    (main,) = select(claims, domain="suite", condition="qp-minus-tr", split="shift").itertuples()
    if main.verdict != NOT_RUN:
        why = f"not testable, since {main.reason}" if main.verdict == NOT_TESTABLE else main.verdict
        sentence += (
            f" QP's lead over TR on shift, published as {main.published} points, "
            f"is {main.ours} here (verdict: {why})."
        )
    return Answer(sentence)


def alignment_helps(leads: Leads, rivals: list[str]) -> Answer:
    if (name := treated(leads.methods)) not in leads.methods or not rivals:
        return Answer("Not run: it needs qp or qp-stress, and one of tr, md and bds.")
    if (levels := leads.alignments).empty:
        return Answer(f"Not testable: on no task is {name} both clearly aligned and working.")
    panels = {
        _TITLES[measure]: marks
        for measure in leads.measures
        if (marks := _defined(leads.mark(name, rival, measure, TREATED) for rival in rivals))
    }
    worst = {title: min(marks, key=lambda one: one.figure) for title, marks in panels.items()}
    if ahead := [title for title, marks in panels.items() if all(map(_above, marks))]:
        word = f"Yes, in {_and(ahead)}"
    else:
        behind = all(any(map(_below, marks)) for marks in panels.values())
        word = "No" if behind else "Not shown"
    each = (f"{cell(one.figure, 1)} in {title} ({one.label})" for title, one in worst.items())
    span = " to ".join(dict.fromkeys(f"{end:.2f}" for end in (levels.min(), levels.max())))
    return Answer(
        f"{word}. In {_and(levels.index)}, {name} has an alignment of {span}. Its lead there over "
        f"the best of {_and(rivals)}, in points, is {_and(each)}.",
        forest(panels, _POINTS),
    )


def beyond_a_probe(rows: pd.DataFrame | None) -> Answer:
    if rows is None or (rhos := select(rows, quantity="control_rho")).empty:
        return Answer("Not run: add probe to the setting include.")
    evidence, pooled = Evidence(rhos), select(rhos, domain=rhos["domain"].iloc[0])
    panels = {
        _TITLES[outcome]: _defined(
            Mark(key[2], evidence.wide(Key(*key))) for key in own[COLUMNS[:4]].to_numpy()
        )
        for outcome, own in pooled.groupby("split", sort=False)
        if outcome in _TITLES
    }
    given = {title: one for title in panels for one in panels[title] if one.label == _GIVEN}
    if not given:
        return Answer("Not testable: the models do not differ enough to be ranked.")
    found = {
        how: [title for title, one in given.items() if side(one)]
        for how, side in {"better": _above, "worse": _below}.items()
    }
    words = [f"does {how} in {_and(titles)}" for how, titles in found.items() if titles]
    word = f"Yes: at the same probe score, a more aligned model {_and(words)}"
    each = (f"{cell(one.figure, 2)} with {title}" for title, one in given.items())
    return Answer(
        f"{word if words else 'Not shown'}. Within tasks, and with the probe held fixed, "
        f"alignment has a rank correlation of {_and(each)}.",
        forest(panels, "Spearman's rho", digits=2),
    )


def what_to_use(leads: Leads, coefficients: Mapping[str, float]) -> Answer:
    if "base" not in leads.methods:
        return Answer("Not run: it needs base and another method, on a task that defines success.")
    methods, measures = [name for name in leads.methods if name != "base"], leads.measures
    panels = {_TITLES[m]: [leads.mark(name, "base", m) for name in methods] for m in measures}
    best = max(methods, key=lambda n: sum(leads.of(n, "base", m).estimate for m in measures))

    def clearly(first: str, second: str, group: str = ALL) -> bool:
        return any(leads.of(first, second, m, group).low > _CLEAR for m in measures)

    gains = _and(f"{cell(leads.of(best, 'base', m), 1)} in {_TITLES[m]}" for m in measures)
    named = best + (f" at the coefficient {coefficients[best]:g}" if best in coefficients else "")
    if not clearly(best, "base"):
        sentence = f"Nothing here is clearly worth it. The best method, {named}, gains {gains}."
        return Answer(sentence, forest(panels, _POINTS))
    sentence = f"{named} does best. Over a plain model it gains, in points, {gains}."
    if level := [name for name in methods if name != best and not clearly(best, name)]:
        sentence += f" It is not clearly ahead of {_and(level)}."
    if idle := [task for task in leads.tasks if not clearly(best, "base", task)]:
        sentence += f" It brings no clear gain in {_and(idle)}."
    return Answer(sentence, forest(panels, _POINTS))


def _defined(marks: Iterable[Mark]) -> list[Mark]:
    return [one for one in marks if not np.isnan(one.figure.estimate)]


def _above(mark: Mark) -> bool:
    return mark.figure.low > _CLEAR


def _below(mark: Mark) -> bool:
    return mark.figure.high < -_CLEAR


def _and(words: Iterable[str]) -> str:
    listed = list(words)
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))
