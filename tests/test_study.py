"""Every target of a study at the smoke preset.

With `--full` that is the whole of it, through Snakemake. Otherwise it has three domains and a few
variants, and its scripts run in this process.
"""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import is_dataclass, replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.envs import codes, has_gl
from qpwm.storage.arrays import load, save
from qpwm.storage.older import stored_name
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import as_json
from qpwm.study.reports.files import load_results
from qpwm.study.reports.making import make_report
from qpwm.study.reports.page.render import _coefficients_note
from qpwm.study.reports.registry import AUDITS
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import load_frames, save_frame
from qpwm.study.storage.runs import load_models
from qpwm.study.storage.study import save_study
from qpwm.study.storage.tensors import load_tensors
from qpwm.study.workflow import layout
from qpwm.study.workflow.changes import Outputs
from qpwm.study.workflow.machine import describe_start
from qpwm.study.workflow.measurements import is_current
from qpwm.study.workflow.targets import TARGETS
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, PackedHistories
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.responses.pairs import HeldoutPairs
from qpwm.tasks.task import Task
from qpwm.tasks.values import ActionValues
from tests.conftest import CONDITIONS
from tests.running import FULL, RESULTS, ROOT, as_config, planned, snakemake, stages
from tests.stages import run_workflow, stage

SOME_VARIANTS = ["ph", "qp-shuffled", "tdmpc-qp", "qp-sqrt", "tr-control"]
NARROWED = {
    "domains": ["gridworld", "keybox", "cartpole"],
    "controls": {"conditions": ["qp", "ph", "qp-shuffled"]},
    "architecture": {"domains": ["keybox"], "conditions": ["tdmpc-qp", "qp"]},
    "coverage": {"conditions": ["base"]},
    "alternatives": {"conditions": ["qp", "qp-sqrt"]},
    "aligned_controls": {"domains": ["gridworld"], "conditions": ["qp-stress"]},
    "better_tests": {"domains": ["gridworld"], "conditions": ["tr", "tr-control"]},
    "encoders": {"domains": ["gridworld"], "conditions": ["base"]},
    "dose_response": {"domains": ["gridworld"], "conditions": ["tr"], "coefficients": [1, 5]},
    "memory": {"depth": 2},
    "planner": {"horizon": 1},
    "xq": {"samples": 4},
}
NARROWED = {} if FULL else NARROWED
WHOLE = FULL and has_gl()
FILTERED = f"{RESULTS}/data/visual-gridworld/heldout/posteriors.zarr"  # by particles and a VAE


