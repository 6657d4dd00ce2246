"""Arrays as users hold them: each gives the clean result, or is refused by name."""

from contextlib import nullcontext, suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.testing import assert_close

import qpwm
from qpwm import QpwmError, QuotientLoss, StressLoss, iqd, paired_bootstrap, select_tests, xq
from qpwm.metrics.labels import labels
from tests.running import in_full

Z = torch.tensor([[0.0], [1], [3]])
D = np.array([[0.0, 1, 3], [1, 0, 2], [3, 2, 0]])
A = pd.DataFrame([[0, 0], [0, 1], [1, 1]], index=[10, 11, 12])
TESTS, GAPS = [[0, 1, 0, 0], [1, 1, 1, 1], [0, 0, 1, 0]], [0, 1, 0.1, 0]
LOSSES = pytest.mark.parametrize("make", [StressLoss, QuotientLoss])
MALFORMED = {
    "not symmetric": np.tril(D),
    "negative": -D,
    "diagonal": D.max() - D,
    "same order": D[::-1].copy(),
    "NaN": np.where(D == 2, np.nan, D),
    "infinite": np.where(D == 2, np.inf, D),
}

_RNG = np.random.default_rng(0)
POINTS, OTHERS = _RNG.normal(size=(2, 6, 3))
MATRIX = cdist(OTHERS, OTHERS)
# Each function, its two arguments, and the axes of each that must line up.
CALLS = {
    "iqd of pairs": (iqd, _RNG.random((2, 6)), [0], [0]),
    "iqd of matrices": (iqd, (cdist(POINTS, POINTS), MATRIX), [0, 1], [0, 1]),
    "bootstrap": (
        lambda a, b: paired_bootstrap([a], [b], 50),
        _RNG.random((2, 6, 6)),
        [0, 1],
        [0, 1],
    ),
    "select_tests": (
        lambda distances, gaps: select_tests(distances, gaps, 2),
        (np.eye(6), np.eye(6)[2]),
        [1],
        [0],
    ),
    "StressLoss": (lambda z, t: StressLoss()(z, t).item(), (POINTS, MATRIX), [0], [0, 1]),
    "QuotientLoss": (lambda z, t: QuotientLoss()(z, t).item(), (POINTS, MATRIX), [0], [0, 1]),
}


def labelled(array, axes, names):
    table = pd.Series(array) if array.ndim == 1 else pd.DataFrame(array)
    for axis in axes:
        table = table.set_axis(names, axis=axis)
    return table


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("names", [range(6), range(10, 70, 10), list("fedcba")], ids=str)
def test_a_reordering_or_relabelling_gives_the_clean_result_or_is_refused(call, names):
    function, arrays, *axes = CALLS[call]
    clean, rng = function(*arrays), np.random.default_rng(0)
    tables = [labelled(*own, names) for own in zip(arrays, axes, strict=True)]
    assert function(*tables) == pytest.approx(clean)
    assert function(tables[0], arrays[1]) == function(arrays[0], tables[1]) == pytest.approx(clean)
    for _ in range(30):
        side, order = rng.integers(2), rng.permutation(6)
        # Text beside a plain array has no order to be held to.
        plain = rng.integers(2) and not isinstance(names[0], str)
        given, shuffled = list(arrays if plain else tables), tables[side]
        for axis in rng.permutation(axes[side])[: rng.integers(1, 3)]:
            shuffled = shuffled.take(order, axis=axis)
        given[side] = shuffled
        with suppress(QpwmError):
            assert function(*given) == pytest.approx(clean)
        given, axis = list(tables), rng.choice(axes[side])
        given[side] = tables[side].rename({names[order[0]]: 99}, axis=axis)
        with pytest.raises(QpwmError, match="is in only one"):
            function(*given)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([A], [A.iloc[::-1]], r"a\[0\] and b\[0\] differ: they come in another order"),
        ([A, A], [A, A.iloc[:, ::-1]], r"a\[1\] and b\[1\] differ"),
        ([A], [A.set_axis([20, 21, 22])], "10 is in only one"),
        ([A], [[row[::-1] for _, row in A.iterrows()]], r"a\[0\]\[0\] and b\[0\]\[0\] differ"),
        (np.array([A]), [A.iloc[::-1]], r"b\[0\] are not in ascending order"),
    ],
)
def test_seeds_and_episodes_pair_only_with_their_own(a, b, message):
    with pytest.raises(QpwmError, match=message):
        paired_bootstrap(a, b)


def test_the_fixes_that_the_errors_offer_give_the_right_value():
    other, d = A.set_axis([20, 21, 22]), pd.DataFrame(D)
    assert paired_bootstrap([A], [A.iloc[::-1].reindex_like(A)]) == (0, 0, 0)
    assert paired_bootstrap([A], [other.to_numpy()]) == (0, 0, 0)
    assert iqd(d.iloc[::-1, ::-1].reindex_like(d), d) == (0, 1)
    assert select_tests(TESTS, pd.Series(GAPS)[::-1].sort_index(), 2) == [0]


