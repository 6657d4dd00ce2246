"""A judge that is led step by step, on examples/xq/memo.md."""

import json

import pytest
from pydantic import TypeAdapter, ValidationError

from qpwm import QpwmError
from qpwm.xq import replay_log
from qpwm.xq.judge.forms import Numbers, calculation, plain
from tests.judge.scripted_case import EDIT, INTERVENTIONS, MEMO, SCENARIOS, SCORES, scores
from tests.judge.scripted_server import Turn


@pytest.fixture
def answers():
    """What the careful judge of scripted_case.py would say, by step and in order."""
    rows = [{key: one[key] for key in ("name", "price", "probability")} for one in SCENARIOS]
    return {
        "scenarios": {"scenarios": rows},
        "bands": {"reason": "Thin.", "bands": [[one["low"], one["high"]] for one in SCENARIOS]},
        "headlines": {
            "recommendation": "buy",
            "target_price": "$91.80",
            "weighted_value": None,
            "expected_return": "14.8%",
            "chance_of_rise": "70%",
            "chance_of_fall": "30%",
            "chance_of_no_change": None,
            "lowest_return": "-32.5%",
            "highest_return": "57.5%",
        },
        "return": {"calculation": "$91.80 / $80.00 - 1"},
        "up": {"scenarios": ["base", "bull"]},
        "down": {"scenarios": ["bear"]},
        "bear": {"calculation": "$4.50 * 12x"},
        "base": {"calculation": "$6.30 * 15x"},
        "bull": {"calculation": "$7.00 * 18x"},
        **{n: {"change": one[1], "calculation": one[2]} for n, one in enumerate(INTERVENTIONS)},
        "hardness": {"edit": "The multiple is 10x.", "calculation": EDIT, "score": 0.4},
    }


@pytest.fixture
def guide(run, server):
    def guide(answers, memo=MEMO, forecasts=("PRICE: {:.3f}",)):
        tries = (one if isinstance(one, list) else [one] for one in answers.values())
        server.scripts["judge"] = [Turn(text=json.dumps(one)) for step in tries for one in step]
        exact = (eval(one[2]) for one in INTERVENTIONS)
        server.scripts["forecaster"] = [Turn(text=f.format(p)) for p in exact for f in forecasts]
        return run("local", memo)

    return guide


def test_careful_answers_score_as_careful_calls_do(guide, answers, server, log):
    report = guide(answers)
    expected = pytest.approx((1, 1, *SCORES.expected[2:]))  # this forecaster makes no mistake
    assert scores(report) == scores(replay_log(log)) == expected
    sent = server.requests["judge"]
    assert len(sent) == len(answers)
    assert not any("tools" in one or len(one["messages"]) > 2 for one in sent)


@pytest.mark.parametrize(
    "forecasts",
    [
        ["PRICE: {:.3f}\n\nThat is $3.00 a share at 19x."],
        ["PRICE: $3.00 * 19 = $57", "PRICE: {:.3f}\n\nThat is $3.00 a share at 19x."],
        ["Let me think.\nPRICE: 1", "Let me think.\nPRICE: {:.3f}"],  # the second try is not cut
    ],
)
def test_a_local_forecasters_price_counts_before_or_after_its_reasons(
    forecasts, guide, answers, log
):
    assert guide(answers, forecasts=forecasts).CC == replay_log(log).CC == 1


def test_a_wrong_answer_costs_the_memo_and_is_not_mended(guide, answers):
    answers["bull"] = {"calculation": "$7.00 * 15x"}
    answers["up"] = {"scenarios": ["bull"]}
    report = guide(answers)
    assert (report.S, report.CC_static) == pytest.approx((5 / 7, 5 / 6))


def test_the_sum_and_the_weighted_price_come_from_the_judges_scenarios(guide, answers):
    answers["scenarios"]["scenarios"][2]["probability"] = "40%"
    answers["bands"]["bands"][2] = [0.3, 0.5]
    items = list(answers.items())
    items.insert(3, ("target", {"calculation": "$6.30 * 15x"}))  # asked once weighting fails
    assert guide(dict(items)).CC_static == pytest.approx(3 / 6)  # sum, target and directions


@pytest.mark.parametrize(
    ("step", "bad", "fault"),
    [
        ("bear", {"calculation": "$4.51 * 12x"}, "not in the required form"),
        ("bear", {"calculation": "$54.00 * 1"}, "not in the required form"),
        ("scenarios", "three", "not in the required form"),
    ],
)
def test_a_rejected_answer_is_asked_for_again(step, bad, fault, guide, answers, server):
    answers[step] = [bad, answers[step]]
    assert guide(answers).S == 1
    (again,) = (one["messages"] for one in server.requests["judge"] if "temperature" not in one)
    assert len(again) == 2 and fault in again[-1]["content"]


def test_the_forecaster_waits_for_the_judge_and_a_rejected_change_is_asked_for_then(
    guide, answers, server, log
):
    answers["again"], answers[4] = answers[4], {"change": "It halves.", "calculation": "2 * 41"}
    assert guide(answers).CC == 1
    (again,) = (one["messages"] for one in server.requests["judge"] if "temperature" not in one)
    assert len(again) == 2 and "none of the memo's numbers" in again[-1]["content"]
    records = map(json.loads, log.read_text().splitlines())
    roles = [record["role"][0] for record in records if record["event"] == "reply"]
    assert "".join(roles).lstrip("j") == "ffffjf"


def test_a_target_cannot_be_rescued_by_the_return_that_follows_from_it(guide, answers, server):
    answers["scenarios"]["scenarios"][0]["price"] = "$80.00"
    items = list(answers.items())
    circular = {"calculation": "$80.00 * (1 + 14.8%)"}
    items.insert(3, ("target", [circular, {"calculation": None}]))
    findings = guide(dict(items)).findings
    assert [one.score for one in findings if one.subject == "target price"] == [0]


def test_a_chance_that_is_its_own_proof_is_left_out(guide, answers, tmp_path):
    (memo := tmp_path / "m.md").write_text(MEMO.read_text() + " No change has a chance of 0%.")
    answers["headlines"]["chance_of_no_change"] = "0%"
    items = list(answers.items())
    items.insert(6, ("flat", {"scenarios": []}))
    assert guide(dict(items), memo).S == 1


def test_without_a_stated_return_the_advice_is_checked_on_the_target(guide, answers):
    answers["headlines"] |= {"expected_return": None, "recommendation": "sell"}
    assert guide(answers).CC_static == pytest.approx(4 / 5)


def test_a_judge_that_cannot_answer_gets_no_score(guide, log):
    with pytest.raises(QpwmError, match=r"no usable scenarios in 5 tries.*no score"):
        guide({"scenarios": [{}] * 5})
    with pytest.raises(QpwmError):
        replay_log(log)


def test_a_calculation_is_of_the_memos_numbers_as_it_writes_them():
    numbers = Numbers("EPS of $1,204.50 at 12x is $14,454.00, with a chance of 30%.")
    assert (numbers.prices, numbers.probabilities) == (["$1,204.50", "$14,454.00"], ["30%"])
    form = TypeAdapter(calculation(numbers.operands("$14,454.00")))
    assert plain(form.validate_python("($1,204.50 * 12x) * 30%")) == "(1204.5 * 12) * 0.3"
    for other in ("$1,204x50", "$14,454.00", "12x *", "12x ** 2"):
        with pytest.raises(ValidationError):
            form.validate_python(other)


def test_a_local_model_is_asked_at_a_low_temperature(guide, answers, server):
    guide(answers)
    assert {one["temperature"] for sent in server.requests.values() for one in sent} == {0.2}
