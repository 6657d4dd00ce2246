"""The verdicts, on tables whose figures are the paper's own or are changed from them."""

from math import nan

import pandas as pd
import pytest

from qpwm.config.loading import FOLDER, load_settings
from qpwm.metrics.bootstrap import Interval
from qpwm.paper.claims import TOPICS
from qpwm.paper.claims_table import claims_table, with_cells
from qpwm.paper.verdicts import judge_difference, judge_level
from qpwm.reporting.files import load_rows
from qpwm.reporting.table import COLUMNS, exactly, row
from qpwm.workflow.targets import summarised

PUBLISHED = load_rows(FOLDER / "published.csv")


@pytest.mark.parametrize(
    ("ours", "published", "sides", "word"),
    [
        ((3, 1, 5), 6.9, (), "agrees"),
        ((-3, -5, -1), 6.9, (), "disagrees"),
        ((-3, -5, -1), -0.5, (), "agrees"),
        ((3, 1, 5), -0.5, (), "disagrees"),
        ((3, -1, 7), 6.9, (), "inconclusive"),
        ((3, 1e-15, 7), 6.9, (), "inconclusive"),
        ((-3, -7, 0), 6.9, (), "inconclusive"),
        ((3, nan, nan), 6.9, (), "inconclusive"),
        ((nan, nan, nan), 6.9, (), "inconclusive"),
        ((3, 1, 5), 6.9, (0.04, 0.01), "inconclusive"),
        ((3, 1, 5), 6.9, (0.99, 0.96), "inconclusive"),
        ((3, 1, 5), 6.9, (0.05, 0.02), "agrees"),
        ((-3, -5, -1), 6.9, (0.95, 0.98), "disagrees"),
    ],
)
def test_a_difference(ours, published, sides, word):
    assert judge_difference(Interval(*ours), published, sides).word == word


@pytest.mark.parametrize(
    ("ours", "allowance", "word"),
    [
        (0.86, -0.05, "agrees"),
        (0.859, -0.05, "disagrees"),
        (1, -0.05, "agrees"),
        (0.96, 0.05, "agrees"),
        (0.961, 0.05, "disagrees"),
        (0, 0.05, "agrees"),
        (nan, 0.05, "inconclusive"),
    ],
)
def test_a_level(ours, allowance, word):
    assert judge_level(ours, 0.91, allowance).word == word


def judged(tables):
    return claims_table(PUBLISHED, tables, "laptop").rows.set_index("claim")


def table(*rows, **columns):
    return pd.DataFrame(rows, columns=COLUMNS).assign(seeds="1 2 3", updates=20, **columns)


def like_the_paper(sign=1):
    """The paper's levels; and each claimed difference, or its opposite, with a narrow interval."""
    claims = judged({})
    value = claims[[f"published_{name}" for name in COLUMNS[4:]]].bfill(axis=1).iloc[:, 0]
    value = value.where(claims["kind"] != "difference", sign * value)
    claims = claims.assign(value=value, ci_low=value - 0.01, ci_high=value + 0.01)
    rows = pd.concat([PUBLISHED, claims[COLUMNS]]).drop_duplicates(COLUMNS[:4], keep="last")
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
            0.82,
            -1,
            "miniworld: two builds agree, r",
        ),
    ],
)
def test_each_kind_of_level_has_its_allowance(name, key, last_to_agree, step, claim):
    words = [
        judged({name: table((*key, "", value, nan, nan))})["verdict"][claim]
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
    assert with_cells(rows.drop(columns=list(figures)[1:]))["ours"].item() == "0.500"


def test_a_lead_on_the_floor_is_inconclusive():
    tables = like_the_paper()
    main = tables["main"]
    main.loc[(main["quantity"] == "success") & (main["split"] == "shift"), "value"] *= 0.01
    rows = judged(tables).query("table == 'main'")
    assert rows.groupby("split")["verdict"].agg(set).to_dict() == {
        "id": {"agrees"},
        "shift": {"inconclusive"},
    }


@pytest.mark.parametrize(
    ("gaps", "word"),
    [((5, 5), "survives"), ((5, -5), "changes"), ((0, 0), "unclear"), ((5,), "not tested")],
)
def test_whether_a_verdict_survives_the_kl_weight(gaps, word):
    sweep = pd.concat(
        table(
            ("contrast_points", "gridworld", "qp-minus-tr", "validation", gap, gap - 1, gap + 1),
            ("success", "gridworld", "qp", "validation", 0.5, nan, nan),
            ("success", "gridworld", "tr", "validation", 0.5, nan, nan),
            kl_weight=weight,
        )
        for weight, gap in zip((0.1, 1), gaps, strict=False)
    )
    found = judged(like_the_paper() | {"sensitivity": sweep})["kl"]
    level = table(("contrast_points", "suite", "qp-minus-tr", "id", 0, -1, 1))
    undecided = pd.concat([like_the_paper()["main"], level])
    alike = judged({"main": undecided, "sensitivity": sweep})["kl"]["QP is ahead of TR on id"]
    assert alike == {"survives": "unclear", "unclear": "open"}.get(word, word)
    assert found["QP is ahead of TR on id"] == word
    assert found["QP is ahead of TR on shift"] == "not tested"
    assert found["keybox: misses are rare"] == "no model"


def test_the_target_waits_for_the_tables_that_it_reads_and_no_others():
    read = {topic.table for topic in TOPICS} | {"sensitivity", "memory_sensitivity"}
    assert set(summarised(load_settings(), "table_claims")) == {f"table_{name}" for name in read}
