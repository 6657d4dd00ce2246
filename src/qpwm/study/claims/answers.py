"""The five answers that open the report. Each is worded by rule, from the run's own tables."""

from collections.abc import Iterable, Mapping
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.storage.older import with_lead_columns
from qpwm.study.agent.objectives import NULLS
from qpwm.study.claims.evidence import figures_by_key
from qpwm.study.claims.verdicts import AGREES, NO_MODEL, NOT_TESTABLE, ROUNDING
from qpwm.study.claims.wording import TESTED, count_verdicts, with_cells
from qpwm.study.config.suite import INFORMED
from qpwm.study.reports.methods import FOCUS
from qpwm.study.reports.page.forest import Forest, Mark, forest
from qpwm.study.reports.results import select
from qpwm.study.reports.shared.leads import (
    ALIGNED_TASKS,
    ALL_TASKS,
    CURVE,
    GRADED,
    LEAD,
    LEAD_COLUMNS,
    SNAPSHOTS,
    aligning_method,
)
from qpwm.study.reports.table import NOT_RUN, cell, contrast_label, exactly

_POINTS, _GIVEN = "points of success", "alignment given probe"
_ONE_SEED, _SUCCESS = "One seed is too few to tell.", "on a task that defines success"
_NOT_RUN, _CANNOT_TELL = "This was not run.", "This run cannot tell."
_EXPLORATORY = (
    "That answer is exploratory: it and its shuffled rival were added after their first results "
    "were seen. It averages over coefficients, the largest of which may harm either method."
)
_MEASURES = {"alignment": "alignment", "probe": "the probe"}  # the memory score's rivals
_TITLES = {CURVE: "speed of learning", GRADED: "graded shifts", "shift": "success on shift"}


class Answer(NamedTuple):
    """One answer on the page: a plain sentence, the figures behind it, and their forest plot."""

    headline: str
    details: str = ""
    figure: Forest | None = None
    where: str = ""  # which comparison it is about, if a question has two answers
    caution: str = ""


class Leads:
    """The rows of a table of leads, in which any pair of methods can be looked up in either order.

    A `group` is one of the `tasks`, or a pool of them.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        rows = with_lead_columns(rows)
        leads = select(rows, quantity=LEAD)
        self._figures = {
            (lead.first, lead.second, lead.split, lead.pool or lead.domain, lead.left_out): (
                Interval(lead.value, lead.ci_low, lead.ci_high)
            )
            for lead in leads.itertuples()
        }
        self.methods = list(dict.fromkeys(leads[["second", "first"]].to_numpy().ravel()))
        by_task = select(leads, pool="")
        self.tasks = list(by_task["domain"].unique())
        # Speed of learning, and the first kind of shift that every task has.
        self.measures = [
            measure
            for measure in _TITLES
            if set(select(by_task, split=measure)["domain"]) == set(self.tasks)
        ][:2]
        self.alignments = select(rows, quantity="alignment")
        self.has_intervals = rows["ci_low"].notna().any()

    def of(
        self, first: str, second: str, measure: str, group: str = ALL_TASKS, left_out: str = ""
    ) -> Interval:
        """Give the first method's lead over the second, or NaN if the table has none."""
        if figure := self._figures.get((first, second, measure, group, left_out)):
            return figure
        return _negated(self._figures.get((second, first, measure, group, left_out), exactly(nan)))

    def mark(self, first: str, second: str, measure: str, group: str = ALL_TASKS) -> Mark:
        """Give a lead as a mark of a forest plot, with its estimate without each of its tasks."""
        members = dict.fromkeys(task for *_, pool, task in self._figures if pool == group and task)
        without = {task: self.of(first, second, measure, group, task).estimate for task in members}
        return Mark(f"{first} minus {second}", self.of(first, second, measure, group), without)