def test_labels_that_agree_may_be_in_any_order_and_differ_between_tasks():
    tasks = [A.iloc[::-1], A.set_axis([7, 7, 5])]
    assert paired_bootstrap(tasks, tasks) == (0, 0, 0)
    assert paired_bootstrap([A], [A.set_axis(A.index.astype("Int64")).astype("Int64")]) == (0, 0, 0)


def test_each_series_of_a_list_of_tests_is_held_to_the_gaps():
    rows = [pd.Series(row) for row in TESTS]
    assert select_tests(rows, pd.Series(GAPS), 2) == [0]
    with pytest.raises(QpwmError, match="distances and gaps differ"):
        select_tests([*rows[:2], rows[2][::-1]], pd.Series(GAPS), 2)


def test_labels_are_read_as_xarray_gives_them():
    array = SimpleNamespace(dims=("seed", "episode"), get_index={"seed": A.index}.get)
    assert labels(array, 0) is A.index


def test_only_a_latents_own_columns_are_scored(export):
    histories = qpwm.load_histories(export)
    latents = np.random.default_rng(0).normal(size=(len(histories), 12))
    table = pd.DataFrame(latents).add_prefix("z")
    assert qpwm.score(table, histories).iqd == pytest.approx(qpwm.score(latents, histories).iqd)
    for name in ("length", "history", "Unnamed: 0"):
        with pytest.raises(QpwmError, match=rf"unlike columns, such as \['z0', '{name}'\]"):
            qpwm.score(table.assign(**{name: 1}), histories)
    with pytest.raises(QpwmError, match="masked"):
        qpwm.score(np.ma.masked_greater(latents, 2), histories)
    with pytest.raises(QpwmError, match="unlike columns"):
        StressLoss()(table[:3].assign(length=1), D)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("side", [0, 1])
def test_a_mask_is_never_dropped_nor_an_imaginary_part(call, side):
    function, arrays, *_ = CALLS[call]
    given, own = list(arrays), arrays[side]
    given[side] = np.ma.array(own, mask=False)
    assert function(*given) == function(*arrays)
    masked = np.ma.masked_equal(own, own.max())
    for bad, message in [(masked, "masked"), (list(masked), "masked"), (own + 1j, "complex")]:
        given[side] = bad
        with pytest.raises(QpwmError, match=message):
            function(*given)


def test_complex_tensors_are_refused():
    with pytest.raises(QpwmError, match="complex"):
        iqd(torch.tensor(D + 1j), D)
    with pytest.raises(QpwmError, match="view_as_real"):
        StressLoss()(Z + 1j, D)


@pytest.mark.parametrize(
    ("z", "t", "message"),
    [
        (np.triu(D), D, "an upper triangle, but test_distances is a whole"),
        (D, np.tril(D), "test_distances is a lower triangle"),
        (np.triu(D), np.tril(D), "upper triangle, but .* lower triangle"),
        (np.ones((3, 3)), D, "not 0 on its diagonal"),
        (D + np.triu(D), D, "not symmetric"),
        (np.triu([D, D]), [D, D], "upper triangle"),
    ],
)
def test_iqd_refuses_matrices_that_are_laid_out_differently(z, t, message):
    with pytest.raises(QpwmError, match=message):
        iqd(z, t)


def test_iqd_takes_any_layout_that_both_share():
    whole = iqd(cdist(POINTS, POINTS), MATRIX)
    for half in (np.triu, np.tril):
        assert iqd(half(cdist(POINTS, POINTS)), half(MATRIX)) == pytest.approx(whole)
    block = cdist(POINTS, OTHERS)
    assert iqd(2 * block, block) == pytest.approx((0, 0.5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_rounding_is_no_fault(dtype):
    points = 30 + torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
    rounded = torch.cdist(points, points).to(dtype)
    rounded += torch.finfo(dtype).eps * rounded.triu() / 2
    assert rounded.diagonal().any() and not torch.equal(rounded, rounded.T)
    assert iqd(rounded, cdist(points, points)).value < 0.01
    assert StressLoss()(points, rounded) < 1e-4 and QuotientLoss()(points, rounded) < 1e-2
    assert StressLoss()(Z, D - 1e-7) < 1e-9


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"gaps": [0, -1, 0.1, 0]}, "gaps cannot be negative"),
        ({"distances": -np.array(TESTS)}, "distances cannot be negative"),
        *(({"delta_t": bad}, "delta_t must be") for bad in (np.nan, np.inf, 0, -1, None, "0.1")),
        *(({"delta_q": bad}, "delta_q must be") for bad in (np.nan, np.inf, -1, None, [0.2])),
    ],
)
def test_select_tests_refuses_signs_and_thresholds_that_mean_nothing(changed, message):
    with pytest.raises(QpwmError, match=message):
        select_tests(**{"distances": TESTS, "gaps": GAPS, "count": 2} | changed)