@pytest.fixture(scope="module")
def settings():
    return layout.runnable(load_settings({"preset": "smoke"}, NARROWED), named=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study")
    # Without Snakemake nothing records the settings, which the page and a copy read.
    if not FULL:
        smoke = load_settings({"preset": "smoke"}, NARROWED)
        save_study(folder / RESULTS, smoke, describe_start(ROOT, local=True))
    run_workflow(folder, "quickstart", "all", FILTERED, config=as_config(NARROWED))
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return folder / RESULTS


def test_every_output_log_and_benchmark_exists(results, settings):
    for file in (file for name in TARGETS[2:] for file in layout.report_files(name)):
        assert (results / file).stat().st_size > 100
    logs, benchmarks = (
        {path.relative_to(results / kind).with_suffix("") for path in (results / kind).rglob(glob)}
        for kind, glob in [("logs", "*.log"), ("benchmarks", "*.tsv")]
    )
    assert logs == benchmarks and len(logs) > 60
    trained = {path.parts[-4] for path in results.glob("runs/*/*/*/*/model.safetensors")}
    every = settings.definitions.keys() - {"tr-shuffled"}  # which only `reference` trains
    assert trained == (every if FULL else {*CONDITIONS, *SOME_VARIANTS})
    assert not list(results.rglob("checkpoint*")) and not list(results.rglob(".partial*"))


def test_the_main_table_joins_the_published_one(results, settings):
    ours = pd.read_csv(results / "quickstart/tables/main.csv")
    published = pd.read_csv(ROOT / "config/published.csv")
    assert list(ours.columns[:7]) == list(published.columns)
    keys = list(published.columns[:4])
    assert len(ours.merge(published, on=keys, validate="1:1")) == 13
    joined = pd.read_csv(results / "tables/main.csv").merge(published, on=keys, validate="1:1")
    means = ["suite-without-miniworld"] * FULL
    assert set(joined["domain"]) - {"suite"} == {*settings.domains, *means}
    assert (joined["domain"] == "suite").sum() == 6 * WHOLE
    assert "wiring only" in (results / "quickstart/tables/main.md").read_text()

    episodes = pd.read_parquet(results / "episodes.parquet")
    assert len(episodes) == len(CONDITIONS) * (3 * len(settings.domains) - 1) * 8
    assert episodes.groupby(["domain", "split", "seed", "episode"])["cued"].nunique().max() == 1
    for scope in (results, results / "quickstart"):
        keys = ["domain", "condition", "split"]
        main = pd.read_csv(scope / "tables/main.csv").query("quantity == 'success'")
        means = pd.read_parquet(scope / "episodes.parquet").groupby(keys)["success"].mean()
        assert main.set_index(keys)["value"][means.index].tolist() == pytest.approx(means.tolist())


def beyond(rows, s):
    """Which of these published figures or claims a study with these settings cannot measure."""
    means = ["suite"] * WHOLE + ["suite-without-miniworld"] * FULL
    trained = {*s.conditions, *s.controls.conditions, *s.architecture.conditions}
    sides = rows["condition"].fillna("").str.split("-minus-")
    return (
        ~(rows["domain"].isin([*s.domains, *means]) | (rows["quantity"] == "selected_coefficient"))
        | sides.map(lambda names: bool(set(names) & set(s.definitions) - trained))
        | (rows["split"].str.contains("depth-20", na=False) & (s.memory.depth < 20))
        | (rows["quantity"].str.startswith("gpu_hours") & (not torch.cuda.is_available()))
    )


def test_every_published_figure_is_measured_or_marked_not_run(results, settings):
    ours, published = (
        pd.read_csv(p) for p in (results / "tables/published.csv", ROOT / "config/published.csv")
    )
    keys = list(published.columns[:4])
    assert ours[keys].equals(published[keys]) and ours["published_value"].equals(published["value"])
    assert (ours["status"] == "measured").equals(ours["value"].notna())
    assert (ours["status"] == "not run").tolist() == beyond(ours, settings).tolist()
    # One seed cannot be ranked within its cell.
    assert set(ours.query("status == 'undefined'")["condition"]) <= {"within-cell-non-qp"}
    for path in (results / "tables").glob("*.csv"):
        assert list(pd.read_csv(path).columns[:7]) == list(published.columns)
        assert "Preset smoke" in path.with_suffix(".md").read_text()


def test_each_table_shows_the_papers_figure_beside_its_own(results):
    measured = pd.read_csv(results / "tables/published.csv").query("status == 'measured'")
    assert measured["table"].nunique() > 8
    for name, figures in measured.groupby("table"):
        shown = (results / f"tables/{name}.md").read_text()
        for value in figures["published_value"].dropna():
            assert f" (paper: {value:,g})" in shown, name


def test_every_claim_finds_its_figure(results, settings):
    claims = pd.read_csv(results / "tables/claims.csv", keep_default_na=False)
    assert (claims["verdict"] == "not run").tolist() == beyond(claims, settings).tolist()
    assert len(claims.query("kl_verdicts != ''")) == (13 if FULL else 6)


def test_no_table_has_an_iqd_without_its_chance_level(results):
    checked = set()
    for path in results.glob("tables/*.csv"):
        rows = pd.read_csv(path).query("quantity in ('iqd', 'iqd_chance', 'alignment')")
        rows = rows[~rows["split"].astype(str).str.contains("minus")]  # a change has no level
        if path.stem in ("published", "claims"):  # their rows are the paper's
            wide = rows.dropna(subset="value").rename(columns={"value": "iqd"})
        elif "iqd" in set(rows["quantity"]):
            keys = rows.columns.intersection(
                ["domain", "condition", "split", "kl_weight", "coefficient"]
            )
            wide = rows.query("condition != 'mean of all'").pivot(
                index=keys.tolist(), columns="quantity", values="value"
            )
        else:
            continue
        expected = 1 - (wide["iqd"] / wide["iqd_chance"]) ** 2
        assert wide["alignment"].tolist() == pytest.approx(expected.tolist(), abs=1e-4)
        assert len(wide) and "chance" in path.with_suffix(".md").read_text()
        checked.add(path.stem)
    assert len(checked) == 16
    pairs = load(results / "data/keybox/heldout/pairs.zarr", HeldoutPairs).distances
    main = pd.read_csv(results / "tables/main.csv").query("quantity == 'iqd_chance'")
    (chance,) = set(main.query("domain == 'keybox'")["value"])
    assert chance == pytest.approx(qpwm.iqd(np.ones_like(pairs), pairs).value, rel=1e-5)


def test_our_method_is_marked_and_enters_no_claim(results):
    assert "Ours, and not the paper's: qp-stress." in (results / "tables/main.md").read_text()
    assert "qp-stress" not in (results / "tables/association.md").read_text()


def page_of(folder):
    return (folder / "report/index.html").read_text()


def test_the_page_holds_every_table_figure_and_episode_and_needs_nothing_else(results, settings):
    page = page_of(results)
    shown = set(re.findall(r'<h3 id="(\w+)">.*\n<p>[A-Z]', page))
    assert shown == set(TARGETS) - {"all", "quickstart", "episodes", "report", "table_claims"}
    assert page.count('<span class="verdict ') == len(pd.read_csv(results / "tables/claims.csv"))
    assert page.index('class="answer"') < page.index('class="forest"') < page.index('id="claims"')
    assert page.count("data:image/gif") == len(settings.domains) and "wiring only" in page
    assert ("This is a partial run" in page) != WHOLE
    addresses = re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(one.startswith("data:") or f'id="{one[1:]}"' in page for one in addresses)
    assert "<td>training.updates</td><td>200000</td><td>30</td>" in page
    assert str(results.parent) not in page
    selected = pd.read_csv(results / "tables/selection.csv").query("domain == 'suite'")
    assert re.search(r" qp-stress [\d.]+\.", page.split("<nav>")[0])
    assert "seeds are 0." in page and "No sweep was run" not in page
    for name, published in load_settings().selection.published.items():
        (own,) = selected.loc[selected["condition"] == name, "value"]
        note = f" (published: {published:g})" * (own != published)
        assert re.search(re.escape(f" {name} {own:g}{note}") + "[,.]", page.split("<nav>")[0])


def test_the_page_says_when_no_sweep_chose_the_coefficients():
    note = _coefficients_note({"tr": 0.5}, load_settings({"preset": "reference"}))
    assert note.startswith("Coefficients: tr 0.5. No sweep was run")


@pytest.mark.full
def test_snakemake_makes_its_own_report(folder):
    snakemake(folder, "--report", "made.zip")
    with zipfile.ZipFile(folder / "made.zip") as made:
        names = {Path(name).name for name in made.namelist()}
    assert {"index.html", "main.html", "curves.png", "keybox.gif"} <= names


def report(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False).output


@pytest.mark.full
def test_a_copy_has_the_same_tables_and_a_partial_one_says_so(results, tmp_path):
    slow = shutil.ignore_patterns("data", "*.safetensors", "losses.*", "geometry.*", "memory")
    source = shutil.copytree(results, tmp_path / "source", ignore=slow)
    said = report(source, "--out", copy := tmp_path / "copy")
    assert "Kept as they were: table_histories, table_isolation." in said
    left_out = {"losses", "memory", "memory_suite", "compute", "published", "claims"}
    for table in results.glob("tables/*.csv"):
        if table.stem not in left_out:
            assert (copy / "tables" / table.name).read_text() == table.read_text()
    assert not (copy / "tables/memory.csv").exists()
    assert not any(str(ROOT)[1:] in path.read_text() for path in copy.rglob("*.json"))

    # As after an interruption: Key-Box lacks a run, and no audit or later table is there.
    partial = tmp_path / "partial"
    for part in ("yardsticks", "runs/gridworld", "runs/keybox"):
        shutil.copytree(source / part, partial / part)
    shutil.copy(results / "study.json", partial)
    for run in ("keybox/md", "gridworld/ph"):
        shutil.rmtree(partial / "runs" / run)
    (copy / "notes.txt").write_text("mine")
    assert "The run is partial" in report(partial, "--out", copy)
    assert "<b>This is a partial run.</b> Not run: keybox, cartpole" in page_of(copy)
    assert not (copy / "tables/xq.csv").exists() and (copy / "notes.txt").exists()
    claims = pd.read_csv(copy / "tables/claims.csv").query("verdict != 'not run'")
    assert set(claims["domain"]) == {"gridworld"} and set(claims["table"]) == {"main"}

    # The statistics come from the archive, and not from the copy's tables.
    main = (copy / "tables/main.csv").read_text()
    (copy / "tables/main.csv").write_text("spoilt")
    report(copy, "--out", copy)
    assert (copy / "tables/main.csv").read_text() == main


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ({}, ""),
        ({"training.learning_rate": 0.5}, "qp base target_fit visited_calibration selection"),
        ({"definitions.qp.sampler": "uniform"}, "qp target_fit"),
        ({"coefficients": "published"}, "target_fit visited_calibration"),
        ({"seeds": [10, 11]}, "target_fit"),
        ({"calibration.pairs": 7}, "calibration visited_calibration"),
        ({"calibration.visits": 7}, "visited_calibration"),
        ({"beliefs.particles": 7}, "reliability"),
        ({"evaluation.episodes": 7}, "qp base yardsticks selection"),
    ],
)
def test_a_copy_leaves_out_what_other_settings_made(results, change, stale):
    files = {
        "qp": "runs/gridworld/qp/selected/10/episodes",
        "base": "runs/gridworld/base/0/10/episodes",
        "yardsticks": "yardsticks/gridworld/10/yardsticks",
        "selection": "selection/md",
    }
    for name in ("target_fit", "calibration", "visited_calibration", "reliability"):
        files[name] = f"audits/{name}/gridworld"
    settings = load_settings({"preset": "smoke"}, NARROWED, change)
    found = {key for key, f in files.items() if not is_current(results, f"{f}.parquet", settings)}
    assert found == set(stale.split())


