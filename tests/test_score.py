"""`qpwm.score`: every figure against a plain computation, its null, its words and its warnings."""

import json
import zipfile
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.metrics.baselines import untrained_latents
from qpwm.metrics.iqd import chance_iqd
from qpwm.metrics.probe import PENALTIES, probe_r2
from qpwm.storage.older import upgraded_export
from qpwm.study.config.loading import load_settings
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.responses.embedding import embedding
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.trust import calibration_warnings, filter_warnings
from tests.conftest import task_of
from tests.running import ROOT

H = 300
NOISE = np.random.default_rng(0).normal(size=(H, 256))
MADE_BY = asdict(load_settings({"preset": "smoke"}))


@pytest.fixture(scope="module")
def histories(export):
    return qpwm.load_histories(export)


@pytest.fixture(scope="module")
def matching(histories):
    """Latents with the tests' geometry."""
    return embedding(histories.distances(range(H)), np.arange(H), 8)


def words(score):
    return " ".join(str(score).split())


def test_the_figures_are_those_of_their_definitions(histories, data):
    latents = data.supervision.beliefs + 0.1 * NOISE[:, :3]
    score, z = qpwm.score(latents, histories), pdist(latents)
    t = squareform(histories.distances(range(H))).astype(float)
    assert score.iqd == pytest.approx(np.sqrt(1 - (z @ t) ** 2 / (z @ z) / (t @ t)))
    assert score.chance == pytest.approx(np.sqrt(1 - t.mean() ** 2 / np.square(t).mean()))
    assert score.chance == pytest.approx(qpwm.score(np.eye(H), histories).iqd)
    assert score.alignment == pytest.approx(1 - (score.iqd / score.chance) ** 2)
    assert 0 < score.low < score.iqd < score.high < score.chance and score.warnings == []
    figures = score.iqd, score.low, score.high, score.chance, score.alignment, score.probe
    assert {type(figure) for figure in figures} == {float}


def test_noise_is_at_chance_and_holds_nothing(histories):
    score = qpwm.score(NOISE, histories)
    assert abs(score.alignment) < 0.02 and abs(score.probe) < 0.02
    assert "no better than noise" in words(score) and "little or nothing" in words(score)


def test_content_without_geometry_is_told_apart(histories, matching):
    hidden = qpwm.score(np.c_[1e-3 * matching, NOISE[:, :64]], histories)
    assert hidden.alignment < 0.05 and hidden.probe > 0.9
    assert "knows this much, though its distances do not show it" in words(hidden)
    shown = qpwm.score(matching, histories)
    assert shown.alignment > 0.95 and "match the tests' closely" in words(shown)


def test_the_baselines_are_scored_as_any_latent_is(histories, data):
    baselines = qpwm.score(NOISE, histories).baselines
    assert list(baselines) == ["last-observation", "untrained", "belief"]
    observations, _, lengths = histories.padded(range(H))
    for name, latents in {
        "last-observation": observations[range(H), lengths - 1],
        "belief": data.supervision.beliefs,
    }.items():
        ours, plain = baselines[name], qpwm.score(latents, histories)
        assert (ours.iqd, ours.probe) == pytest.approx((plain.iqd, plain.probe))
    assert baselines["belief"].probe > 0.9 > 0.3 > baselines["last-observation"].probe


def test_a_probe_that_a_baseline_equals_says_so(histories):
    frames, seen, actions = histories.steps(np.arange(H))
    score = qpwm.score(untrained_latents(frames, seen, actions, histories.n_actions), histories)
    assert "but about as much or more from an untrained network" in words(score)


def test_the_untrained_network_remembers_and_ignores_padding():
    seen = np.array([[0, 2, 2, -1], [1, 2, 2, -1], [0, 2, 2, 2]])
    padded = untrained_latents(np.eye(3), seen, np.where(seen < 0, -1, 0), 2)
    assert pdist(padded).min() > 0.1
    assert untrained_latents(np.eye(3), seen[:1, :3], np.zeros((1, 3), int), 2) == pytest.approx(
        padded[:1]
    )


