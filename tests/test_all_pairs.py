"""`qpwm iqd`: the export, the interval and the worst pairs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.metrics.all_pairs import iqd_interval, measure, resampled_iqd, worst_pairs

N = 40
LATENTS = np.random.default_rng(0).normal(size=(N, 3)).round(6)


def test_an_export_holds_the_histories_and_their_metric(export, task, data):
    histories, rows = qpwm.load_histories(export), [5, 0, 299]
    assert histories.distances(rows) == pytest.approx(data.supervision.profiles.distances(rows))
    for row, observations, actions, length in zip(rows, *histories.padded(rows), strict=True):
        seen, taken = data.supervision.histories[row]
        assert np.array_equal(observations[:length], task.simulator.observations[seen])
        assert actions[:length].tolist() == [-1, *taken] and not observations[length:].any()
    with pytest.raises(qpwm.QpwmError, match="no row 300"):
        histories.padded([300])


def test_the_sampler_draws_equally_from_the_groups_and_repeats(export, data):
    histories = qpwm.load_histories(export)
    (rows, distances), (again, _) = (qpwm.PairSampler(histories, 3).sample(64) for _ in range(2))
    assert np.bincount(data.supervision.pairs.groups[rows]).tolist() == [16] * 4
    assert np.array_equal(rows, again) and np.array_equal(distances, histories.distances(rows))


def test_the_sampler_refuses_a_bad_seed_and_a_batch_that_no_memory_holds(export):
    histories = qpwm.load_histories(export)
    for seed in (-1, 0.5, "a"):
        with pytest.raises(qpwm.QpwmError, match="seed must be a whole number"):
            qpwm.PairSampler(histories, seed)
    for count in (10**6, 10**12):
        with pytest.raises(qpwm.QpwmError, match="at most 50,000"):
            qpwm.PairSampler(histories).sample(count)
    with pytest.raises(qpwm.QpwmError, match="at most 50,000"):
        histories.distances(np.zeros(10**6, int))


def test_a_replicate_is_the_iqd_of_the_redrawn_histories():
    latent, test = cdist(LATENTS, LATENTS), cdist(LATENTS[:, :1], LATENTS[:, :1])
    rows = np.random.default_rng(0).integers(N, size=(5, N))
    plain = [qpwm.iqd(latent[np.ix_(r, r)], test[np.ix_(r, r)]).value for r in rows]
    counts = np.array([np.bincount(r, minlength=N) for r in rows])
    assert resampled_iqd(latent, test, counts) == pytest.approx(plain)


def test_the_interval_covers_the_populations_iqd():
    def measured(n, seed):
        points = np.random.default_rng(seed).uniform(size=(n, 2))
        return measure(points, cdist(points[:, :1], points[:, :1]))

    truth = measured(2000, 0).iqd
    intervals = (iqd_interval(measured(100, seed)) for seed in range(1, 101))
    covered = [low < truth < high for low, high in intervals]
    assert 0.88 <= np.mean(covered) < 1


def test_the_worst_pair_is_the_one_that_the_model_merged():
    merged = LATENTS.copy()
    far = np.linalg.norm(LATENTS - LATENTS[3], axis=1).argmax()
    merged[far] = merged[3]
    assert worst_pairs(measure(merged, cdist(LATENTS, LATENTS)), 1) == [tuple(sorted((3, far)))]
    assert not worst_pairs(measure(1e200 * LATENTS, cdist(LATENTS, LATENTS)), 5)


def test_the_command_prints_iqd_and_draws_the_plot(export, data, tmp_path, monkeypatch):
    def run(latents, first=export):
        np.save("z.npy", latents)
        return CliRunner().invoke(app, ["iqd", str(first), "z.npy"], catch_exceptions=False).output

    monkeypatch.chdir(tmp_path)
    beliefs, test = data.supervision.beliefs, data.supervision.profiles.distances(range(300))
    assert (
        run(beliefs)
        .split("\n")[1]
        .startswith(f"IQD {qpwm.iqd(cdist(beliefs, beliefs), test).value:.3f} [")
    )
    assert (tmp_path / "iqd.png").read_bytes().startswith(b"\x89PNG")
    collapsed = run(np.ones((300, 2)))
    assert "\nIQD 1.000 [1.000, 1.000]" in collapsed and collapsed.count(" | ") == 10
    with pytest.raises(qpwm.QpwmError, match="npy was not written by qpwm"):
        run(beliefs, "z.npy")