def test_each_audit_records_every_setting_that_it_is_given(results, settings):
    """Or a change of that setting would leave the old numbers standing."""
    changed = {"data_seed": replace(settings, data_seed=5)}
    for name, section in vars(settings).items():
        for key, value in vars(section).items() if is_dataclass(section) else ():
            if type(value) in (int, float):
                other = replace(section, **{key: value + 1})
                changed[f"{name}.{key}"] = replace(settings, **{name: other})
    unnoticed = {
        (name, key)
        for name, audit in AUDITS.items()
        for key, other in changed.items()
        if audit.arguments(other) != audit.arguments(settings)
        for path in sorted(results.glob(f"audits/{name}/*.parquet"))[:1]
        if not Outputs(results, other).changes(path.relative_to(results).as_posix())
    }
    custom_alone = {("calibration", "beliefs.particles"), ("calibration", "histories.heldout")}
    assert unnoticed == custom_alone  # which a built-in task's calibration does not read


def test_audits_under_their_former_names_are_still_found(results, settings, tmp_path):
    """An earlier release kept the visited pairs in audits/calibration, beside the uniform ones."""
    visited, moved = (
        f"audits/{name}/keybox.parquet" for name in ("visited_calibration", "association")
    )
    former = tmp_path / "audits/calibration/keybox.parquet"
    shutil.copytree(results / "audits/calibration", former.parent)
    assert not is_current(tmp_path, visited, settings)
    shutil.copytree(results / "audits/association", tmp_path / "audits/value_range")
    both, (_, made_by) = load_frames([former, results / visited])
    save_frame(former, both, made_by)
    assert stored_name(tmp_path, moved, load_frames) == "audits/value_range/keybox.parquet"
    assert tmp_path / stored_name(tmp_path, visited, load_frames) == former
    for name in ("calibration", "visited_calibration"):
        make_report(f"table_{name}", [former], out := tmp_path / f"tables/{name}.csv", "smoke", 1)
        today = pd.read_csv(results / f"tables/{name}.csv").query("domain == 'keybox'")
        assert pd.read_csv(out)["value"].equals(today["value"].reset_index(drop=True))


