"""The `.pomdp` reader, against dense arrays that are filled as the file is written."""

import re
import tracemalloc

import numpy as np
import pytest

from qpwm import QpwmError, read_pomdp
from qpwm.tasks.pomdp_file import statements
from tests.running import ROOT

TIGER = (ROOT / "examples/task/tiger.pomdp").read_text()
HEAD = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: 2\nobservations: x y\n"
BODY = "T: * identity\nO: * uniform\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "it.pomdp").write_bytes(
            text if isinstance(text, bytes) else text.encode()
        )
        return read_pomdp(path)

    return read


def random_file(rng):
    """Its text, and the start, T, O and expected reward that it states."""
    sizes = dict(zip("sao", rng.integers(2, 5, 3).tolist(), strict=True))
    named = {kind: rng.random() < 0.5 for kind in sizes}
    arrays = {h: np.zeros([sizes[k] for k in axes]) for h, axes in AXES.items()}
    start, sign = rng.dirichlet(np.ones(sizes["s"])), rng.choice([1, -1])
    lines = ["discount : 0.5", f"values:{'reward' if sign > 0 else 'cost'}"]
    for kind, word in {"s": "states", "a": "actions", "o": "observations"}.items():
        names = " ".join(f"{kind}-{i}" for i in range(sizes[kind]))
        lines.append(f"{word}: {names if named[kind] else sizes[kind]}")
    lines = [*rng.permutation(lines), f"start:\n{' '.join(map(str, start))}"]

    def write(head, at, values, word=None):
        words = [
            "*" if i is None else f"{k}-{i}" if named[k] and rng.random() < 0.7 else str(i)
            for k, i in zip(AXES[head], at, strict=False)
        ]
        text = word or rng.choice([" ", "\n", "\t"]).join(map(str, np.ravel(values)))
        lines.append(rng.choice([":", " : ", ": "]).join([head, *words]) + f" {text} # T: 0 : 0")
        arrays[head][tuple(slice(None) if i is None else i for i in at)] = values

    for head in ["T", "O", "T", "O", *rng.choice(list("TORR"), 14)]:
        shape = arrays[head].shape
        depth = rng.integers(len(shape) - 2, len(shape) + 1) if arrays[head].all() else 1
        depth = rng.integers(2, 5) if head == "R" else depth
        at = [None if rng.random() < 0.3 else rng.integers(n) for n in shape[:depth]]
        if head == "R":
            write(head, at, rng.normal(0, 50, shape[depth:]))
        elif not arrays[head].any():
            write(head, [None], 1 / shape[-1], "uniform")
        elif depth == 3:
            write(head, [*at[:2], None], 0)
            write(head, [*at[:2], rng.integers(shape[-1])], 1)
        elif head == "T" and rng.random() < 0.4:
            write(head, at, *((np.eye(shape[1]), "identity") if depth == 1 else (start, "reset")))
        else:
            write(head, at, rng.dirichlet(np.ones(shape[-1]), shape[depth:-1]))
    t, o, r = arrays.values()
    return "\n".join(lines), start, t, o, sign * np.einsum("ast,ato,asto->sa", t, o, r)


AXES = {"T": "ass", "O": "aso", "R": "asso"}


@pytest.mark.parametrize("seed", range(60))
def test_random_files_in_every_form(read, seed):
    text, start, t, o, r = random_file(np.random.default_rng(seed))
    pomdp = read(text)
    assert pomdp.belief() == pytest.approx(start) and pomdp.rewards == pytest.approx(r)
    assert np.array([m.toarray() for m in pomdp.transitions]) == pytest.approx(t)
    assert np.array([m.toarray() for m in pomdp.emissions]) == pytest.approx(o)
    seen = int((start @ t[1] @ o[1]).argmax())
    joint = start @ t[1] * o[1, :, seen]
    assert pomdp.belief([1], [seen]) == pytest.approx(joint / joint.sum())


@pytest.mark.parametrize(
    ("start", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: .25 2.5e-1 +0.5", [1, 1, 2]),
        ("start: 0.333333 0.333333 0.333333", [1, 1, 1]),
        ("start include: a 2", [1, 0, 1]),
        ("start  include : *", [1, 1, 1]),
        ("start exclude: 0", [0, 1, 1]),
    ],
)
def test_every_form_of_start(read, start, weights):
    assert read(f"{HEAD}{start}\n{BODY}").belief() == pytest.approx(
        np.divide(weights, sum(weights))
    )


def test_tiger_by_hand_however_it_is_saved(read):
    windows = b"\xef\xbb\xbf# caf\xe9\r\n" + TIGER.replace("\n", "\r\n").encode()
    for text in TIGER, windows, TIGER.replace(" -1", " - 1"), re.sub("#.*|\n", " ", TIGER):
        tiger = read(text)
        assert (tiger.n_states, tiger.n_actions, tiger.n_observations) == (2, 3, 2)
        assert tiger.rewards.tolist() == [[-1, -100, 10], [-1, 10, -100]]
        assert tiger.belief(["listen", 0], [0, "growl-left"])[0] == pytest.approx(0.7225 / 0.745)


