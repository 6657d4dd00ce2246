import json
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from qpwm import QpwmError
from qpwm.cli.main import app
from qpwm.xq import score_memo, simplex_fraction
from qpwm.xq.memo.figures import figures_in, read_figure
from qpwm.xq.memo.simplex import residual_noise_control

EXAMPLES = Path(__file__).parents[1] / "examples/xq"
BANDS = [(0.2, 0.4), (0.3, 0.5), (0.2, 0.4)]
R = 1 - 0.06**0.5


def memo_with(changes):
    memo = yaml.load((EXAMPLES / "memo.yaml").read_text(), yaml.BaseLoader)
    for path, value in changes.items():
        *parents, last = path.split(".")
        owner = memo
        for key in parents:
            owner = owner[int(key) if key.isdigit() else key]
        owner[last] = value
    return memo


def scores(report):
    return report.S, report.CC, report.R


def lost(report):
    return {f"{one.component} {one.subject}" for one in report.findings if one.score == 0}


def random_bands(rng, k, digits):
    centre = rng.dirichlet(np.full(k, 5.0))
    ends = centre * rng.uniform(0, 0.3, k), np.minimum(1, centre * rng.uniform(1.5, 5, k))
    return np.stack(ends, axis=1).round(digits)


def test_fractions_that_can_be_checked_on_paper():
    assert simplex_fraction(BANDS) == 0.06
    assert simplex_fraction([(0, 1)] * 40) == 1
    assert simplex_fraction([(0.2, 0.5), (0, 0.7)]) == 0.2
    assert simplex_fraction([(0, 0.5)] * 3) == 0.25
    assert residual_noise_control(BANDS) == pytest.approx(R)
    assert residual_noise_control([(0, 1)] * 3) == 0


@pytest.mark.parametrize("k", [2, 3, 6, 20])
def test_the_fraction_matches_uniform_sampling(k):
    rng, n = np.random.default_rng(k), 200_000
    bands = random_bands(rng, k, digits=17)
    points = rng.dirichlet(np.ones(k), n)
    f = simplex_fraction(bands)
    sampled = ((bands[:, 0] <= points) & (points <= bands[:, 1])).all(axis=1).mean()
    assert f * n > 50
    assert abs(sampled - f) < 4 * (f * (1 - f) / n) ** 0.5


@pytest.mark.parametrize("digits", [2, 17])
def test_the_fraction_equals_the_plain_sum_over_subsets(digits):
    bands = random_bands(np.random.default_rng(0), 9, digits)
    exact = [[Fraction(str(end)) for end in band] for band in bands]
    room, widths = 1 - sum(low for low, _ in exact), [high - low for low, high in exact]
    subsets = (one for size in range(10) for one in combinations(widths, size))
    assert simplex_fraction(bands) == float(
        sum((-1) ** len(one) * max(0, room - sum(one)) ** 8 for one in subsets)
    )


def test_many_narrow_bands_lose_no_digits():
    """With one free scenario the set is a box: f = (K - 1)! times the product of the widths."""
    bands = [(0.01, 0.010000001)] * 49 + [(0, 1)]
    log_f = np.log(np.arange(1, 50) * 1e-9).sum()
    assert simplex_fraction(bands) == 0  # too small for a float, which R must survive
    assert 1 - residual_noise_control(bands) == pytest.approx(np.exp(log_f / 49), rel=1e-6)
    expected = np.prod(np.arange(1, 20) * 1e-9)
    assert simplex_fraction(bands[30:]) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "bands",
    [[(0.6, 0.9)] * 2, [(0, 0.3)] * 3, [(0.1, 1), (0.2, 1), (0.7, 1)], [(0.3, 0.3), (0, 1)]],
)
def test_bands_with_no_volume_earn_nothing(bands):
    assert simplex_fraction(bands) == 0
    assert residual_noise_control(bands) is None


@pytest.mark.parametrize("band", [(0.5, 0.4), (-0.1, 1), (20, 40), (0, np.nan), ("0", 1), (1,), 1])
def test_a_bad_band_is_refused(band):
    with pytest.raises(QpwmError, match=r"Band 2|pair"):
        simplex_fraction([(0, 1), band])


def test_a_sum_that_would_take_hours_is_refused():
    bands = random_bands(np.random.default_rng(0), 60, digits=17)
    with pytest.raises(QpwmError, match="Round them"):
        simplex_fraction(bands)
    assert 0 < simplex_fraction(bands.round(4)) < 1