def test_a_copy_never_replaces_other_results(results, tmp_path):
    with pytest.raises(qpwm.QpwmError, match="holds other results"):
        report(results, "--out", results)
    with pytest.raises(qpwm.QpwmError, match=r"has no study\.json"):
        report(tmp_path)
    shutil.copy(results / "study.json", tmp_path)
    with pytest.raises(qpwm.QpwmError, match="no finished run"):
        report(tmp_path, "--out", tmp_path / "copy")


def test_terminal_models_and_their_controls_use_the_selected_coefficients(results):
    table = pd.read_csv(results / "tables/selection.csv")
    chosen = table.query("quantity == 'selected_coefficient'").set_index("condition")["value"]
    sweep = pd.concat(map(pd.read_parquet, results.glob("sweep/*/*/*/*/episodes.parquet")))
    means = sweep.groupby(["condition", "coefficient"])["success"].mean().unstack()
    assert chosen.to_dict() == means.idxmax(axis=1).to_dict() and set(sweep["seed"]) == {0}
    definitions, runs = load_settings().definitions, list(results.glob("runs/*/*/selected/10"))
    assert len(runs) > (30 if FULL else 15)
    for run in runs:
        used = load_tensors(run / "model.safetensors", "model")[1]["condition"]["coefficient"]
        assert used == chosen[definitions[run.parts[-3]].selected_as]