@pytest.mark.parametrize("width", [3, 40])
def test_the_probe_equals_refitting_without_each_history(width):
    x, n = NOISE[:20, :width], 20
    y = x[:, :2] * [1, 3] + NOISE[:20, -2:]
    scaled = (x - x.mean(0)) / x.std(0)
    errors = [
        np.square(y - cross_val_predict(Ridge(n * penalty), scaled, y, cv=LeaveOneOut())).sum()
        for penalty in PENALTIES
    ]
    expected = 1 - min(errors) / np.square(y - y.mean(0)).sum()
    assert probe_r2(np.c_[x * 1e150, np.ones(n)], y) == pytest.approx(expected)


def test_the_embedding_gives_euclidean_distances_back():
    points, classes = NOISE[:9, :3], np.arange(40) % 9
    assert pdist(embedding(cdist(points, points), classes, 8)) == pytest.approx(pdist(points))


def test_responses_are_the_chances_that_the_distances_come_from(histories):
    responses = histories.responses(range(20))
    assert responses.sum(-1) == pytest.approx(1)
    total_variation = abs(responses[:, None] - responses).sum(-1).mean(-1) / 2
    assert total_variation == pytest.approx(histories.distances(range(20)), abs=1e-6)


def test_anchors_have_the_tests_geometry_and_a_fixed_size(histories):
    points = histories.anchors(range(H))
    assert points.shape == (H, 8) and np.square(points).sum(1).mean() == pytest.approx(1)
    assert qpwm.score(points, histories).alignment > 0.95
    assert np.array_equal(histories.anchors([7, 2]), points[[7, 2]])


def test_single_precision_and_a_far_origin_change_nothing(histories, matching):
    """`torch.cdist` in single precision loses all of this."""
    far = torch.tensor(matching + 1000, dtype=torch.float32, requires_grad=True)
    score = qpwm.score(far, histories)
    assert score.iqd == pytest.approx(qpwm.score(matching, histories).iqd, abs=1e-3)
    assert score.warnings == []


def test_a_collapse_scores_1_and_one_with_rounding_warns(histories):
    collapsed = torch.tensor(NOISE[0], dtype=torch.float32).repeat(H, 1)
    score = qpwm.score(collapsed, histories)
    assert score.iqd == score.low == 1 and score.probe < 0 and "has collapsed" in words(score)
    for dtype, jitter in {torch.float32: 1e-7, torch.float16: 1e-4, torch.bfloat16: 1e-3}.items():
        rounded = (collapsed + jitter * torch.tensor(NOISE)).to(dtype)
        assert "no more than rounding" in qpwm.score(rounded, histories).warnings[0]
    assert qpwm.score(np.c_[NOISE > 0, np.full(H, 1000)], histories).warnings == []


def test_equal_test_distances_leave_no_alignment(histories):
    arrays = histories._arrays | {"classes": np.arange(H), "distances": 0.3 * (1 - np.eye(H))}
    score = qpwm.score(NOISE, replace(histories, _arrays=arrays))
    assert score.chance == 0 and np.isnan(score.alignment) and "are equal" in score.warnings[0]
    assert chance_iqd([0, 1]) == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    ("latents", "message"),
    [
        (NOISE[1:], r"shape \[299, 256\], but 300 histories need"),
        (NOISE.T, "Transpose"),
        (np.zeros((H, 4, 2)), "after its last step"),
        (np.full((H, 2), np.nan), "NaN"),
        (pd.DataFrame(NOISE).iloc[::-1], "index of latents"),
    ],
)
def test_bad_latents_name_the_cause(histories, latents, message):
    with pytest.raises(qpwm.QpwmError, match=message):
        qpwm.score(latents, histories)


def test_swapped_arguments_are_named(histories):
    with pytest.raises(qpwm.QpwmError, match="latents and then"):
        qpwm.score(histories, NOISE)


