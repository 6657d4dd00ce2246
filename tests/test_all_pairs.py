"""`qpwm iqd`: the export, every form of latents, the interval and the worst pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.io.latents import load_latents
from qpwm.metrics.all_pairs import iqd_interval, measure, resampled_iqd, worst_pairs

N = 40
LATENTS = np.random.default_rng(0).normal(size=(N, 3)).round(6)
FRAME, SHUFFLE = pd.DataFrame(LATENTS), np.random.default_rng(1).permutation(N)
NAMED = FRAME.add_prefix("z")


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


WRITERS = {
    "a.npy": lambda p: np.save(p, LATENTS),
    "a.npz": lambda p: np.savez(p, LATENTS),
    "ids.npz": lambda p: np.savez(p, latents=LATENTS[SHUFFLE], history=SHUFFLE, other=[1]),
    "a.parquet": NAMED.to_parquet,
    "index.parquet": NAMED.iloc[SHUFFLE].to_parquet,
    "lists.parquet": pd.DataFrame({"z": list(LATENTS[SHUFFLE]), "ID": SHUFFLE}).to_parquet,
    "episode.parquet": NAMED.assign(episode=range(N)).to_parquet,
    "two.parquet": NAMED.assign(history=range(N)).iloc[SHUFFLE].assign(index=range(N)).to_parquet,
    "from-1.parquet": NAMED.set_axis(range(1, N + 1)).iloc[SHUFFLE].to_parquet,
    "counted.npy": lambda p: np.save(p, np.c_[LATENTS, :N]),
    "spaces.txt": lambda p: FRAME.to_csv(p, sep=" ", decimal=",", header=False, index=False),
    "savetxt.txt": lambda p: np.savetxt(p, LATENTS, header="my latents"),
    "r.csv": lambda p: NAMED.set_axis(range(1, N + 1)).to_csv(p, index_label=False),
    "quoted.csv": lambda p: NAMED.to_csv(p, decimal=",", index=False),
    "excel.csv": lambda p: p.write_bytes(
        f"\ufeffsep=;\n{NAMED.to_csv(sep=';', decimal=',')};;;\n".replace("\n", ";\r\n").encode()
    ),
    "last.csv": lambda p: NAMED.assign(history=range(N)).iloc[SHUFFLE].to_csv(p, index=False),
    "shuffled.csv": lambda p: FRAME.iloc[SHUFFLE].to_csv(p, header=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_latents(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert load_latents(tmp_path / name, N) == pytest.approx(LATENTS)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("header", [False, True, "names"])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("marks", [",.", ";.", ";,", "\t.", "\t,"])
def test_every_csv_gives_the_same_latents(tmp_path, width, header, index, marks):
    frame, path = (NAMED if header == "names" else FRAME).iloc[:, :width], tmp_path / "a.csv"
    frame.to_csv(path, header=bool(header), index=index, sep=marks[0], decimal=marks[1])
    assert load_latents(path, N) == pytest.approx(LATENTS[:, :width])


def test_whole_numbers_are_not_taken_for_a_header_or_an_index(tmp_path):
    codes = np.arange(3 * N).reshape(N, 3) % 7
    np.savetxt(tmp_path / "a.csv", codes, "%d", ",")
    assert np.array_equal(load_latents(tmp_path / "a.csv", N), codes)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda p: np.save(p, LATENTS[1:]), r"shape \[39, 3\], but 40 histories need"),
        ("a.npy", lambda p: np.save(p, LATENTS.T), "Transpose"),
        ("a.npy", lambda p: np.save(p, np.zeros((N, 5, 3))), "after its last step"),
        ("a.npy", lambda p: np.save(p, np.where(LATENTS[7, 2] == LATENTS, np.nan, 1)), "history 7"),
        ("a.npy", lambda p: np.save(p, np.array([None] * N)), "cannot be read"),
        ("a.npy", lambda p: np.save(p, LATENTS + 1j), "not real numbers"),
        ("a.npy", lambda p: None, "No such file"),
        ("a.npz", lambda p: np.savez(p, a=LATENTS, b=LATENTS), "Name one of them 'latents'"),
        ("a.pt", lambda p: None, "must be a .npy"),
        ("a.parquet", NAMED.assign(note="x").to_parquet, "Column 'note'"),
        ("a.parquet", lambda p: p.write_text("1,2"), "cannot be read"),
        ("a.parquet", NAMED.rename({3: 4}).to_parquet, "no row has the number 3"),
        ("a.csv", NAMED.assign(episode=SHUFFLE).to_csv, "in two ways"),
        ("a.csv", lambda p: p.write_text("a,b\n" + "1,5,2,25\n" * N), "2 names in its header"),
        ("a.csv", lambda p: FRAME.iloc[1:, :2].to_csv(p, index=False), r"shape \[39, 2\]"),
        ("a.csv", lambda p: p.write_text("1.536;2\n" * 39 + "1,5;2\n"), "line 40"),
        ("a.csv", lambda p: p.write_text(""), "no rows"),
        ("a.csv", lambda p: FRAME[1:].to_csv(p, index=False), r"shape \[39, 3\]"),
        (
            "a.csv",
            lambda p: FRAME.rename({3: 4}).to_csv(p, header=False),
            "no row has the number 3",
        ),
        ("a.csv", lambda p: FRAME.replace(LATENTS[0, 1], np.nan).to_csv(p), "NaN.* history 0"),
        ("a.csv", lambda p: NAMED.replace(LATENTS[4, 1], "x").to_csv(p), "line 6, column 3: 'x'"),
        ("a.csv", lambda p: p.write_text("1.5,2\n" * 39 + "1.5\n"), "line 40: 1 values"),
        ("a.csv", lambda p: p.write_text("1,5;2\n" * 39 + "1.5;2\n"), "line 40.*decimal comma"),
    ],
)
def test_bad_latents_name_the_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(qpwm.QpwmError, match=message):
        load_latents(tmp_path / name, N)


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
    intervals = (iqd_interval(measured(100, seed), 300) for seed in range(1, 101))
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
    assert run(beliefs).startswith(f"IQD {qpwm.iqd(cdist(beliefs, beliefs), test).value:.3f} [")
    assert (tmp_path / "iqd.png").read_bytes().startswith(b"\x89PNG")
    collapsed = run(np.ones((300, 2)))
    assert collapsed.startswith("IQD 1.000 [1.000, 1.000]") and collapsed.count(" | ") == 10
    with pytest.raises(qpwm.QpwmError, match="npy was not written by qpwm"):
        run(beliefs, "z.npy")