def test_the_selection_weighs_domains_equally_and_reaches_training(results, tmp_path):
    """2 wins on the mean of the domains. 1 would on all episodes pooled, and .5 on a tie."""
    frame, (made_by,) = load_frames([results / "sweep/gridworld/qp/1/0/episodes.parquet"])
    solved = {(0.5, "a"): 0, (0.5, "b"): 0, (1, "a"): 8, (1, "b"): 0, (2, "a"): 5, (2, "b"): 4}
    files, chosen = [], tmp_path / "qp.parquet"
    for (coefficient, domain), count in solved.items():
        own = frame.assign(domain=domain, coefficient=coefficient, success=frame["episode"] < count)
        files.append(tmp_path / f"sweep/{domain}/qp/{coefficient}/0/episodes.parquet")
        save_frame(files[-1], pd.concat([own] * (5 if domain == "a" else 1)), made_by)
    stage("selection", chosen, *files)
    recipe = layout.training_config(
        load_settings({"preset": "smoke"}), layout.TERMINAL, "gridworld", "qp", "selected"
    )
    data = results / "data/gridworld"
    stage("train", data, "qp", as_json(recipe), tmp_path / "10", "--selection", chosen)
    terms = pd.read_parquet(tmp_path / "10/losses.parquet").groupby("term")["value"].mean()
    heads = terms[["observation", "reward", "continuation", "value"]].sum()
    assert (terms["loss"] - 5 * heads - 0.3 * terms["kl"]) / terms["auxiliary"] == pytest.approx(
        2, rel=0.01
    )


def test_the_area_prefers_the_model_that_learns_sooner(results, tmp_path):
    frame, (made_by,) = load_frames([results / "sweep/gridworld/qp/1/0/episodes.parquet"])
    files, chosen = [], tmp_path / "qp.parquet"
    for coefficient, curve in {1: (0, 8), 2: (6, 7)}.items():
        snapshots = (
            frame.assign(coefficient=coefficient, update=update, success=frame["episode"] < count)
            for update, count in zip((15, 30), curve, strict=True)
        )
        files.append(tmp_path / f"sweep/gridworld/qp/{coefficient}/0/episodes.parquet")
        save_frame(files[-1], pd.concat(snapshots), made_by | {"selected_by": "area"})
    stage("selection", chosen, *files)
    rows = pd.read_parquet(chosen)[["coefficient", "success", "final_success", "selected"]]
    assert rows.to_numpy().tolist() == [[1, 0.5, 1, False], [2, 13 / 16, 7 / 8, True]]


def test_the_tests_that_see_rewards_miss_less_than_the_papers(results):
    rows = pd.read_csv(results / "tables/control_tests.csv").query("domain == 'gridworld'")
    rates = rows.query("quantity == 'miss_rate_scaled'").set_index("condition")["value"]
    assert rates["paper"] > 0.4 and rates["control"] <= 0.02