def test_a_version_1_export_gives_all_that_it_can(tmp_path, histories, matching):
    with zipfile.ZipFile(ROOT / "tests/stored/formats-2.zip") as archive:
        old = qpwm.load_histories(archive.extract("exports/gridworld-heldout.npz", tmp_path))
    score = qpwm.score(NOISE[: len(old)], old)
    assert abs(score.alignment) < 0.05 and score.probe < 0.1 < 0.9 < score.baselines["belief"].probe
    assert "version 1" in words(score) and score.warnings == []
    with pytest.raises(qpwm.QpwmError, match="version 1 export keeps no responses"):
        old.responses([0])
    assert "Renew them" in str(upgraded_export(old._arrays, {"task": {}}, 1)["outdated"])
    kept = {name: part for name, part in histories._arrays.items() if name != "responses"}
    downgraded = replace(histories, _arrays=upgraded_export(kept, {}, 1))
    # The stand-in for the responses gives nearly their probe.
    partly = matching + 0.1 * NOISE[:, : matching.shape[1]]
    new, as_old = (qpwm.score(partly, h).probe for h in (histories, downgraded))
    assert 0.3 < new < 0.95 and as_old == pytest.approx(new, abs=0.05)


def test_an_old_export_of_a_custom_task_opens_and_says_to_renew_it(tmp_path):
    def opened(archive):
        with zipfile.ZipFile(ROOT / "tests/stored" / archive) as stored:
            name = json.loads(stored.read("expected.json"))["export"][0]
            with pytest.warns(UserWarning) as raised:
                histories = qpwm.load_histories(stored.extract(name, tmp_path))
        assert "Renew them" in str(raised[0].message) and histories.distances([0, 1]).shape == (
            2,
            2,
        )
        return histories

    sound, lost = opened("formats-6.zip"), opened("formats-4.zip")
    assert "Renew them" in words(qpwm.score(NOISE[: len(sound)], sound))
    for use in (qpwm.PairSampler, lambda h: qpwm.score(NOISE[:30], h), lambda h: h.responses([0])):
        with pytest.raises(qpwm.QpwmError, match=r"must be collected again.*lost 30 of 30"):
            use(lost)


def test_the_command_prints_the_score_and_its_warnings(histories, export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("warned.npz", **dict(np.load(export)) | {"warnings": np.array(["It is lost."])})
    np.save("z.npy", NOISE)
    with pytest.warns(UserWarning, match="It is lost"):
        score = qpwm.score(NOISE, qpwm.load_histories("warned.npz"))
    output = CliRunner().invoke(app, ["iqd", "warned.npz", "z.npy"], catch_exceptions=False).output
    assert output.startswith(str(score)) and "Warning: It is lost." in output
    i, j = score.worst_pairs(1)[0]
    assert f"{i:6} {j:6}{histories.distances([i, j])[0, 1]:7.3f}" in output
    assert f"chance {score.chance:.3f}" in score.plot().axes[0].get_title()


@pytest.mark.parametrize(("name", "fails"), [("Maze", True), ("ProbedMaze", False)])
def test_tests_that_cannot_see_the_sign_fail_calibration(name, fails):
    settings = TaskSettings(f"{ROOT}/examples/task/maze.py:{name}", horizon=20, tests="ordinary")
    found = list(calibration_warnings(compile_custom(settings).task, MADE_BY))
    assert ["fail calibration" in one and "different actions" in one for one in found] == [
        True
    ] * fails


def test_the_papers_tasks_are_held_to_the_same_rule(task):
    assert "fail calibration" in next(calibration_warnings(task, MADE_BY))
    assert "unknown" in next(calibration_warnings(task_of("cartpole"), MADE_BY))


def test_particles_that_miss_the_exact_belief_are_counted(task, data):
    seen, rows = data.supervision.histories, [data.posteriors.row(h) for h in range(H)]
    assert not list(filter_warnings(task, seen, data.posteriors, MADE_BY))
    rows[0] = rows[5] = {int(np.argmax(task.simulator.terminal)): 1.0}
    assert "lost 2 of 300" in next(filter_warnings(task, seen, Categoricals.of(rows), MADE_BY))
