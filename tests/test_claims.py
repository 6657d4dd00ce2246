"""The verdicts, on tables whose figures are the paper's own or are changed from them."""

from math import nan

import pandas as pd
import pytest

from qpwm.metrics.bootstrap import Interval
from qpwm.study.claims.claims import TOPICS
from qpwm.study.claims.verdicts import first_rule, judge_difference, judge_level
from qpwm.study.claims.wording import verdicts, with_cells
from qpwm.study.config.loading import FOLDER, load_settings
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.files import load_rows
from qpwm.study.reports.table import COLUMNS, exactly, row
from qpwm.study.reports.tables.claims import table as claims_table
from qpwm.study.workflow.targets import summarised

PUBLISHED = load_rows(FOLDER / "published.csv")


@pytest.mark.parametrize(
    ("ours", "word", "earlier"),
    [
        ((3, 1, 5), "agrees", "agrees"),
        ((2.9, 1, 5), "same sign but smaller", "agrees"),
        ((1, 0.5, 1.5), "same sign but smaller", "agrees"),
        ((-3, -5, -1), "disagrees", "disagrees"),
        ((1, -1, 2.9), "disagrees", "inconclusive"),
        ((1, -1, 3), "inconclusive", "inconclusive"),
        ((3, 1e-15, 7), "inconclusive", "inconclusive"),
        ((3, nan, nan), "inconclusive", "inconclusive"),
        ((nan, nan, nan), "inconclusive", "inconclusive"),
    ],
)
def test_a_difference_of_6_and_its_mirror(ours, word, earlier):
    value, low, high = ours
    for figure, published in (Interval(*ours), 6), (Interval(-value, -high, -low), -6):
        assert judge_difference(figure, published).word == word
        assert first_rule(figure, published, 0, ()) == earlier
        assert first_rule(figure, published, 0, (0.04, 0.01)) == "inconclusive"


@pytest.mark.parametrize(
    ("ours", "trivial", "word"),
    [
        ((0.14, 0.1, 0.2), 0.2, "agrees"),
        ((0.15, 0.14, 0.2), 0.2, "inconclusive"),
        ((0.15, 0.141, 0.2), 0.2, "disagrees"),
        ((0.15, nan, nan), 0.2, "inconclusive"),
        ((0.17, 0.1, 0.2), nan, "agrees"),
        ((0.2, 0.171, 0.3), nan, "disagrees"),
        ((0, 0, 0), 0.12, "not testable"),
        ((nan, nan, nan), 0.2, "inconclusive"),
    ],
)
def test_an_error_of_12_hundredths_and_its_mirror(ours, trivial, word):
    value, low, high = ours
    assert judge_level(Interval(*ours), 0.12, 0.05, trivial).word == word
    assert (
        judge_level(Interval(1 - value, 1 - high, 1 - low), 0.88, -0.05, 1 - trivial).word == word
    )


def judged(tables):
    return claims_table(PUBLISHED, tables, "laptop").rows.set_index("claim")


def table(*rows, **columns):
    return pd.DataFrame(rows, columns=COLUMNS).assign(seeds="1 2 3", updates=20, **columns)


SOUND = table(
    *(("alignment", d, name, "", 0.9, 0.9, 0.9) for d in SUITE for name in ("qp", "tdmpc-qp")),
    *(("oracle_residual", d, "uniform", "", 0, nan, nan) for d in SUITE),
    *(("oracle_range", d, "uniform", "", 1, nan, nan) for d in SUITE),
)[COLUMNS]


def like_the_paper(sign=1):
    """The paper's levels; and each claimed difference, or its opposite, with a narrow interval."""
    claims = judged({})
    value = claims[[f"published_{name}" for name in COLUMNS[4:]]].bfill(axis=1).iloc[:, 0]
    value = value.where(claims["kind"] != "difference", sign * value)
    claims = claims.assign(value=value, ci_low=value - 0.01, ci_high=value + 0.01)
    pooled = claims[COLUMNS].replace("iqd_error_rho_within_tasks", "iqd_error_rho")
    rows = pd.concat([PUBLISHED, SOUND, pooled, claims[COLUMNS]]).drop_duplicates(
        COLUMNS[:4], keep="last"
    )
    return {topic.table: table(*rows.to_numpy()) for topic in TOPICS}