def test_the_uniform_pairs_are_of_every_reachable_belief(results):
    tables = load(results / "data/gridworld/task.zarr", Task).simulator
    reachable = len(belief_values(BeliefGraph(tables)).values)
    drawn = pd.read_parquet(results / "audits/calibration/gridworld.parquet")["beliefs"]
    assert 0.95 * reachable < drawn.iloc[0] <= reachable


def test_each_dose_has_its_own_runs_figures(results):
    table = pd.read_csv(results / "tables/dose_response.csv").query("domain == 'gridworld'")
    areas = table.query("quantity == 'curve_area'")
    assert len(areas) >= 3 and areas.query("condition == 'base'")["coefficient"].tolist() == [0]
    for one in areas.itertuples():
        run = results / f"runs/gridworld/{one.condition}/{one.coefficient:g}/10"
        played = pd.read_parquet(run / "episodes.parquet").query("split == 'id'")
        assert one.value == pytest.approx(played["success"].mean(), abs=1e-4)
        iqd = table.query("quantity == 'iqd'").set_index(["condition", "coefficient"])["value"]
        final = pd.read_parquet(run / "diagnostics.parquet")["iqd"].iloc[-1]
        assert iqd[one.condition, one.coefficient] == pytest.approx(final, abs=1e-4)


def test_test_episodes_cannot_choose_a_coefficient(results, tmp_path):
    played = results / "runs/gridworld/qp/selected/10/episodes.parquet"
    with pytest.raises(qpwm.QpwmError, match="Only validation episodes"):
        stage("selection", tmp_path / "qp.parquet", played)


def test_the_compute_table_adds_up_the_benchmark_files(results):
    table = pd.read_csv(results / "tables/compute.csv").set_index(["quantity", "condition"])[
        "value"
    ]
    files = results.glob("benchmarks/responses/*/*.tsv")
    timed = pd.concat(pd.read_csv(path, sep="\t") for path in files)
    assert set(timed["threads"]) == {1}, "or it would leave cores idle while `base` trains"
    assert table["jobs", "responses"] == len(timed)
    assert table["core_hours", "responses"] == pytest.approx(timed["s"].sum() / 3600, rel=1e-4)


def test_an_audit_reads_the_same_models_as_evaluation(results):
    main, fit = (pd.read_csv(results / f"tables/{name}.csv") for name in ("main", "target_fit"))
    both = fit.merge(main, on=["quantity", "domain", "condition"])
    assert len(both) == 7 and both["value_x"].tolist() == pytest.approx(both["value_y"].tolist())


def test_the_high_range_iqd_is_that_of_a_plain_computation(results):
    data, run = results / "data/keybox", results / "runs/keybox/base/0/10"
    spread = np.ptp(load(data / "heldout/values.zarr", ActionValues).values, axis=1)
    rows = [h for h, own in enumerate(spread) if (spread > own).mean() < 0.25]
    bank = load(data / "task.zarr", Task).simulator.observations
    z = encode(
        load_models([run])[0][0], bank, load(data / "heldout/histories.zarr", PackedHistories)
    )
    distances = qpwm.load_profiles(data / "heldout/profiles.zarr").distances(rows)
    audit = pd.read_parquet(results / "audits/association/keybox.parquet").set_index("condition")
    expected = qpwm.iqd(torch.cdist(z[rows].double(), z[rows].double()), distances).value
    assert audit.loc["base", ["iqd", "histories"]].tolist() == pytest.approx([expected, len(rows)])
    assert 15 <= len(rows) < 60


def test_the_probe_audit_gives_what_a_users_score_would(results, tmp_path):
    data, run = results / "data/keybox", results / "runs/keybox/base/0/10"
    stores = [data / f"heldout/{name}.zarr" for name in ("histories", "posteriors", "profiles")]
    stage("export", data / "task.zarr", *stores, tmp_path / "keybox.npz", 2)
    bank = load(data / "task.zarr", Task).simulator.observations
    z = encode(load_models([run])[0][0], bank, load(stores[0], PackedHistories))
    score = qpwm.score(z, qpwm.load_histories(tmp_path / "keybox.npz"))
    audit = pd.read_parquet(results / "audits/probe/keybox.parquet").query("condition == 'base'")
    assert audit["update"].tolist() == [15, 30]
    for name in ("probe", "memory"):
        expected = [getattr(one, name) for one in (score, score.baselines["untrained"])]
        assert audit[[name, f"{name}_untrained"]].iloc[-1].tolist() == pytest.approx(expected)