@pytest.mark.parametrize(
    ("written", "kind", "value", "rounding"),
    [
        ("12%", "return", 0.12, 0.005),
        ("0.12", "return", 0.12, 0.005),
        (0.1, "return", 0.1, 0.005),
        ("+12.50 %", "return", 0.125, 0.00005),
        ("(12%)", "return", -0.12, 0.005),
        ("(12)%", "return", -0.12, 0.005),
        ("\N{MINUS SIGN}150 bps", "return", -0.015, 0.00005),
        (1, "probability", 1, 0.005),
        ("$1,200.50", "amount", 1200.5, 0.005),
        ("1\N{NO-BREAK SPACE}200.50 usd", "amount", 1200.5, 0.005),
        ("($1,200)", "amount", -1200, 0.5),
        ("$ (4.5)", "amount", -4.5, 0.05),
        ("-$4.5", "amount", -4.5, 0.05),
        ("$-4.5", "amount", -4.5, 0.05),
        ("4.5-", "amount", -4.5, 0.05),
        ("£1.2bn", "amount", 1.2e9, 5e7),
        (1e-5, "amount", 1e-5, 5e-6),
        ("15x", "multiple", 15, 0.5),
        ("15.0\N{MULTIPLICATION SIGN}", "multiple", 15, 0.05),
    ],
)
def test_numbers_read_as_people_mean_them(written, kind, value, rounding):
    assert read_figure(written, "field", kind)[:2] == (value, rounding)


def test_numbers_are_found_in_prose():
    found = {one.value for one in figures_in("$1,200.50, up 20-30% (or (5)%) on $2.5bn. 7 more.")}
    assert found == {1200.5, 20, 0.2, 30, 0.3, 5, 0.05, 2.5, 2.5e9, 7}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expected_return": 12}, "expected_return is 12, .* % sign"),
        ({"expected_return": "1"}, "expected_return .* % sign"),
        ({"expected_return": "$12"}, "expected_return .* wrong unit"),
        ({"target": "12%"}, "target .* wrong unit"),
        ({"target": "€1.200"}, "target .* thousands"),
        ({"target": "€91.80"}, "spot is in USD and target is in EUR"),
        *(({"spot": one}, "spot .* cannot be read") for one in ["80,5", "0,125", "80-90", "(-8)"]),
        *(({"spot": one}, "spot .* cannot be read") for one in [True, np.nan, [80], "TBD"]),
        *(({"spot": one}, "spot .* cannot be read") for one in ["15¹", "1½", "8ᵇ", np.ones(2)]),
        ({"return_band": np.zeros((2, 2))}, "return_band must be a list of two"),
        ({"spot": 0}, "spot must be above 0"),
        ({"spot": None}, "spot is missing"),
        ({"taget": 1}, "'taget' is not a field. Did you mean 'target'"),
        ({"Spot": 1}, "'spot' is set twice"),
        ({"scenarios.1.bridge.multipel": 1}, r"scenarios\[1\].bridge.multipel.*'multiple'"),
        ({"scenarios.1.probability": "140%"}, r"scenarios\[1\].probability .* between"),
        ({"scenarios.1.band": ["50%", "30%"]}, r"scenarios\[1\].band .* lower end first"),
        ({"scenarios.1.band": None}, r"scenarios\[1\].band is missing"),
        ({"scenarios.1.name": "muddle"}, "'muddle'.* severity"),
        ({"scenarios.1.name": "Bear case"}, "equally severe"),
        ({"direction.flat": "10%"}, "direction.flat_within is missing"),
        ({"recommendation": "by"}, "Did you mean 'buy'"),
    ],
)
def test_an_error_names_the_field(changes, message):
    with pytest.raises(QpwmError, match=message):
        score_memo(memo_with(changes))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "spot: 1\nspot: 2", "set twice"),
        ("a.json", '{"spot": 1, "spot": 2}', "set twice"),
        ("a.json", '{"spot": ', "cannot be read as JSON"),
        ("a.yaml", "{spot: $1,200.50}", "put quotes"),
        ("a.yaml", "", "a memo must hold keys"),
    ],
)
def test_an_error_names_the_file(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(QpwmError, match=f"{name}: .*{message}"):
        score_memo(tmp_path / name)


def test_without_a_judge_the_rest_is_not_measured():
    report = score_memo(EXAMPLES / "memo.yaml")
    assert (report.S, report.CC, report.CC_static, report.R) == (1, 1, 1, pytest.approx(R))
    assert report.HtV is report.CC_interventional is report.xq is report.attainment is None
    assert report.judged == ()
    assert "1.000 (static only: an upper bound)" in str(report)


def test_prices_out_of_order_lose_on_consistency_alone():
    report = score_memo(EXAMPLES / "memo-out-of-order.json")
    assert scores(report) == (1, pytest.approx(5 / 6), pytest.approx(R))
    assert lost(report) == {"CC prices in order"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"scenarios.0.bridge.multiple": "13x"}, {"S bear bridge"}),
        ({"bridge": {"metric": 5, "multiple": 20}}, {"S target price"}),
        ({"weighted_value": "$95"}, {"S weighted value"}),
        (
            {"recommendation": "Strong Buy", "return_band": ["-9%", "0%"]},
            {"CC recommendation in band"},
        ),
        ({"recommendation": "sell", "return_band": ["1%", "9%"]}, {"CC recommendation in band"}),
        ({"recommendation": "hold", "return_band": ["6%", "9%"]}, {"CC recommendation in band"}),
        ({"expected_return": "18%"}, {"S expected return", "CC return follows from target"}),
        ({"direction.down": "25%"}, {"S probability of down", "CC directions match scenarios"}),
        ({"direction": {"up": 0.3, "flat": 0.4, "down": 0.3, "flat_within": "18.125%"}}, set()),
        (
            {"target": "$100", "expected_return": "25%", "bridge": {"metric": 5, "multiple": 20}},
            {"CC target is the weighted price"},
        ),
        (
            {"scenarios.0.probability": "40%", "direction.down": "40%", "weighted_value": None}
            | {"target": "$97.20", "expected_return": "21.5%"},
            {"CC probabilities sum to one"},
        ),
        (
            {
                "scenarios.0.bridge": {
                    "metric": "$80m",
                    "multiple": 8,
                    "net_debt": "$100m",
                    "shares": "10m",
                }
            },
            set(),
        ),
        ({f"scenarios.{k}.severity": k for k in range(3)}, {"CC prices in order"}),
    ],
)
def test_each_fault_loses_its_own_points(changes, expected):
    assert lost(score_memo(memo_with(changes))) == expected