def answers(
    tables: Mapping[str, pd.DataFrame], coefficients: Mapping[str, float]
) -> dict[str, Any]:
    """Word all the answers, as variables of the page's template.

    `tables` holds the rows of `table_claims`, and of whichever other tables were made.
    """
    leads = Leads(tables.get("leads", pd.DataFrame(columns=LEAD_COLUMNS)))
    rivals = [name for name in INFORMED if name in leads.methods]
    suite = {
        f"On {split}": [leads.mark(FOCUS, rival, split) for rival in rivals]
        for split in ("id", "shift")
        if rivals and FOCUS in leads.methods and len(leads.tasks) > 1
    }
    dosed, tuned = by_dose(tables.get("dose_response")), alignment_helps(leads, rivals)
    if dosed:
        tuned = tuned._replace(where="In the main comparison")
    return {
        "which_claims": which_claims(with_cells(tables["claims"])),
        "suite": forest(suite, _POINTS),
        "alignment_helps": [*dosed, tuned],
        "beyond_a_probe": [beyond_a_probe(tables.get("probe"))],
        "memory_predicts": [memory_predicts(tables.get("probe"))],
        "what_to_use": [what_to_use(leads, coefficients)],
    }


def which_claims(claims: pd.DataFrame) -> Answer:
    """Answer which of the paper's claims hold: the tally, and the verdict on its headline."""
    tested = claims[claims["verdict"].isin(TESTED)]
    agreeing, details = select(tested, verdict=AGREES), []
    if tested.empty:
        headline = f"This run can test none of the paper's {len(claims)} claims."
    else:
        headline = f"Of the {len(tested)} claims that this run can test, it bears out "
        headline += f"{len(agreeing)}{_about_control(agreeing)}."
        details.append(f"The paper makes {len(claims)}. Here, {count_verdicts(tested['verdict'])}.")
        if modelless := len(select(agreeing, kl=NO_MODEL)):
            details.append(f"The tests alone, with no model, account for {modelless} that agree.")
    over_tr = contrast_label("qp", "tr")
    (main,) = select(claims, domain="suite", condition=over_tr, split="shift").itertuples()
    if main.verdict != NOT_RUN:
        why = f"not testable, since {main.reason}" if main.verdict == NOT_TESTABLE else main.verdict
        details.append(
            f"The main claim is that QP leads TR on shift by {main.published} points. "
            f"We measure {main.ours}, and the verdict is: {why}."
        )
    return Answer(headline, " ".join(details))


def _about_control(agreeing: pd.DataFrame) -> str:
    """Word how many of the claims that agree say that one method controls better than another."""
    if agreeing.empty:
        return ""
    n_leads = len(select(agreeing, quantity="contrast_points", kind="difference"))
    return f", {n_leads or 'none'} of them about which method controls better"


def alignment_helps(leads: Leads, rivals: list[str]) -> Answer:
    """Answer whether the aligning method controls better than its rivals, where it does align."""
    if (name := aligning_method(leads.methods)) not in leads.methods or not rivals:
        return Answer(_NOT_RUN, f"It needs qp or qp-stress, and one of tr, md and bds, {_SUCCESS}.")
    if (aligned := select(leads.alignments, condition=name)).empty:
        why = (
            f"It needs a task where {name} is clearly the most aligned, and none mostly times out."
        )
        return Answer(_CANNOT_TELL, why)
    panels = {
        _TITLES[measure]: [leads.mark(name, rival, measure, ALIGNED_TASKS) for rival in rivals]
        for measure in leads.measures
    }
    signs = {title: [_clear_sign(mark.figure) for mark in marks] for title, marks in panels.items()}
    ahead = [title for title in panels if set(signs[title]) == {1}]
    behind = [title for title in panels if -1 in signs[title]]
    if not leads.has_intervals:
        headline = _ONE_SEED
    elif ahead:
        headline = f"Yes, the aligned model does better {_in(ahead)}"
        headline += f", though worse {_in(behind)}." if behind else "."
    elif len(behind) == len(panels):
        headline = "No, the aligned model does worse than a rival."
    else:
        headline = "The aligned model is not shown to do better"
        headline += f", and it does worse {_in(behind)}." if behind else "."

    def deciding_lead(title: str) -> str:
        """Word the lead that decides one panel."""
        end = "high" if title in behind else "low"
        marks = zip(rivals, panels[title], strict=True)
        rival, mark = min(marks, key=lambda pair: getattr(pair[1].figure, end))
        side, size = "ahead of", mark.figure
        if size.estimate < 0:
            side, size = "behind", _negated(size)
        return f"{cell(size, 1)} points {side} {rival} {_in([title])}"

    theirs = leads.alignments[leads.alignments["condition"].isin(rivals)]
    sentences = [
        f"In {_name_tasks(aligned)}, {name} has an alignment of {_range_of(aligned)}, "
        f"against {_range_of(theirs)} for {_and(rivals)}.",
        f"Against its strongest rival, it is {', and '.join(map(deciding_lead, panels))}.",
    ]
    for title in panels:
        beaten = [rival for rival, sign in zip(rivals, signs[title], strict=True) if sign == 1]
        if beaten and title not in ahead:
            sentences.append(f"It is clearly ahead of {_and(beaten)} {_in([title])}.")
    return Answer(headline, " ".join(sentences), forest(panels, _POINTS))