def test_the_probe_audit_aligns_the_recurrent_state_without_the_stochastic_one(results, settings):
    data = DataFolder(results / "data/keybox")
    model, pairs = load_models([results / "runs/keybox/base/0/10"])[0][0], data.heldout_pairs()
    latents = encode(model, data.task.simulator.observations, data.histories("heldout")).numpy()
    first, second = latents[:, : -settings.model.stochastic][pairs.rows.T]
    z, t = np.linalg.norm(first - second, axis=1), pairs.distances
    expected = 1 - (t @ t - (z @ t) ** 2 / (z @ z)) / (len(t) * t.var())
    audit = pd.read_parquet(results / "audits/probe/keybox.parquet").query("condition == 'base'")
    assert audit["recurrent_alignment"].iloc[-1] == pytest.approx(expected, abs=1e-4)


def test_tuning_runs_play_no_test_split(results):
    tuning = pd.concat(map(pd.read_parquet, results.glob("[ks]*/*/*/*/*/episodes.parquet")))
    assert set(tuning["split"]) == {"validation"} and set(tuning["kl_weight"]) == {0.1, 0.3, 1}


def test_heldout_profiles_come_from_other_rollouts(results):
    by_belief = []
    for part in (results / "data/gridworld/train", results / "data/gridworld/heldout"):
        beliefs = load(part / "posteriors.zarr", Categoricals)
        responses = qpwm.load_profiles(part / "profiles.zarr").responses
        uncertain = [h for h in range(len(beliefs)) if len(beliefs.row(h)) > 1]
        by_belief.append({str(beliefs.row(h)): responses[h].tobytes() for h in uncertain})
    train, heldout = by_belief
    assert train.keys() & heldout.keys() and not train.items() & heldout.items()


def test_a_leak_planted_in_a_stored_file_fails_the_audit(results, settings, tmp_path):
    data = shutil.copytree(results / "data/cartpole", tmp_path / "cartpole")
    replay = load(path := data / "validation/replay.zarr", Episodes)
    replay.states[3, -1] = 1.4
    save(path, replay, {})
    script, out = ROOT / "workflow/scripts/report.py", tmp_path / "isolation.csv"
    command = [sys.executable, script, "table_isolation", out, "smoke", "1", data / "task.zarr"]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode and b"leaked into cartpole validation: 1 of" in done.stderr
    assert not out.exists()
    clean = pd.read_csv(results / "tables/isolation.csv")
    assert len(clean) == 6 * len(settings.domains) + sum(map(len, map(codes, settings.domains)))
    assert not clean["value"].any() and clean["checked"].all()


def test_runs_made_with_other_settings_share_no_table(results, tmp_path):
    runs = [results / "runs/keybox/base/0/10", tmp_path / "runs/keybox/base/0/11"]
    frame, (made_by,) = load_frames([runs[0] / "episodes.parquet"])
    made_by["training"]["kl_weight"] = 7
    save_frame(runs[1] / "episodes.parquet", frame, made_by)
    with pytest.raises(qpwm.QpwmError, match="different 'training' settings"):
        load_results([run / "episodes.parquet" for run in runs], "smoke", 10)


def test_a_trained_agent_can_be_watched(results, tmp_path):
    domain = "visual-gridworld" if FULL else "keybox"
    run, out = results / f"runs/{domain}/qp/selected/10", tmp_path / "qp.gif"
    CliRunner().invoke(app, ["watch", str(run), "--out", str(out)], catch_exceptions=False)
    assert out.read_bytes().startswith(b"GIF")