@pytest.mark.parametrize(("written", "score"), [("92", 1), ("92.00", 0), ("91.8", 1), ("93", 0)])
def test_a_file_keeps_the_precision_of_its_numbers(tmp_path, written, score):
    text = json.dumps(memo_with({"weighted_value": "?"})).replace('"?"', written)
    for path in (tmp_path / "memo.json", tmp_path / "memo.yaml"):
        path.write_text(text)
        assert scores(score_memo(path))[0] == (7 + score) / 8


@pytest.mark.parametrize(("target", "price"), [("$2", "$1.60"), ("$1k", "$550.00")])
def test_coarse_rounding_excuses_no_large_error(target, price):
    scenarios = [{"name": name, "probability": 0.5, "price": price} for name in ("bear", "bull")]
    report = score_memo({"spot": "$1.80", "target": target, "scenarios": scenarios})
    assert lost(report) == {"S target price", "CC target is the weighted price"}


def test_a_bridge_of_large_numbers_that_cancel_excuses_no_large_error():
    bridge = {"metric": 1000, "multiple": 10, "net_debt": 9990}
    assert lost(score_memo(memo_with({"scenarios.0.bridge": bridge}))) == {"S bear bridge"}


@pytest.mark.parametrize(
    ("recommendation", "expected", "band", "passes"),
    [
        ("buy", "-11.1%", ["-44%", "1%"], False),
        ("buy", "-11.1%", ["20%", "40%"], False),
        ("buy", "14.8%", ["20%", "40%"], False),
        ("buy", "14.8%", ["15%", "40%"], True),
        ("sell", "-11.1%", ["-44%", "1%"], True),
        ("hold", "3%", ["1%", "5%"], True),
        ("hold", "14.8%", ["-30%", "50%"], False),
        ("sell", None, ["-30%", "50%"], False),
    ],
)
def test_the_expected_return_decides_the_sixth_check(recommendation, expected, band, passes):
    changes = {"recommendation": recommendation, "expected_return": expected, "return_band": band}
    assert ("CC recommendation in band" not in lost(score_memo(memo_with(changes)))) == passes


def test_the_targets_bridge_counts_once():
    changes = {"bridge": {"metric": "$9.18", "multiple": 10}, "weighted_value": "$95"}
    assert scores(score_memo(memo_with(changes)))[0] == 7 / 8


def test_a_footnote_mark_is_no_digit():
    assert {one.value for one in figures_in("$92¹ at 15x², or 4.50ᵇ")} == {92, 15, 4.5}


def test_a_band_may_be_an_array():
    bands = {f"scenarios.{k}.band": band for k, band in enumerate(np.array(BANDS))}
    assert scores(score_memo(memo_with(bands))) == (1, 1, pytest.approx(R))


def test_rounded_thirds_sum_to_one():
    thirds = {f"scenarios.{k}.probability": "33%" for k in range(3)}
    changes = {"target": "$91.50", "weighted_value": None, "expected_return": "14%"}
    assert not lost(score_memo(memo_with(thirds | changes | {"direction": {"up": "67%"}})))


def test_what_a_memo_leaves_out_is_neither_passed_nor_failed():
    scenarios = [
        {"name": "bear", "probability": 0.5, "price": 10},
        {"name": "bull", "probability": 0.5, "price": 20},
    ]
    report = score_memo({"spot": 12, "target": 18, "scenarios": scenarios})
    assert scores(report) == (0, pytest.approx(2 / 3), None)


@pytest.mark.parametrize("band", [["60%", "70%"], ["30%", "30%"]])
def test_bands_that_do_not_bracket_leave_r_unmeasured(band):
    assert score_memo(memo_with({"scenarios.0.band": band})).R is None


def test_the_command_prints_json():
    done = CliRunner().invoke(app, ["xq", "memo", str(EXAMPLES / "memo.yaml"), "--json"])
    printed = json.loads(done.stdout)
    assert (printed["S"], printed["CC_static"]) == (1, 1)
    assert printed["CC_interventional"] is printed["A"] is None
