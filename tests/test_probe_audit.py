"""Whether alignment, a linear probe and the memory score predict control, on made-up models."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from qpwm import QpwmError
from qpwm.metrics.correlation import lead_over_methods, over_methods
from qpwm.study.config.loading import load_settings
from qpwm.study.reports.results import Results
from qpwm.study.reports.tables import probe
from qpwm.study.workflow.targets import in_all


def test_a_partial_correlation_is_that_of_the_residuals():
    given, a, b = np.random.default_rng(0).normal(size=(3, 2, 3, 5))
    a, b = a + given, b + 2 * given
    ranks = [rankdata(one.reshape(2, -1), axis=1).ravel() for one in (a, b, given)]
    left = [one - np.polyval(np.polyfit(ranks[2], one, 1), ranks[2]) for one in ranks[:2]]
    assert over_methods(a, b, given).estimate == pytest.approx(np.corrcoef(left)[0, 1])
    assert np.isnan(over_methods(given, b, given).estimate)


@pytest.mark.parametrize("shared_by_tasks", [True, False])
def test_seven_methods_in_a_chance_order_show_no_relation(shared_by_tasks):
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        of_methods = rng.normal(size=(3, 1 if shared_by_tasks else 6, 7, 1))
        _, low, high = over_methods(*(of_methods + 0.3 * rng.normal(size=(3, 6, 7, 5))))
        held.append(low <= 0 <= high)
    print(f"covered {np.mean(held):.2f}")
    assert 0.92 < np.mean(held) < 0.995


def test_methods_that_agree_by_luck_give_no_narrow_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 1, 5)).repeat(8, axis=2)
    _, low, high = over_methods(a, b)
    assert np.arctanh(high) - np.arctanh(low) == pytest.approx(2 * 1.96 / np.sqrt(237), rel=1e-3)


def test_of_two_equally_good_measures_neither_leads():
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        a, rival, b = rng.normal(size=(3, 1, 8, 1)) + 0.3 * rng.normal(size=(3, 5, 8, 5))
        lead = lead_over_methods(a + b, rival + b, b)
        held.append(lead.low <= 0 <= lead.high)
    gap = over_methods(a + b, b).estimate - over_methods(rival + b, b).estimate
    assert lead.estimate == pytest.approx(gap) and 0.9 < np.mean(held) <= 1


def made_up(cause):
    """The three measures go together, `cause` alone sets success, and the tasks differ in level."""
    rng, keys = np.random.default_rng(0), ["domain", "condition", "seed"]
    models = pd.DataFrame(product(["keybox", "cartpole"], "abcdef", range(10)), columns=keys)
    shared, level = rng.random(len(models)), models["domain"] == "keybox"
    models[["alignment", "probe", "memory"]] = (shared + 0.5 * rng.random((3, len(models)))).T / 2
    good = models[cause] + 0.05 * rng.normal(size=len(models)) - level
    episodes = pd.concat(
        models[keys].assign(split=split, update=20, episode=0, success=good)
        for split in ("id", "delay")
    ).query("split == 'id' or domain == 'keybox'")
    iqd = 0.5 * np.sqrt(1 - models["alignment"])
    diagnostics = models[keys].assign(update=20, iqd=iqd, iqd_chance=0.5)
    diagnostics["open_loop_reward_mse"] = 2 - good
    audit = models[keys].assign(probe=models["probe"] + level, probe_untrained=0.25)
    audit = audit.assign(update=20, memory=models["memory"].where(level), memory_untrained=0)
    settings = {"training": {"updates": 20, "kl_weight": 1}}
    settings["model"] = {"deterministic": 3, "stochastic": 1}
    return Results(episodes, diagnostics, None, None, None, "laptop", settings, 300, audit)


@pytest.mark.parametrize(("cause", "other"), [("probe", "alignment"), ("alignment", "probe")])
def test_the_table_tells_a_cause_from_what_only_goes_with_it(cause, other):
    rows = probe.table(made_up(cause)).rows.query("quantity in ('probe', 'control_rho')")
    rows = rows.set_index(["domain", "condition", "split"])
    rho = rows.query("split == 'curve area'").loc["chosen-domains"].droplevel("split")
    assert rho.loc[other, "ci_low"] > 0.5
    assert rho.loc[f"{cause} given {other}", "ci_low"] > 0.5
    assert abs(rho.loc[f"{other} given {cause}", "value"]) < 0.3
    assert rows.loc[("keybox", "untrained", ""), "value"] == 0.25
    assert ("cartpole", cause, "delay") not in rows.index


def with_snapshot(early, late):
    """The results of `late`, with those of `early` as their snapshot halfway."""
    frames = {
        name: pd.concat([getattr(early, name).assign(update=10), getattr(late, name)])
        for name in ("episodes", "diagnostics", "audit")
    }
    return replace(late, **frames)


def test_each_snapshot_is_set_against_its_own_success():
    """Early on, success follows the memory score; at the end it follows the probe."""
    results = with_snapshot(made_up("memory"), made_up("probe"))
    rows = probe.table(results).rows.query("domain == 'keybox'")
    leads = rows.query("condition == 'memory-minus-probe'").set_index("split")["value"]
    assert abs(leads["each snapshot"]) < 0.05 and leads["id"] < -0.1


def test_a_measure_that_only_grows_with_training_predicts_nothing():
    results = with_snapshot(made_up("probe"), made_up("probe"))
    episodes, audit = results.episodes, results.audit
    episodes["success"] += episodes["update"]
    audit["memory"] = audit["update"] + np.random.default_rng(1).random(len(audit))
    rows = probe.table(results).rows
    rows = rows.query("quantity == 'memory_rho' and split == 'each snapshot'")
    rho = rows.query("domain == 'chosen-domains'").set_index("condition")["value"]
    assert abs(rho["memory"]) < 0.15 and rho["probe"] > 0.9
    assert rho["reward prediction"] == pytest.approx(1)


def test_an_audit_from_before_the_memory_score_gives_the_other_figures_unchanged():
    results = made_up("probe")
    older = results.audit.drop(columns=["update", "memory", "memory_untrained"])
    whole = probe.table(results)
    today = replace(whole, rows=whole.rows.query("quantity not in ('memory', 'memory_rho')"))
    mixed = pd.concat([older[:60], results.audit[60:], results.audit[60:].assign(update=1)])
    for audit in older, mixed:
        found = probe.table(replace(results, audit=audit))
        assert found.renderings()[".csv"] == today.renderings()[".csv"]


def test_the_recurrent_state_has_a_row_only_for_models_that_have_one():
    results = made_up("probe")
    recurrent = results.audit["condition"].map({"a": 0.25, "b": -0.5})
    audit = results.audit.assign(recurrent_alignment=recurrent)
    rows = probe.table(replace(results, audit=audit)).rows
    rows = rows.query("quantity == 'recurrent_alignment' and domain == 'keybox'")
    assert dict(zip(rows["condition"], rows["value"], strict=True)) == {"a": 0.25, "b": -0.5}


def test_exclude_drops_only_what_it_names():
    usual, fewer = (set(in_all(load_settings({"exclude": one}))) for one in ([], "coverage"))
    assert usual - fewer == {"table_coverage", "figure_coverage"}
    with pytest.raises(QpwmError, match=r"exclude cannot be 'cover'.*coverage"):
        in_all(load_settings({"exclude": ["cover"]}))


def test_include_adds_only_the_extras_that_it_names():
    usual, more = (set(in_all(load_settings({"include": one}))) for one in ([], "probe"))
    assert more - usual == {"table_probe", "figure_probe"}
    with pytest.raises(QpwmError, match=r"include cannot be 'prob'.*probe"):
        in_all(load_settings({"include": ["prob"]}))