def test_the_paper_agrees_with_itself_and_not_with_its_mirror():
    assert set(judged(like_the_paper())["verdict"]) == {"agrees"}
    mirrored = judged(like_the_paper(-1))
    assert (mirrored["verdict"] == "disagrees").equals(mirrored["kind"] == "difference")


def test_without_tables_nothing_is_judged_and_the_published_figures_stand():
    rows = judged({})
    assert set(rows["verdict"]) == {"not run"} and rows["value"].isna().all()
    assert rows.index.is_unique and len(set(rows["topic"])) == 9
    assert rows["published_value"][
        [
            "QP is ahead of MD on shift",
            "keybox: QP is ahead of TR",
            "base's goal recovery falls",
            "qp-probe-removed is ahead of qp-shuffled on id",
            "QP's IQD minus that of RNC is negative",
        ]
    ].tolist() == pytest.approx([26.1, 26.2, -0.53, 10.2, -0.19])


@pytest.mark.parametrize(
    ("name", "key", "last_to_agree", "step", "claim"),
    [
        ("calibration", ("miss_rate", "keybox", "uniform"), 0.032, 1, "keybox: misses are rare"),
        (
            "calibration",
            ("calibration_slope_p95", "cartpole", "uniform"),
            2.5,
            1,
            "cartpole: the slope is small",
        ),
        ("target_fit", ("iqd", "gridworld", "qp"), 0.24, 1, "QP's IQD is low"),
        (
            "reliability",
            ("split_half_r", "miniworld", ""),
            0.6525,  # three quarters of .87, since noise scores 0
            -1,
            "miniworld: two builds agree, r",
        ),
    ],
)
def test_each_kind_of_level_has_its_allowance(name, key, last_to_agree, step, claim):
    words = [
        judged({name: table((*key, "", value, value, value), *SOUND.to_numpy())})["verdict"][claim]
        for value in (last_to_agree, last_to_agree + step / 1000)
    ]
    assert words == ["agrees", "disagrees"]


def test_without_the_audit_of_the_heads_the_main_table_judges_iqd():
    rows = judged({"main": like_the_paper()["main"].query("~quantity.str.startswith('decode')")})
    assert rows.loc["MD's IQD is above QP's", ["verdict", "table"]].tolist() == ["agrees", "main"]
    assert rows["verdict"]["MD's decoded distance has a high rho"] == "not run"
    assert judged(like_the_paper())["table"]["MD's IQD is above QP's"] == "target_fit"


def test_an_iqd_has_its_chance_level_beside_it_unless_the_table_is_an_older_one():
    figures = {"iqd": 0.5, "iqd_chance": 0.53, "alignment": 0.11}
    main = pd.DataFrame(row(q, "gridworld", "qp", "", exactly(v)) for q, v in figures.items())
    rows = claims_table(PUBLISHED, {"main": main.assign(seeds="1", updates=1)}, "laptop").rows
    rows = rows.query('claim == "QP\'s IQD is low"')
    assert with_cells(rows)["ours"].item() == "0.500; chance 0.530"
    assert rows["alignment"].item() == 0.11
    older = rows.drop(columns=[*list(figures)[1:], "wide_low", "wide_high", "first_verdict"])
    assert with_cells(older)["ours"].item() == "0.500"
    assert "an earlier rule" in verdicts(older, "laptop")["cautions"][-1]


def test_a_lead_on_the_floor_is_not_testable():
    tables = like_the_paper()
    main = tables["main"]
    main.loc[(main["quantity"] == "success") & (main["split"] == "shift"), "value"] *= 0.01
    rows = judged(tables).query("table == 'main'")
    assert rows.groupby("split")["verdict"].agg(set).to_dict() == {
        "id": {"agrees"},
        "shift": {"not testable"},
    }


@pytest.mark.parametrize(("spared", "verdict"), [("", "not testable"), ("keybox", "agrees")])
def test_a_mean_of_floors_and_ceilings_is_not_testable(spared, verdict):
    tables = like_the_paper()
    main = tables["main"]
    on_shift = (main["quantity"] == "success") & (main["split"] == "shift")
    for i, domain in enumerate(name for name in SUITE if name != spared):
        main.loc[on_shift & (main["domain"] == domain), "value"] = i % 2
    assert judged(tables)["verdict"]["QP is ahead of TR on shift"] == verdict


def _around(gap):
    return gap - 2, gap + 2