def by_dose(rows: pd.DataFrame | None) -> list[Answer]:
    """Answer the same from `table_dose_response`, where the coefficient is raised and not tuned.

    The list is empty if that table was not made, or cannot tell.
    """
    if rows is None:
        return []
    leads = Leads(rows[rows["coefficient"].isna()])  # the other rows are of single runs
    rivals = [name for name in (*INFORMED, NULLS["qp-stress"]) if name in leads.methods]
    answer = alignment_helps(leads, rivals)
    if not answer.figure:
        return []
    return [answer._replace(where="At rising coefficients", caution=_EXPLORATORY)]


def beyond_a_probe(rows: pd.DataFrame | None) -> Answer:
    """Answer from `table_probe` whether alignment predicts control, with the probe held fixed."""
    if rows is None:
        return Answer(_NOT_RUN, "Add probe to the setting include.")
    panels = _rho_panels(rows, "control_rho", _TITLES)
    given = {
        title: mark.figure
        for title, marks in panels.items()
        for mark in marks
        if mark.label == _GIVEN
    }
    if all(np.isnan(rho.low) for rho in given.values()):
        return Answer(_CANNOT_TELL, "It takes three methods, and models that differ.")
    words = [
        f"does {how} {_in(titles)}"
        for sign, how in [(1, "better"), (-1, "worse")]
        if (titles := [title for title, rho in given.items() if _clear_sign(rho) == sign])
    ]
    each = (f"{cell(rho, 2)} with {title}" for title, rho in given.items())
    return Answer(
        f"Yes, of two models with the same probe score, the more aligned one {_and(words)}."
        if words
        else "Alignment is not shown to say anything that a probe does not.",
        "Among these methods, within tasks, and with the probe held fixed, alignment has a rank "
        f"correlation of {_and(each)}.",
        forest(panels, "Spearman's rho", digits=2),
    )


def memory_predicts(rows: pd.DataFrame | None) -> Answer:
    """Answer from `table_probe` whether the memory score predicts control best of the measures."""
    if rows is None:
        return Answer(_NOT_RUN, "Add probe to the setting include.")
    titles = {SNAPSHOTS: "success at the same point in training", **_TITLES}
    panels = _rho_panels(rows, "memory_rho", titles)
    rhos = {mark.label: mark.figure for mark in panels.get(titles[SNAPSHOTS], [])}
    leads = {name: rhos.get(contrast_label("memory", name), exactly(nan)) for name in _MEASURES}
    if any(np.isnan(lead.low) for lead in leads.values()):
        why = "It takes three methods, models that differ, and a finite task that needs memory."
        return Answer(_CANNOT_TELL, why)
    findings = [
        f"predicts control {how} than {' and than '.join(names)}"
        for sign, how in [(1, "better"), (-1, "worse")]
        if (names := [_MEASURES[name] for name in leads if _clear_sign(leads[name]) == sign])
    ]
    if findings:
        level = [_MEASURES[name] for name in leads if not _clear_sign(leads[name])]
        findings += [f"is not shown to differ from {name}" for name in level]
    others = _and(f"{cell(rhos[name], 2)} for {words}" for name, words in _MEASURES.items())
    return Answer(
        f"The memory score {', and '.join(findings)}."
        if findings
        else "The memory score is not shown to predict control better or worse than they do.",
        "Among models of the same task and update, its rank correlation with success is "
        f"{cell(rhos['memory'], 2)}, against {others}.",
        forest(panels, "Spearman's rho", digits=2),
    )


def _rho_panels(
    rows: pd.DataFrame, quantity: str, titles: Mapping[str, str]
) -> dict[str, list[Mark]]:
    """Gather some correlations of `table_probe`, by the title of each measure of control."""
    rhos = select(rows, quantity=quantity).dropna(subset="value")
    # The first rows are those over all tasks, or of the only one.
    pooled = rhos[rhos["domain"].isin(rhos["domain"][:1]) & rhos["split"].isin(titles)]
    panels: dict[str, list[Mark]] = {}
    for key, figure in figures_by_key(pooled).items():
        panels.setdefault(titles[key.split], []).append(Mark(key.condition, figure))
    return panels