@pytest.mark.parametrize(
    ("actions", "observations", "message"),
    [
        ([0], [], "as many observations"),
        ([2], [0], "no number from 0 to 1"),
        ([-1], [0], "no number from 0 to 1"),
        ([0], ["z"], "none of: x, y"),
        ("0", "x", "Give lists"),
        ([0, 0], ["x", "y"], "'y' cannot follow action 0 at step 2"),
    ],
)
def test_a_bad_history_says_why(read, actions, observations, message):
    with pytest.raises(QpwmError, match=message):
        read(f"{HEAD}T: * identity\nO: * : * 1 0").belief(actions, observations)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("# nothing", 1, "empty"),
        ("\n<?xml", 2, "begins with lines like"),
        (HEAD.replace("discount: 0.9\n", "") + BODY, 5, "'discount:' is missing"),
        (HEAD.replace("0.9", "1.5") + BODY, 1, "1.5 is not between 0 and 1"),
        (HEAD.replace("reward", "rewards") + BODY, 2, "reward or cost"),
        (HEAD.replace("actions", "action") + BODY, 4, "'action' is no keyword"),
        (HEAD.replace("b c", "b\na") + BODY, 4, "'a' is listed twice"),
        (HEAD.replace("b c", "b R") + BODY, 3, "'R' is a reserved word"),
        (HEAD.replace(": 2", ": 0") + BODY, 4, "from 1 to 1,000 actions"),
        (HEAD + "start: 0.5 0.4 0\n" + BODY, 6, "add up to 0.9"),
        (HEAD + "start exclude: *\n" + BODY, 6, "no state to start in"),
        (HEAD + BODY + "start: a", 8, "must come before"),
        (HEAD + BODY + "T: 0 : d : a 1", 8, "'d' is none of the states: a, b, c"),
        (HEAD + BODY + "O: 0 :\na :\n2 1", 10, "'2' is none of the observations"),
        (
            HEAD + BODY + "\nT: 1 : b : a 0.5\nR: * : * : * : * 1",
            9,
            "'T: 1 : b', last set here, add",
        ),
        (HEAD + "T: * identity\nO: 0 uniform", 7, "no chances for 'O: 1 : a'"),
        (HEAD + BODY + "T: 0\n1 0 0\n0 1 0\n0 1", 11, "needs 9 numbers, and has only 8"),
        (HEAD + BODY + "T: 0 : a\n1 0 0\n0\n0", 10, "needs 3 numbers, and has more"),
        (HEAD + BODY + "T: 0\n1 0 0\n0 1,0 0\n0 0 1", 10, "not '1,0'"),
        (HEAD + BODY + "T: 0\n1 0 0\n-1 1 1\n0 0 1", 10, "-1 is not between 0 and 1"),
        (HEAD + BODY + "R: 0 : a : a : x nan", 8, "not 'nan'"),
        (HEAD + BODY + "R: 0 : a : a : x 1e999", 8, "inf is not between"),
        (HEAD + BODY + "r: 0 : a : a : x 1", 8, "and its colon were expected, not 'r'"),
        (HEAD + "start 0.5 0.5 0\n" + BODY, 6, "Add its colon"),
        (HEAD + BODY + "R: 0 1", 8, "write 'R: action : state : state : observation'"),
        (HEAD + BODY + "O: 0 identity", 8, "square"),
        (HEAD + BODY + "O: 0 : a reset", 8, "for T alone"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(read, text, line, cause):
    with pytest.raises(QpwmError, match=rf"it.pomdp, line {line}: .*{re.escape(cause)}"):
        read(text)


@pytest.mark.parametrize("states", [4000, 10**9, "9" * 5000])
def test_a_file_past_the_limit_is_refused_before_memory_is_taken(read, states):
    tracemalloc.start()
    with pytest.raises(QpwmError, match="line 3"):
        read(HEAD.replace("a b c", str(states)).replace(": 2", ": 4") + BODY)
    assert tracemalloc.get_traced_memory()[1] < 2e6
    tracemalloc.stop()


def test_a_long_or_missing_file_is_refused(read, monkeypatch, tmp_path):
    monkeypatch.setattr(statements, "MAX_BYTES", 100)
    with pytest.raises(QpwmError, match="over the limit"):
        read(TIGER)
    with pytest.raises(QpwmError, match="cannot be read"):
        read_pomdp(tmp_path / "none.pomdp")


def test_a_thousand_states(read):
    ring = "".join(
        f"T: 1 : {s} : {(s + 1) % 1000} 1\nR: 1 : {s} : * : y {s}\n" for s in range(1000)
    )
    pomdp = read(
        f"{HEAD.replace('a b c', '1000')}start: 7\nO: * uniform\nT: 0\n{'0.001 ' * 10**6}{ring}"
    )
    assert pomdp.belief([1, 1], [0, 0])[9] == 1 and pomdp.rewards[600].tolist() == [0, 300]


def test_a_mangled_file_loads_as_a_pomdp_or_gets_a_line_number(read):
    rng, outcomes = np.random.default_rng(0), []
    junk = [
        *":*#-+.e01 \n\0é²",
        "T:",
        "R:",
        "start:",
        "uniform",
        "identity",
        "reset",
        "1e400",
        "99",
    ]
    for trial in range(1500):
        pieces = re.split(r"(\s+|:)", TIGER if trial % 2 else random_file(rng)[0])
        for _ in range(rng.integers(1, 4)):
            i = rng.integers(len(pieces))
            edits = [], [rng.choice(junk)], [rng.choice(pieces), pieces[i]], [pieces[i][:-1]]
            pieces[i : i + 1 if rng.random() < 0.95 else None] = edits[rng.integers(4)] or [""]
        try:
            pomdp = read(text := "".join(pieces))
        except QpwmError as error:
            assert 1 <= int(re.search(r", line (\d+): ", str(error))[1]) <= text.count("\n") + 1
        else:
            rows = [m.sum(axis=1) for m in (pomdp.start, *pomdp.transitions, *pomdp.emissions)]
            assert np.allclose(np.concatenate(rows), 1) and np.isfinite(pomdp.rewards).all()
            outcomes.append(pomdp)
    assert 100 < len(outcomes) < 1400