@LOSSES
def test_a_loss_takes_tables_reversed_views_and_an_upper_triangle(make):
    for latents, targets in [
        (Z, pd.DataFrame(D)),
        (Z, np.triu(D)),
        (Z.flip(0), D[::-1, ::-1]),
        (Z.numpy()[::-1], D[::-1, ::-1]),
        (pd.DataFrame(Z.numpy()).iloc[::-1], pd.DataFrame(D).iloc[::-1, ::-1]),
    ]:
        assert make()(latents, targets).item() == pytest.approx(0, abs=1e-10)


@LOSSES
@pytest.mark.parametrize("fault", MALFORMED)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_loss_names_malformed_distances_that_are_on_the_host(make, fault, device):
    for targets in (MALFORMED[fault], torch.tensor(MALFORMED[fault])):
        with pytest.raises(QpwmError, match=fault):
            make()(Z.to(device), targets)


@LOSSES
def test_a_loss_reads_no_value_from_a_device(make, monkeypatch):
    """A meta tensor has none to read, and its device has no autocast."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    assert make()(Z.to("meta"), torch.tensor(D, device="meta")).is_meta


@LOSSES
@pytest.mark.parametrize("backend", ["aot_eager", *in_full("inductor")])
def test_compiled_malformed_distances_give_nan_and_spoil_nothing(make, backend):
    torch.compiler.reset()
    loss, latents = torch.compile(make(), fullgraph=True, backend=backend), Z.clone()
    for targets in MALFORMED.values():
        value = loss(latents.requires_grad_(), torch.tensor(targets))
        assert value.isnan() and torch.autograd.grad(value, latents)[0].isnan().any()
    for targets in (torch.tensor(D), torch.tensor(np.triu(D)), D, D.tolist()):
        assert loss(latents, targets).item() == pytest.approx(0, abs=1e-10)
    assert loss(latents, torch.zeros(3, 3).double()).isfinite()


def test_a_mapped_loss_is_nan_for_the_malformed_batch_alone():
    targets = torch.tensor(np.array([D, np.tril(D)]))
    found = torch.vmap(StressLoss())(Z.expand(2, 3, 1), targets)
    assert_close(found, torch.tensor([0, torch.nan]), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize(("training", "compiled"), [(False, False), (True, False), (False, True)])
def test_validating_first_leaves_the_loss_trainable(dtype, training, compiled):
    torch.compiler.reset()
    inner = QuotientLoss().to(dtype) if dtype == torch.bfloat16 else QuotientLoss()
    loss = torch.compile(inner, fullgraph=True, backend="aot_eager") if compiled else inner
    with torch.inference_mode():
        assert loss.train(training)(Z.to(dtype), torch.tensor(D)) < 1e-10
    loss.train()(latents := Z.to(dtype).requires_grad_(), torch.tensor(2 * D)).backward()
    assert latents.grad.any() and inner.scale.item() == pytest.approx(1.01)
    inner.load_state_dict(QuotientLoss().state_dict())
    assert inner.scale == 1


def test_seeds_and_counts_out_of_range_are_named(export):
    histories = qpwm.load_histories(export)
    for seed in (-1, 0.5, "0"):
        with pytest.raises(QpwmError, match="seed must be a whole number"):
            qpwm.PairSampler(histories, seed)
    with pytest.raises(QpwmError, match="Ask for at most 50,000 at a time"):
        qpwm.PairSampler(histories).sample(10**6)
    with pytest.raises(QpwmError, match="replicates can be at most 10,000,000"):
        paired_bootstrap([A], [A], replicates=10**12)


def xq_model(wrap=np.asarray, band=(0.9, 1.1)):
    return xq.Model(
        sampler=lambda inputs, do, n, rng: {"y": wrap(inputs["a"] * rng.random(n))},
        inputs={"a": 2},
        summary=lambda samples: samples["y"].mean(),
        tolerance=0.1,
        bands={"a": band},
    )


def test_xq_refuses_masked_draws_and_reads_a_labelled_band():
    with pytest.raises(QpwmError, match="masks some draws of 'y'"):
        xq.score_model(xq_model(lambda draws: np.ma.masked_greater(draws, 1)), 100)
    assert xq.score_model(xq_model(band=pd.Series({"low": 0.9, "high": 1.1})), 100).S == 1
    with pytest.raises(QpwmError, match=r"\(low, high\)"):
        xq_model(band=pd.Series({"high": 1.1, "low": 0.9}))


@pytest.mark.parametrize("name", ["particles", "rollouts"])
def test_a_huge_size_is_refused_before_any_work(name):
    with pytest.raises(QpwmError, match=f"{name} can be at most"):
        qpwm.collect("gridworld", **{name: 10**12})


def test_profiles_refuse_too_many_rows_and_masked_ones(data):
    with pytest.raises(QpwmError, match="at most 50,000"):
        data.supervision.profiles.distances([0] * 10**5)
    with pytest.raises(QpwmError, match="masked"):
        data.supervision.profiles.distances(np.ma.masked_equal([0, 1, 2], 1))
