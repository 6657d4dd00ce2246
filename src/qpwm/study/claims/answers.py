"""The four answers that open the report. Each is worded by rule, from the run's own tables."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.study.claims.claims import Key
from qpwm.study.claims.claims_table import TESTED, counted, with_cells
from qpwm.study.claims.evidence import Evidence
from qpwm.study.claims.verdicts import NOT_TESTABLE, ROUNDING
from qpwm.study.config.suite import INFORMED
from qpwm.study.reports.forest import Forest, Mark, forest
from qpwm.study.reports.leads import ALL, AT, CURVE, GRADED, LEAD, TREATED, WITHOUT, treated
from qpwm.study.reports.main import FOCUS
from qpwm.study.reports.results import select
from qpwm.study.reports.table import COLUMNS, NOT_RUN, cell

_POINTS, _GIVEN = "points of success", "alignment given probe"
_ONE_SEED, _SUCCESS = "One seed gives no interval", "on a task that defines success"
_EXPLORATORY = (
    "That answer is exploratory: it and its shuffled rival were added after their first results "
    "were seen. It averages over coefficients, the largest of which may harm either method."
)
_TITLES = {CURVE: "speed of learning", GRADED: "graded shifts", "shift": "success on shift"}


class Answer(NamedTuple):
    sentence: str
    figure: Forest | None = None
    where: str = ""  # if a question has two
    caution: str = ""


class Leads:
    """`table_leads`, with each pair in either order."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._figures = Evidence(rows).own
        leads = [key for key in self._figures if key.quantity == LEAD]
        names = (key.condition.split("-minus-")[::-1] for key in leads)
        self.methods = list(dict.fromkeys(name for pair in names for name in pair))
        self._groups = list(dict.fromkeys(key.domain for key in leads))
        self.tasks = [one for one in self._groups if not one.startswith((ALL, TREATED))]
        played = {(key.split, key.domain) for key in leads}
        everywhere = [m for m in _TITLES if all((m, task) in played for task in self.tasks)]
        self.measures = everywhere[:2]
        self.alignments = select(rows, quantity="alignment")
        self.has_intervals = rows["ci_low"].notna().any()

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
    """For the page, from the rows of `table_claims` and of whichever other tables were made."""
    leads = Leads(tables.get("leads", pd.DataFrame(columns=COLUMNS)))
    rivals = [name for name in INFORMED if name in leads.methods]
    suite = {
        f"On {split}": [leads.mark(FOCUS, rival, split) for rival in rivals]
        for split in ("id", "shift")
        if rivals and FOCUS in leads.methods and len(leads.tasks) > 1
    }
    dosed = by_dose(tables.get("dose_response"))
    tuned = alignment_helps(leads, rivals)._replace(where="In the main comparison" * bool(dosed))
    return {
        "which_claims": which_claims(with_cells(tables["claims"])),
        "suite": forest(suite, _POINTS),
        "alignment_helps": [*dosed, tuned],
        "beyond_a_probe": [beyond_a_probe(tables.get("probe"))],
        "what_to_use": [what_to_use(leads, coefficients)],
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
        return Answer(f"Not run: it needs qp or qp-stress, and one of tr, md and bds, {_SUCCESS}.")
    if (own := select(leads.alignments, condition=name)).empty:
        why = f"on no task is {name} clearly the most aligned, with no method mostly timing out"
        return Answer(f"Not testable: {why}.")
    panels = {
        _TITLES[measure]: [leads.mark(name, rival, measure, TREATED) for rival in rivals]
        for measure in leads.measures
    }
    ahead = [title for title, marks in panels.items() if all(_side(m.figure) > 0 for m in marks)]
    behind = [title for title, marks in panels.items() if any(_side(m.figure) < 0 for m in marks)]
    if ahead:
        word = f"Yes, in {_and(ahead)}" + f", but it is behind in {_and(behind)}" * bool(behind)
    else:
        partly = "Not shown" + f", and it is behind in {_and(behind)}" * bool(behind)
        word = "No" if len(behind) == len(panels) else partly

    def deciding(title: str) -> str:
        mark = min(panels[title], key=lambda m: m.figure.high if title in behind else m.figure.low)
        return f"{cell(mark.figure, 1)} in {title} ({mark.label})"

    single = [
        f" It is clearly ahead of {_and(beaten)} in {title}."
        for title, marks in panels.items()
        if title not in ahead
        and (beaten := [r for r, m in zip(rivals, marks, strict=True) if _side(m.figure) > 0])
    ]
    theirs = leads.alignments[leads.alignments["condition"].isin(rivals)]
    return Answer(
        f"{word if leads.has_intervals else _ONE_SEED}. In {_tasks(own['domain'])}, {name} has an "
        f"alignment of {_span(own)}, against {_span(theirs)} for {_and(rivals)}. Its least "
        f"favourable lead there, in points, is {_and(map(deciding, panels))}.{''.join(single)}",
        forest(panels, _POINTS),
    )


def by_dose(rows: pd.DataFrame | None) -> list[Answer]:
    """By the same rule, where the coefficient is raised and not tuned. Only if that can tell."""
    if rows is None:
        return []
    leads = Leads(rows[rows["coefficient"].isna()])
    rivals = [name for name in (*INFORMED, "stress-shuffled") if name in leads.methods]
    sentence, figure, *_ = alignment_helps(leads, rivals)
    return [Answer(sentence, figure, "At rising coefficients", _EXPLORATORY)] if figure else []


def beyond_a_probe(rows: pd.DataFrame | None) -> Answer:
    if rows is None:
        return Answer("Not run: add probe to the setting include.")
    rhos = select(rows, quantity="control_rho").dropna(subset="value")
    pooled = rhos[rhos["domain"].isin(rhos["domain"][:1]) & rhos["split"].isin(_TITLES)]
    panels: dict[str, list[Mark]] = {}
    for key, figure in Evidence(pooled).own.items():
        panels.setdefault(_TITLES[key.split], []).append(Mark(key.condition, figure))
    given = {title: m.figure for title in panels for m in panels[title] if m.label == _GIVEN}
    if not given or np.isnan([one.low for one in given.values()]).all():
        return Answer("Not testable: it takes three methods, and models that differ.")
    words = [
        f"does {how} in {_and(titles)}"
        for side, how in [(1, "better"), (-1, "worse")]
        if (titles := [title for title, one in given.items() if _side(one) == side])
    ]
    word = f"Yes: among these methods, at the same probe score, a more aligned model {_and(words)}"
    each = (f"{cell(one, 2)} with {title}" for title, one in given.items())
    return Answer(
        f"{word if words else 'Not shown'}. Within tasks, and with the probe held fixed, "
        f"alignment has a rank correlation of {_and(each)}.",
        forest(panels, "Spearman's rho", digits=2),
    )


def what_to_use(leads: Leads, coefficients: Mapping[str, float]) -> Answer:
    if "base" not in leads.methods:
        return Answer(f"Not run: it needs base and another method, {_SUCCESS}.")
    methods, measures = [name for name in leads.methods if name != "base"], leads.measures
    figure = forest(
        {_TITLES[m]: [leads.mark(n, "base", m) for n in methods] for m in measures}, _POINTS
    )

    def sides(first: str, second: str, group: str = ALL) -> set[int]:
        return {_side(leads.of(first, second, m, group)) for m in measures} - {0}

    worth_it = [name for name in methods if sides(name, "base") == {1}]
    if not worth_it:
        nothing = "No method is clearly ahead of a plain model without being clearly behind it too"
        return Answer(f"{nothing if leads.has_intervals else _ONE_SEED}.", figure)
    best = max(worth_it, key=lambda n: sum(leads.of(n, "base", m).estimate for m in measures))
    gains = _and(f"{cell(leads.of(best, 'base', m), 1)} in {_TITLES[m]}" for m in measures)
    named = best + (f" at the coefficient {coefficients[best]:g}" if best in coefficients else "")
    remarks = {
        "It is not clearly ahead of": [n for n in methods if n != best and sides(best, n) != {1}],
        "It brings no clear gain in": [t for t in leads.tasks if not sides(best, "base", t)],
        "It does clear harm in": [t for t in leads.tasks if -1 in sides(best, "base", t)],
    }
    sentences = [
        f"The largest clear gain over a plain model is that of {named}: {gains}, in points."
    ]
    sentences += [f"{words} {_and(names)}." for words, names in remarks.items() if names]
    return Answer(" ".join(sentences), figure)


def _side(figure: Interval) -> int:
    """Of 0, on which the whole interval lies."""
    return int(figure.low > ROUNDING) - int(figure.high < -ROUNDING)


def _span(rows: pd.DataFrame) -> str:
    ends = rows["value"].min(), rows["value"].max()
    return " to ".join(dict.fromkeys(f"{end:z.2f}" for end in ends))


def _tasks(names: Iterable[str]) -> str:
    """Each once, with any coefficients after it."""
    doses: dict[str, list[str]] = {}
    for task, _, dose in (name.partition(AT) for name in names):
        doses.setdefault(task, []).append(dose)
    return _and(task + f"{AT}{_and(own)}" * any(own) for task, own in doses.items())


def _and(words: Iterable[str]) -> str:
    listed = list(words)
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))