@pytest.mark.full
@pytest.mark.parametrize(
    ("config", "rules"),
    [
        ("data_seed=0", set()),
        ("compute={stack: 1, threads: 2, device: cpu, checkpoint_seconds: 1}", set()),
        ("evaluation={replicates: 50}", {"table_main"}),
        ("planner={iterations: 3}", {"evaluate", "select", "train", "yardsticks", "table_main"}),
        ("pairs={heldout: 50}", {"pairs", "evaluate", "table_main"}),
        ("selection={candidates: [1, 2]}", {"train", "evaluate", "select", "table_main"}),
        ("domains=[keybox]", {"table_main"}),
        ("memory={depth: 2}", set()),
        ("cluster={account: lab}", set()),
        (
            "vae={epochs: 1}",
            {"vae", "posteriors", "responses", "pairs", "train", "evaluate", "table_main"},
        ),
        ("training={updates: 40}", {"train", "evaluate", "select", "table_main"}),
    ],
)
def test_a_changed_setting_reruns_only_what_reads_it(folder, config, rules):
    assert set(stages(planned(folder, "table_main", config))) == rules


def test_every_header_agrees_with_the_settings_that_made_it(results, tmp_path):
    """From another folder, where Snakemake has no record of any job."""
    config = [*as_config(NARROWED), f"results={results}"]
    assert "Nothing to be done" in snakemake(tmp_path, "-n", "quickstart", "all", config=config)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("data/keybox/train/replay.zarr", "replay.epsilon", 0.77),
        ("data/keybox/origins.zarr", "histories.train", 77),
        ("data/keybox/heldout/profiles.zarr", "data_seed", 77),
        ("data/keybox/train/pairs.zarr", "pairs.groups", 7),
        ("data/visual-gridworld/codes.zarr", "vae.epochs", 77),
        ("data/visual-gridworld/heldout/posteriors.zarr", "beliefs.particles", 77),
        ("data/cartpole/heldout/values.zarr", "oracle.masses", 77),
        ("runs/keybox/qp/selected/10/model.safetensors", "responses.rollouts", 77),
        ("runs/keybox/base/0/10/head.safetensors", "model.hidden", 77),
        ("runs/keybox/base/0/10/settings.json", "evaluation.curves", "all"),
        ("runs/keybox/base/0/10/geometry.parquet", "pairs.heldout", 77),
        ("sweep/gridworld/qp/1/0/episodes.parquet", "selection.by", "area"),
        ("selection/qp.parquet", "planner.population", 77),
        ("yardsticks/keybox/10/yardsticks.parquet", "training.discount", 0.77),
        ("audits/memory/gridworld.parquet", "memory.depth", 7),
        ("audits/memory/gridworld.parquet", "evaluation.episodes", 77),
        ("audits/xq/cartpole.parquet", "xq.samples", 77),
        ("figures/curves.png", "evaluation.replicates", 77),
    ],
)
def test_every_kind_of_output_names_a_changed_setting(results, name, setting, value):
    changed = load_settings({"preset": "smoke"}, NARROWED, {setting: value})
    (change,) = Outputs(results, changed).changes(name)
    assert change.startswith(f"{setting} was ") and change.endswith(f"now {json.dumps(value)}")


@pytest.mark.full
def test_a_second_run_does_nothing(folder):
    output = snakemake(folder, "quickstart", "all")
    assert "Nothing to be done" in output and "workflow specific profile" in output


def test_a_loaded_agent_acts_in_the_real_environment(results):
    def episode(agent):
        env, actions, over = gymnasium.make("qpwm/GridWorld-v0", split="id"), [], False
        observation, _ = env.reset(seed=0)
        agent.reset()
        while not over:
            actions.append(agent.act(observation))
            observation, _, *ends, _ = env.step(actions[-1])
            over = any(ends)
        return actions

    first, second = (qpwm.load_agent(results / "runs/gridworld/md/1/10") for _ in range(2))
    assert episode(first) == episode(second)
    first.act([1, 1, 1, 1])
    assert episode(first) == episode(second)  # reset forgets everything
    with pytest.raises(qpwm.QpwmError, match="one observation of 4 numbers"):
        first.act([0, 0])
    with pytest.raises(qpwm.QpwmError, match=r"trained on, not the shape \(8, 8, 3\)\.$"):
        first.act(np.zeros((8, 8, 3)))