def what_to_use(leads: Leads, coefficients: Mapping[str, float]) -> Answer:
    """Answer which method gains most over a plain model, and where it is idle or harmful."""
    if "base" not in leads.methods:
        return Answer(_NOT_RUN, f"It needs base and another method, {_SUCCESS}.")
    methods = [name for name in leads.methods if name != "base"]
    panels = {
        _TITLES[measure]: [leads.mark(name, "base", measure) for name in methods]
        for measure in leads.measures
    }
    figure = forest(panels, _POINTS)

    def signs(first: str, second: str, group: str = ALL_TASKS) -> set[int]:
        """Give the signs of the first method's clear leads over the second, across measures."""
        figures = (leads.of(first, second, measure, group) for measure in leads.measures)
        return set(map(_clear_sign, figures)) - {0}

    def gains(name: str, over: str = "base") -> dict[str, Interval]:
        """Give a method's lead over another, by the title of each measure."""
        return {_TITLES[measure]: leads.of(name, over, measure) for measure in leads.measures}

    def gained(name: str, over: str) -> str:
        """Word those leads."""
        each = gains(name, over).items()
        return _and(f"{cell(gain, 1)} points {_in([title])}" for title, gain in each)

    candidates = [name for name in methods if name not in NULLS.values()]
    worth_it = [name for name in candidates if signs(name, "base") == {1}]
    if not worth_it:
        if not leads.has_intervals:
            return Answer(_ONE_SEED, "", figure)
        why = "None is clearly ahead of it by one measure, unless clearly behind it by the other."
        return Answer("No method is shown to beat a plain model.", why, figure)
    best = max(worth_it, key=lambda name: sum(gain.estimate for gain in gains(name).values()))
    named = best + (f" at the coefficient {coefficients[best]:g}" if best in coefficients else "")
    by_task = {task: signs(best, "base", task) for task in leads.tasks}
    equals = [name for name in methods if name != best and signs(best, name) != {1}]
    as_good = [name for name in equals if name in worth_it]
    doubt = f"though it is not shown to beat {' or '.join(as_good)}"
    remarks = {
        "It is not clearly ahead of": [name for name in equals if name not in as_good],
        "It brings no clear gain in": [task for task in by_task if not by_task[task]],
        "It does clear harm in": [task for task in by_task if -1 in by_task[task]],
    }
    sentences = [f"Over a plain model it gains {gained(best, 'base')}."]
    if (null := NULLS.get(best, "")) in methods:
        sentences.append(f"Over the same loss with wrong targets it gains {gained(best, null)}.")
    sentences += [f"{words} {_and(names)}." for words, names in remarks.items() if names]
    headline = f"Use {named}, {doubt}." if as_good else f"Use {named}, which helps most."
    return Answer(headline, " ".join(sentences), figure)


def _clear_sign(figure: Interval) -> int:
    """Give 1 if the whole interval lies above 0, -1 if it lies below, and otherwise 0."""
    return int(figure.low > ROUNDING) - int(figure.high < -ROUNDING)


def _negated(figure: Interval) -> Interval:
    return Interval(-figure.estimate, -figure.high, -figure.low)


def _range_of(rows: pd.DataFrame) -> str:
    """Word the range of some rows' values, as in "0.76 to 0.98"."""
    ends = rows["value"].min(), rows["value"].max()
    return " to ".join(dict.fromkeys(f"{end:z.2f}" for end in ends))


def _name_tasks(rows: pd.DataFrame) -> str:
    """Name some rows' tasks, each once with any of its doses, as in "ring at 5 and 25"."""
    names = []
    for task, of_task in rows.groupby("task", sort=False):
        doses = [f"{dose:g}" for dose in of_task["dose"].dropna()]
        names.append(f"{task} at {_and(doses)}" if doses else task)
    return _and(names)


def _in(titles: list[str]) -> str:
    """Word some measures, as in "in speed of learning and under graded shifts"."""
    return _and(f"{'under' if title == _TITLES[GRADED] else 'in'} {title}" for title in titles)


def _and(words: Iterable[str]) -> str:
    """Join words as in "a, b and c"."""
    listed = list(words)
    return f"{', '.join(listed[:-1])} and {listed[-1]}" if len(listed) > 1 else "".join(listed)
