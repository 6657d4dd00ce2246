"""The latents that `qpwm iqd` reads: a file gives the clean result, or is refused by name."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.scoring.latents import load_latents

N = 40
LATENTS = np.random.default_rng(0).normal(size=(N, 3)).round(6)
FRAME, SHUFFLE = pd.DataFrame(LATENTS), np.random.default_rng(1).permutation(N)
NAMED = FRAME.add_prefix("z")
LENGTHS = np.random.default_rng(2).integers(1, 12, N)
CODES = np.random.default_rng(3).permutation(1024)[:N]
BARE = {"header": False, "index": False}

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
    "indices.npz": lambda p: np.savez(p, latents=LATENTS[SHUFFLE], indices=SHUFFLE),
    "inside.npz": lambda p: np.savez(p, np.c_[LATENTS, :N][SHUFFLE]),
    "extras.npz": lambda p: np.savez(p, latents=LATENTS, lengths=LENGTHS, config={}, seeds=CODES),
    "length.parquet": pd.DataFrame(
        {"history": SHUFFLE, "latent": list(LATENTS[SHUFFLE]), "length": LENGTHS, "split": "a"}
    ).to_parquet,
    "sample.csv": lambda p: NAMED.assign(sample=range(N)).iloc[SHUFFLE].to_csv(p, index=False),
    "episode.csv": lambda p: FRAME.iloc[SHUFFLE].to_csv(p, index_label="episode"),
    "letters.csv": FRAME.set_axis(list("xyz"), axis=1).to_csv,
    "layers.csv": FRAME.set_axis(["h0_0", "h0_1", "h1_0"], axis=1).to_csv,
    "sep.csv": lambda p: p.write_text("sep=;\n" + FRAME.to_csv(sep=";", decimal=",", **BARE)),
    "title.csv": lambda p: p.write_text("My latents,,\n,,\n" + FRAME.to_csv(**BARE)),
    "shuffled.csv": lambda p: FRAME.iloc[SHUFFLE].to_csv(p, header=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_latents(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert load_latents(tmp_path / name, N).values == pytest.approx(LATENTS)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("header", [False, True, "names"])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("marks", [",.", ";.", ";,", "\t.", "\t,"])
def test_every_csv_gives_the_same_latents(tmp_path, width, header, index, marks):
    frame, path = (NAMED if header == "names" else FRAME).iloc[:, :width], tmp_path / "a.csv"
    frame.to_csv(path, header=bool(header), index=index, sep=marks[0], decimal=marks[1])
    assert load_latents(path, N).values == pytest.approx(LATENTS[:, :width])


def test_whole_numbers_are_not_taken_for_a_header_or_an_index(tmp_path):
    codes = np.arange(3 * N).reshape(N, 3) % 7
    np.savetxt(tmp_path / "a.csv", codes, "%d", ",")
    assert np.array_equal(load_latents(tmp_path / "a.csv", N).values, codes)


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
        ("a.npz", lambda p: np.savez(p, a=LATENTS, b=LATENTS), "--columns"),
        ("a.pt", lambda p: None, "must be a .npy"),
        ("a.parquet", NAMED.assign(z3="x").to_parquet, "Column 'z3'"),
        ("a.parquet", lambda p: p.write_text("1,2"), "cannot be read"),
        ("a.parquet", NAMED.rename({3: 4}).to_parquet, "no row has the number 3"),
        ("a.csv", NAMED.assign(episode=SHUFFLE).to_csv, "in two ways"),
        ("a.csv", lambda p: p.write_text("a,b\n" + "1,5,2,25\n" * N), "2 names in its header"),
        ("a.csv", lambda p: FRAME.iloc[1:, :2].to_csv(p, index=False), r"shape \[39, 2\]"),
        ("a.csv", lambda p: p.write_text("1.536;2\n" * 39 + "1,5;2\n"), "line 40"),
        ("a.csv", lambda p: p.write_text(""), "no rows"),
        ("a.csv", lambda p: p.write_text("5;980\n7;1.024\n" * 20), "line 2.*thousands"),
        ("a.csv", lambda p: p.write_text('5,980\n7,"1,024"\n' * 20), "line 2.*thousands"),
        ("a.csv", lambda p: FRAME[1:].to_csv(p, index=False), r"shape \[39, 3\]"),
        (
            "a.csv",
            lambda p: FRAME.rename({3: 4}).to_csv(p, header=False),
            "column 1 holds whole numbers",
        ),
        ("a.csv", lambda p: FRAME.replace(LATENTS[0, 1], np.nan).to_csv(p), "NaN.* history 0"),
        ("a.csv", lambda p: NAMED.replace(LATENTS[4, 1], "x").to_csv(p), "line 6, column 'z1'"),
        ("a.csv", lambda p: p.write_text("1.5,2\n" * 39 + "1.5\n"), "line 40: 1 values"),
        ("a.csv", lambda p: p.write_text("1,5;2\n" * 39 + "1.5;2\n"), "line 40.*decimal comma"),
    ],
)
def test_bad_latents_name_the_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(qpwm.QpwmError, match=message):
        load_latents(tmp_path / name, N)


def in_two_batches(frame, header=False):
    def write(path):
        frame[: N // 2].to_csv(path, header=header)
        frame[N // 2 :].reset_index(drop=True).to_csv(path, header=False, mode="a")

    return write


@pytest.mark.parametrize(
    ("name", "write", "message", "options"),
    [
        ("a.csv", NAMED.assign(length=LENGTHS).to_csv, "--columns z0..z2", {"columns": "z0..z2"}),
        ("a.csv", NAMED.assign(reward=0.5).to_csv, "z0..z2,reward", {"columns": "z*"}),
        ("a.csv", NAMED.assign(note="a, b").to_csv, "--columns", {"columns": "z2, z0,z1,z1"}),
        ("a.csv", FRAME.assign(length=LENGTHS).to_csv, "--columns 0..2", {"columns": "0..2"}),
        ("a.csv", pd.DataFrame(np.c_[LATENTS, LENGTHS]).to_csv, "column 3", {"columns": "0..2"}),
        ("a.csv", FRAME.set_axis(list("xyr"), axis=1).to_csv, "x,y,r", {"columns": "*"}),
        ("a.csv", FRAME.set_axis(["z0", "z1", "z1"], axis=1).to_csv, "twice", {"columns": "*"}),
        ("a.csv", in_two_batches(FRAME), "--columns 2..4", {"columns": "2..4"}),
        ("a.csv", in_two_batches(NAMED, True), "--order none", {"order": "none"}),
        ("a.csv", NAMED.assign(id="run").to_csv, "--order none", {"order": "index"}),
        ("a.csv", NAMED.assign(rank=SHUFFLE).to_csv, "index,rank", {"order": "none"}),
        (
            "a.txt",
            lambda p: np.savetxt(p, np.c_[LATENTS, LENGTHS / 7], header="z0 z1 z2 reward"),
            "--columns z0..z2",
            {"columns": "z0..z2"},
        ),
        (
            "a.parquet",
            pd.DataFrame({"z": list(LATENTS), "length": LENGTHS}).to_parquet,
            "--columns",
            {"columns": "z"},
        ),
        ("a.npz", lambda p: np.savez(p, mean=LATENTS, std=-LATENTS), "std", {"columns": "mean"}),
        ("a.npz", lambda p: np.savez(p, LATENTS, -LATENTS), "arr_1", {"columns": "arr_0"}),
        ("a.npz", lambda p: np.savez(p, LATENTS[SHUFFLE], SHUFFLE), "--order", {"order": "arr_1"}),
        ("a.npz", lambda p: np.savez(p, latents=LATENTS, p=SHUFFLE), "'p'", {"order": "none"}),
        ("a.npy", lambda p: np.save(p, np.c_[100 : 100 + N, LATENTS]), "2..4", {"columns": "2..4"}),
    ],
)
def test_an_ambiguous_file_is_refused_until_an_option_settles_it(
    tmp_path, name, write, message, options
):
    write(path := tmp_path / name)
    with pytest.raises(qpwm.QpwmError, match=message):
        load_latents(path, N)
    assert load_latents(path, N, **options).values == pytest.approx(LATENTS)


def test_whole_numbers_and_truth_values_can_be_latents(tmp_path):
    def read(frame, columns=None, **form):
        frame.to_csv(tmp_path / "a.csv", **form)
        return load_latents(tmp_path / "a.csv", N, columns).values

    coded = np.c_[LATENTS, CODES]
    np.save(tmp_path / "a.npy", coded)
    assert np.array_equal(load_latents(tmp_path / "a.npy", N).values, coded)
    assert np.array_equal(read(NAMED.assign(z3=CODES)), coded)
    assert np.array_equal(read(NAMED.assign(code=CODES), "z*,code"), coded)
    assert np.array_equal(read(FRAME.assign(code=CODES), "*", header=False), coded)
    units = np.c_[LATENTS, np.eye(4)[CODES % 4], np.zeros(N), np.sign(LATENTS)]
    assert np.array_equal(read(pd.DataFrame(units), **BARE), units)
    for frame in (FRAME > 0, NAMED > 0, (NAMED > 0).astype(str).map(str.upper)):
        for form in ({}, {"index": False}, {"header": False}, BARE):
            assert np.array_equal(read(frame, **form), LATENTS > 0)


def test_an_index_that_starts_again_is_noticed_beside_codes(tmp_path):
    in_two_batches(pd.DataFrame(np.c_[CODES, LENGTHS]))(tmp_path / "a.csv")
    with pytest.raises(qpwm.QpwmError, match=r"column 1 holds whole numbers.*--columns 2,3"):
        load_latents(tmp_path / "a.csv", N)


def test_a_range_goes_by_number_and_a_name_is_only_text(tmp_path):
    names = [*sorted(f"z{i}" for i in range(12)), "a[0]", "a0", "{b}%s"]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 15)), columns=names)
    wide.to_parquet(path := tmp_path / "a.parquet")
    read = load_latents(path, N, "z1..z3,a[0],{b}%s")
    assert np.array_equal(read.values, wide[["z1", "z2", "z3", "a[0]", "{b}%s"]])
    assert read.account.startswith("Latent columns: z1..z3,a[0],{b}%s. Row order: as in the file")
    for words in ("z0..z12", "z3..z1", "z0..a0", "y*", "z0,", "Z0"):
        with pytest.raises(qpwm.QpwmError, match=r"has no column .* It has z0,z1,z10"):
            load_latents(path, N, words)


def saved(frame, folder, rng, header=True):
    """In one of the forms that can hold it."""
    form = rng.choice(["parquet", ",.", ";,", "\t.", "excel"] if header else [",.", ";,", "excel"])
    if form == "parquet":
        frame.to_parquet(path := folder / "a.parquet", index=False)
        return path
    sep, decimal = ";," if form == "excel" else form
    text = frame.to_csv(sep=sep, decimal=decimal, header=header, index=False)
    text = f"\ufeffsep=;\n{text}".replace("\n", "\r\n") if form == "excel" else text
    (path := folder / "a.csv").write_bytes(text.encode())
    return path


def outcome(path, **options):
    """Which of the two allowed ones it is. The order of dimensions changes no distance."""
    try:
        values = load_latents(path, N, **options).values
    except qpwm.QpwmError as error:
        assert "--columns" in str(error) or "--order" in str(error)
        return "refused"
    assert sorted(values.T.tolist()) == sorted(LATENTS.T.tolist())
    return "clean"


def changed(rng, extras):
    """With its rows and columns reordered, its numbering relabelled or spoilt, and more columns."""
    frame = NAMED.copy()
    if numbered := rng.random() < 0.7:
        ids = np.arange(N) + rng.choice([0, 0, 1, 100])
        ids[3] += rng.random() < 0.2
        frame[rng.choice(["history", "ID", "indices", "episode", "n°"])] = ids
    for name in rng.choice(list(extras), rng.integers(3), replace=False):
        frame[name] = extras[name]
    rows = rng.permutation(N) if numbered else np.arange(N)
    return frame.iloc[rows, rng.permutation(frame.shape[1])].rename(columns=str)


WHOLE = {"length": LENGTHS, "seed": CODES, "done": LENGTHS > 5, "batch": np.arange(N) % 16}
EXTRAS = WHOLE | {"reward": LENGTHS / 7, "r2": LENGTHS / 9, "split": "held out", "lost": np.nan}


@pytest.mark.parametrize("seed", range(4))
def test_any_change_to_a_named_table_gives_the_clean_result_or_is_refused(tmp_path, seed):
    rng, found = np.random.default_rng(seed), set()
    for _ in range(40):
        path = saved(changed(rng, EXTRAS), tmp_path, rng)
        found |= {outcome(path), outcome(path, columns="z*")}
    assert found == {"clean", "refused"}


@pytest.mark.parametrize("seed", range(2))
def test_so_does_any_whole_number_added_to_a_nameless_table(tmp_path, seed):
    rng = np.random.default_rng(seed)
    found = {outcome(saved(changed(rng, WHOLE), tmp_path, rng, header=False)) for _ in range(60)}
    assert found == {"clean", "refused"}


@pytest.mark.parametrize("seed", range(2))
def test_so_does_any_array_added_to_an_npz(tmp_path, seed):
    rng, found = np.random.default_rng(seed), set()
    for _ in range(60):
        frame = changed(rng, EXTRAS)
        arrays = {name: frame[name].to_numpy() for name in frame if name not in NAMED}
        arrays[rng.choice(["latents", "z"])] = frame[NAMED.columns].to_numpy()
        np.savez(tmp_path / "a.npz", **arrays)
        found.add(outcome(tmp_path / "a.npz"))
    assert found == {"clean", "refused"}


def test_with_both_options_no_other_column_matters(tmp_path):
    rng = np.random.default_rng(0)
    frame = NAMED.assign(**EXTRAS, key=range(N), rank=SHUFFLE, history="abc", index=0)
    for _ in range(20):
        path = saved(frame.iloc[rng.permutation(N), rng.permutation(frame.shape[1])], tmp_path, rng)
        assert outcome(path, columns="z0..z2", order="key") == "clean"


def test_the_command_takes_the_options_and_says_what_it_used(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    latents = np.random.default_rng(0).normal(size=(300, 4))
    frame = pd.DataFrame(latents).add_prefix("z").assign(length=np.arange(300) % 9)
    frame[::-1].to_csv("z.csv", index_label="key")
    words = ["iqd", str(export), "z.csv", "--columns", "z0..z3", "--order", "key"]
    output = CliRunner().invoke(app, words, catch_exceptions=False).output
    assert output.split("\n")[1].startswith(
        f"IQD {qpwm.score(latents, qpwm.load_histories(export)).iqd:.3f} ["
    )
    assert "\nLatent columns: z0..z3. Row order: key. Left out: length.\n" in output


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("extra", [SHUFFLE, SHUFFLE + 100])
def test_a_column_that_may_number_the_rows_has_to_be_settled(tmp_path, index, extra):
    NAMED.assign(episode=extra).to_csv(path := tmp_path / "a.csv", index=index)
    with pytest.raises(qpwm.QpwmError, match="--order episode"):
        load_latents(path, N, "z0..z2")
    assert load_latents(path, N, "z0..z2", "none").values == pytest.approx(LATENTS)


def test_an_index_that_starts_again_is_refused_in_an_array_too(tmp_path):
    np.save(path := tmp_path / "a.npy", np.c_[np.r_[:20, :20], LATENTS])
    with pytest.raises(qpwm.QpwmError, match=r"--columns 2\.\.4"):
        load_latents(path, N)


def test_a_pivoted_table_is_read(tmp_path):
    long = FRAME.rename_axis("history").reset_index().melt("history", var_name="dim")
    long.astype({"dim": int}).pivot(index="history", columns="dim").to_parquet(
        path := tmp_path / "a.pq"
    )
    assert load_latents(path, N).values == pytest.approx(LATENTS)
