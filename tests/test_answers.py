"""The leads of each method over each other, and the report's answers, on made-up runs."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from qpwm.metrics.bootstrap import Interval, paired_bootstrap
from qpwm.metrics.few_seeds import widened
from qpwm.study.claims.answers import (
    Leads,
    alignment_helps,
    beyond_a_probe,
    by_dose,
    memory_predicts,
    what_to_use,
    which_claims,
)
from qpwm.study.reports.files import load_rows
from qpwm.study.reports.page.forest import Mark, forest
from qpwm.study.reports.results import Results
from qpwm.study.reports.shared.leads import LEAD_COLUMNS
from qpwm.study.reports.tables import probe
from qpwm.study.reports.tables.dose_response import table as dose_response_table
from qpwm.study.reports.tables.leads import table as leads_table
from tests.test_probe_audit import made_up as probed

TASKS, METHODS = ["keybox", "gridworld", "ring"], ["base", "tr", "md", "qp-stress"]
KEYS = ["domain", "condition", "seed"]
YES, NO = "Yes, the aligned model does better", "No, the aligned model does worse than a rival."
NOT_SHOWN = "The aligned model is not shown to do better."


def made_up(
    gains, aligned=TASKS, timing_out=(), methods=METHODS, seeds=5, geometric=("qp-stress",)
):
    """Success is .4, plus `gains` by method or by (task, method). Graded levels halve it."""
    rng = np.random.default_rng(0)
    models = pd.DataFrame(product(TASKS, methods, range(seeds)), columns=KEYS)
    pairs = list(zip(models["domain"], models["condition"], strict=True))
    models["chance"] = [0.4 + gains.get(one, gains.get(one[1], 0)) for one in pairs]
    models["timeout"] = [one in timing_out for one in pairs]
    models["iqd"] = [0.1 if d in aligned and name in geometric else 0.5 for d, name in pairs]

    def played(**columns):
        cells = pd.DataFrame(product(*columns.values(), range(80)), columns=[*columns, "episode"])
        rows = models.merge(cells, how="cross")
        chance = rows["chance"] * np.where(rows.get("level", 1) < 1, 0.5, 1)
        return rows.assign(success=rng.random(len(rows)) < chance)

    episodes, audit = played(split=["id", "shift"], update=[10, 20]), played(level=[1, 0.5, 0.2])
    diagnostics = models.assign(update=20, iqd_chance=0.5)
    settings = {"training": {"updates": 20, "kl_weight": 1}}
    settings["model"] = {"deterministic": 3, "stochastic": 1}
    return Results(episodes, diagnostics, None, None, None, "laptop", settings, 500, audit)


def leads_of(*arguments, **options):
    return Leads(leads_table(made_up(*arguments, **options)).rows)


def text(answer):
    return f"{answer.headline} {answer.details}"


def test_a_lead_is_the_widened_paired_bootstrap():
    results = made_up({"tr": 0.2})
    final = results.episodes.query("update == 20 and split == 'shift'")
    tr, base = (
        final.loc[final["condition"] == name, "success"].to_numpy(float).reshape(3, 5, 80)
        for name in ("tr", "base")
    )
    leads = Leads(leads_table(results).rows)
    expected = widened(paired_bootstrap(100 * tr, 100 * base, 500), 5)
    assert leads.of("tr", "base", "shift") == pytest.approx(expected)
    assert leads.of("base", "tr", "shift").low == pytest.approx(-expected.high)
    assert leads.of("tr", "base", "graded shifts").estimate == pytest.approx(10, abs=3)


def test_a_lead_that_rests_on_one_task_shows_it():
    mark = leads_of({("ring", "tr"): 0.6}).mark("tr", "base", "curve area")
    assert mark.figure.estimate == pytest.approx(20, abs=3)
    assert mark.without == pytest.approx({"keybox": 30, "gridworld": 30, "ring": 0}, abs=4)
    assert forest({"": [mark]}, "").panels[""][0]["rests"].endswith(" without ring")


@pytest.mark.parametrize(
    ("gains", "options", "said"),
    [
        (
            {"qp-stress": 0.4},
            {},
            f"{YES} in speed of learning and under graded shifts. In keybox, g",
        ),
        ({"qp-stress": 0.2, "md": 0.6}, {}, f"{NO} .* is [0-9.]+ .* points behind md in speed"),
        ({}, {}, NOT_SHOWN),
        ({"qp-stress": 0.4}, {"seeds": 1}, "One seed is too few"),
        ({"qp-stress": 0.4}, {"geometric": ["md", "qp-stress"]}, "This run cannot tell"),
        ({("ring", "qp-stress"): 0.5}, {"aligned": ["keybox"]}, f"{NOT_SHOWN} In keybox, qp-"),
        ({"qp-stress": 0.4}, {"aligned": []}, "This run cannot tell"),
        (
            {"qp-stress": 0.4},
            {"timing_out": [(one, "tr") for one in TASKS]},
            "This run cannot tell",
        ),
    ],
)
def test_alignment_helps_only_if_it_took_and_beats_every_rival(gains, options, said):
    assert re.match(said, text(alignment_helps(leads_of(gains, **options), ["tr", "md"])))


def dosed(gains, **options):
    """The three made-up tasks, as three coefficients in one."""
    results = made_up(gains, methods=["base", "qp-stress", "tr", "stress-shuffled"], **options)

    def as_doses(runs):
        dose = runs["domain"].map(dict(zip(TASKS, [0.2, 5, 25], strict=True)))
        runs = runs.assign(domain="ring", coefficient=dose.mask(runs["condition"] == "base", 0))
        return runs[(runs["condition"] != "base") | (dose == 5)]

    episodes, diagnostics = as_doses(results.episodes), as_doses(results.diagnostics)
    return replace(results, episodes=episodes, diagnostics=diagnostics, audit=pd.DataFrame())


def test_only_the_doses_that_align_answer_and_shuffled_targets_are_a_rival():
    def said(gains, aligned=TASKS[1:]):
        rows = dose_response_table(dosed(gains, aligned=aligned)).rows
        return "".join(map(text, by_dose(rows)))

    assert said({"qp-stress": 0.4}).startswith(
        f"{YES} in speed of learning and in success on shift."
    )
    assert said({("keybox", "qp-stress"): 0.5}).startswith(f"{NOT_SHOWN} In ring at 5 and 25, ")
    behind = said({"qp-stress": 0.3, "stress-shuffled": 0.6})
    assert behind.startswith(NO) and behind.endswith("clearly ahead of tr in success on shift.")
    assert not said({"qp-stress": 0.4}, aligned=[])


def test_a_table_of_leads_from_before_its_columns_gives_the_same_answers(tmp_path):
    def stored(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return load_rows(tmp_path / "rows.csv")

    gains = {"qp-stress": 0.4, ("ring", "tr"): 0.5}
    for rows, answer in [
        (leads_table(made_up(gains)).rows, lambda rows: [what_to_use(Leads(rows), {})]),
        (dose_response_table(dosed(gains)).rows, by_dose),
    ]:
        (today,) = answer(stored(rows))
        assert today.figure and answer(stored(rows.drop(columns=LEAD_COLUMNS[7:]))) == [today]


def test_a_mean_over_doses_draws_the_same_seeds_and_episodes_for_each():
    results = dosed({"tr": 0.2})
    final = results.episodes.query("update == 20 and split == 'shift'")
    tr, stress = (
        final.loc[final["condition"] == name, "success"].to_numpy(float).reshape(3, 5, 80).mean(0)
        for name in ("tr", "qp-stress")
    )
    rows = dose_response_table(results).rows
    lead = Leads(rows[rows["coefficient"].isna()]).of("tr", "qp-stress", "shift")
    assert lead == pytest.approx(
        widened(paired_bootstrap(100 * tr[None], 100 * stress[None], 500), 5)
    )


def test_the_advice_names_the_best_its_equals_and_where_it_is_idle():
    gains = {"tr": 0.5, "md": 0.49, ("ring", "tr"): 0, ("ring", "md"): 0}
    said = text(what_to_use(leads_of(gains), {"tr": 0.5, "md": 0.5}))
    best, other = ("tr", "md") if "Use tr" in said else ("md", "tr")
    assert said.startswith(f"Use {best} at the coefficient 0.5, though it is not shown to beat ")
    assert f"to beat {other}. Over" in said and said.endswith(" It brings no clear gain in ring.")
    assert what_to_use(leads_of({"tr": 0.5}), {}).headline == "Use tr, which helps most."
    assert what_to_use(leads_of({}), {}).headline.startswith("No method is shown")


def test_the_advice_names_harm_and_passes_over_a_larger_gain_that_is_unclear():
    said = what_to_use(leads_of({"md": 0.5, ("ring", "md"): -0.35}), {}).details
    assert said.endswith("It does clear harm in ring.")
    results = made_up({"md": 0.1})
    for frame, lucky in [(results.episodes, 3), (results.audit, 2)]:
        frame.loc[frame["condition"] == "tr", "success"] = frame["seed"] < lucky
    assert what_to_use(Leads(leads_table(results).rows), {}).headline.startswith("Use md, ")


def test_graded_shifts_stand_for_shift_only_if_every_task_has_them():
    results = made_up({})
    results = replace(results, audit=results.audit.query("domain == 'ring'"))
    assert Leads(leads_table(results).rows).measures == ["curve area", "shift"]


def test_one_method_has_no_lead_and_no_answer():
    leads = leads_of({}, methods=["base"])
    for answer in (what_to_use(leads, {}), alignment_helps(leads, []), beyond_a_probe(None)):
        assert answer.headline == "This was not run." and not answer.figure


@pytest.mark.parametrize(("cause", "said"), [("alignment", "Yes, "), ("probe", "is not shown")])
def test_alignment_adds_to_the_probe_only_if_it_is_the_cause(cause, said):
    assert said in beyond_a_probe(probe.table(probed(cause)).rows).headline


@pytest.mark.parametrize(
    ("cause", "said"),
    [
        ("memory", "better than alignment and than the probe."),
        ("probe", "worse than the probe, and is not shown to differ from alignment."),
    ],
)
def test_the_memory_score_predicts_best_only_if_it_is_the_cause(cause, said):
    rows = probe.table(probed(cause)).rows
    assert memory_predicts(rows).headline == f"The memory score predicts control {said}"
    assert memory_predicts(rows.query("quantity != 'memory_rho'")).headline.endswith("cannot tell.")


@pytest.mark.parametrize(("lead", "said"), [("agrees", "4, 1"), ("disagrees", "3, none")])
def test_the_tally_says_how_many_agreeing_claims_are_about_control(lead, said):
    claims = pd.DataFrame(
        [
            ("contrast_points", "difference", "id", "open", lead),
            ("contrast_points", "difference", "shift", "open", "not run"),
            ("contrast_points", "level", "delay", "open", "agrees"),  # a variant costs little
            ("iqd_difference", "difference", "", "open", "agrees"),
            ("miss_rate", "level", "", "no model", "agrees"),
        ],
        columns=["quantity", "kind", "split", "kl", "verdict"],
    )
    answer = which_claims(claims.assign(domain="suite", condition="qp-minus-tr"))
    assert f"bears out {said} of them about which method controls better" in answer.headline
    assert "with no model, account for 1 that agree" in answer.details


def test_the_advice_is_never_a_null_and_says_what_its_null_gains():
    leads = leads_of({"tr": 0.2, "tr-shuffled": 0.4}, methods=["base", "tr", "tr-shuffled"])
    said = text(what_to_use(leads, {}))
    assert re.match(r"Use tr, .* wrong targets it gains -[12].* not clearly ahead of tr-shuf", said)


def test_a_forest_places_its_marks_on_its_axis():
    drawn = forest(
        {"a": [Mark("x", Interval(10, -5, 15))], "b": [Mark("y", Interval(*[np.nan] * 3))]}, ""
    )
    assert drawn.ticks == {"-5": 0, "0": 25, "5": 50, "10": 75, "15": 100} and drawn.zero == 25
    assert list(drawn.panels) == ["a"] and drawn.panels["a"][0]["places"] == [75, 0, 100]
