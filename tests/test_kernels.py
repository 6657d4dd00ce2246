"""The compiled building blocks against numpy. Nothing here needs torch."""

import os
import platform
import subprocess
import sys
from itertools import product
from pathlib import Path

import numba
import numpy as np
import pytest

from qpwm.kernels.compiling import FEATURES
from qpwm.study.fast.kernels import simd
from qpwm.study.fast.kernels.products import ZERO, multiply, multiply_padded, padded
from qpwm.study.fast.kernels.rows import dots
from qpwm.study.fast.kernels.simd import WIDTH, load, store

RNG = np.random.default_rng(0)


def fenced(n_rows, n_columns, transposed=False):
    """Random numbers amid NaNs, which would show a read past the edge; and the whole."""
    whole = np.full((n_rows + 2, n_columns + 20), np.nan, np.float32, order="CF"[transposed])
    inner = whole[1:-1, 1 : 1 + n_columns]
    inner[:] = RNG.standard_normal(inner.shape)
    return inner, whole


@pytest.mark.parametrize(("left", "right"), list(product([False, True], repeat=2)))
def test_products_of_any_shape_equal_numpy_and_stay_within_their_matrices(left, right):
    for m, k, n in product(
        [1, 2, 3, 5, 6, 13], [0, 1, 7, 600], [1, 4, 9, 16, 17, 40, 64, 65, 150, 330, 600]
    ):
        (a, _), (b, _), (bias, _) = fenced(m, k, left), fenced(k, n, right), fenced(1, n)
        exact, (out, around) = a.astype(float) @ b, fenced(m, n)
        multiply_padded(a, padded(b), ZERO, out, False)
        np.testing.assert_allclose(out, exact, atol=2e-4)
        multiply(a, b, out, out, False)
        np.testing.assert_allclose(out, 2 * exact, atol=4e-4)
        multiply(a, b, bias, out, True)
        np.testing.assert_allclose(out, np.maximum(exact + bias, 0), atol=2e-4)
        assert np.isfinite(around).sum() == m * n


@pytest.mark.parametrize("n", [1, 15, 16, 70])
def test_a_layer_with_one_output_equals_numpy(n):
    (rows, _), (weight, _), out = fenced(5, n), fenced(1, n), np.empty(5, np.float32)
    dots(rows, weight, 3, out)
    np.testing.assert_allclose(out, rows @ weight[0] + 3, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "exact", "points", "floor"),
    [
        ("exp", np.exp, np.linspace(-20, 20, 4001), 0),
        ("log", np.log, np.geomspace(1e-20, 1e20, 4001), 1e-7),
        (
            "sigmoid",
            lambda x: np.exp(-np.logaddexp(0, -x)),
            np.sinh(np.linspace(-9, 9, 4001)),
            1e-8,
        ),
        ("softplus", lambda x: np.logaddexp(0, x), np.sinh(np.linspace(-9, 9, 4001)), 2e-7),
    ],
)
def test_functions_are_right_to_single_precision_and_keep_a_nan(name, exact, points, floor):
    function, x = getattr(simd, name), np.float32([[*points, np.nan]])
    expected = exact(x[0, :-1].astype(float))

    @numba.njit
    def apply(x):
        for j in range(0, x.shape[1], WIDTH):
            store(x, 0, j, function(load(x, 0, j)))

    apply(x)
    rounds_twice = platform.machine() == "x86_64" and "+fma" not in FEATURES
    tolerance = 1.5e-6 if rounds_twice else 5e-7  # a float32 near 20 is itself only good to 1e-6
    np.testing.assert_allclose(x[0], [*expected, np.nan], rtol=tolerance, atol=floor)


def test_a_relu_keeps_a_nan():
    out = np.full((1, 1), np.nan, np.float32)
    multiply(out, out, ZERO, out, True)
    assert np.isnan(out)


@pytest.mark.parametrize("fault", ["damaged", "unwritable"])
def test_a_faulty_cache_only_costs_the_compiling(tmp_path, fault):
    code = "from qpwm.study.fast.kernels.packing import pack; print(len(pack.stats.cache_hits))"

    def hits(folder):
        variables = os.environ | {"QPWM_CACHE": str(folder)}
        return int(subprocess.check_output([sys.executable, "-c", code], env=variables))

    if fault == "unwritable":
        (tmp_path / "file").touch()
        assert hits(tmp_path / "file") == 0
    else:
        assert hits(tmp_path) == 0
        for index in tmp_path.rglob("*.nbi"):
            index.write_bytes(b"")
        assert [hits(tmp_path), hits(tmp_path)] == [0, 1]


@pytest.mark.full
@pytest.mark.skipif(platform.machine() != "x86_64" or "+avx2" not in FEATURES, reason="needs AVX2")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma"), ("x86-64", "+sse2")])
def test_narrower_processors_give_the_same_results(cpu, features):
    """The second has registers as wide as ARM's."""
    tests = "test_kernels.py", "test_training.py", "test_planning.py"
    chosen = (
        "numpy or nan or odd_sizes or (compiled_update_gives and (gridworld-md or minigrid-qp))"
    )
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *tests, "-k", chosen],
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
        check=True,
    )