@pytest.mark.parametrize(
    ("name", "rows", "claim", "reason"),
    [
        (
            "main",
            [("alignment", "keybox", "qp", "", 0.2, 0.15, 0.25)],
            "keybox: QP is ahead of TR",
            "qp is not clearly better aligned than base",
        ),
        (
            "main",
            [
                ("alignment", domain, name, "", value, value, value)
                for domain in SUITE
                for name, value in {"qp": 0.5, "base": 0.45}.items()
            ],
            "qp is ahead of qp-shuffled on id",
            "qp is not clearly better aligned than base",
        ),
        (
            "main",
            [("alignment", "keybox", "qp", "", 0.2, 0.18, 0.22)],
            "keybox: QP is ahead of TR",
            None,
        ),
        (
            "architecture",
            [("timeout", "minigrid", "tdmpc-rnc", "id", 0.6, nan, nan)],
            "QP is ahead of RNC on shift",
            "tdmpc-rnc mostly times out",
        ),
        (
            "calibration",
            [
                (f"oracle_{name}", "cartpole", "uniform", "", value, nan, nan)
                for name, value in {"residual": 28, "range": 57}.items()
            ],
            "cartpole: misses are rare",
            "the oracle of cartpole did not converge",
        ),
        (
            "target_fit",
            [("decode_rmse", "gridworld", "constant", "", 0.11, nan, nan)],
            "MD's decoded distance has a low RMSE",
            "a trivial predictor scores 0.11",
        ),
    ],
)
def test_what_makes_a_claim_not_testable(name, rows, claim, reason):
    tables = {  # as in a run, where the controls read the main table's alignments
        title: own if title in ("main", "architecture") else own.query("quantity != 'alignment'")
        for title, own in like_the_paper().items()
    }
    found = judged(tables | {name: pd.concat([tables[name], table(*rows)])}).loc[claim]
    assert found["first_verdict"] == "agrees"
    assert found["verdict"] == ("not testable" if reason else "agrees")
    assert reason in (None, found["reason"])


def test_what_was_not_checked_is_not_taken_on_trust():
    checks = "~quantity.str.match('alignment|oracle')"
    found = judged({name: rows.query(checks) for name, rows in like_the_paper().items()})["reason"]
    assert found["QP is ahead of TR on id"].startswith("no table has the alignment of qp")
    assert found["On histories where actions matter most"].endswith("was not checked")


def test_a_correlation_is_judged_within_tasks():
    rhos = {"iqd_error_rho": 0.8, "iqd_error_rho_within_tasks": -0.4}
    rows = [(name, "suite", "all-models", "", r, r - 0.05, r + 0.05) for name, r in rhos.items()]
    found = judged({"association": table(*rows)}).loc["Over all models"]
    assert found[["value", "verdict", "first_verdict"]].tolist() == [-0.4, "disagrees", "agrees"]


@pytest.mark.parametrize(
    ("gaps", "word"),
    [((7, 7), "survives"), ((7, -7), "changes"), ((0, 0), "unclear"), ((7,), "not tested")],
)
def test_whether_a_verdict_survives_the_kl_weight(gaps, word):
    sweep = pd.concat(
        table(
            ("contrast_points", "gridworld", "qp-minus-tr", "validation", gap, *_around(gap)),
            ("alignment", "gridworld", "qp", "validation", 0.9, 0.9, 0.9),
            ("success", "gridworld", "qp", "validation", 0.5, nan, nan),
            ("success", "gridworld", "tr", "validation", 0.5, nan, nan),
            kl_weight=weight,
        )
        for weight, gap in zip((0.1, 1), gaps, strict=False)
    )
    found = judged(like_the_paper() | {"sensitivity": sweep})["kl"]
    level = table(("contrast_points", "suite", "qp-minus-tr", "id", 0, *_around(0)))
    undecided = pd.concat([like_the_paper()["main"], level])
    alike = judged({"main": undecided, "sensitivity": sweep})["kl"]["QP is ahead of TR on id"]
    assert alike == {"survives": "unclear", "unclear": "open"}.get(word, word)
    assert found["QP is ahead of TR on id"] == word
    assert found["QP is ahead of TR on shift"] == "not tested"
    assert found["keybox: misses are rare"] == "no model"


def test_the_target_waits_for_the_tables_that_it_reads_and_no_others():
    read = {topic.table for topic in TOPICS} | {"sensitivity", "memory_sensitivity"}
    assert set(summarised(load_settings(), "table_claims")) == {f"table_{name}" for name in read}
