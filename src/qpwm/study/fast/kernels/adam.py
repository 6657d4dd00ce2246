"""Adam, as PyTorch defines it."""

from qpwm.kernels.compiling import Matrix, Real, kernel
from qpwm.study.fast.kernels.simd import WIDTH, fma, load, sqrt, store


@kernel
def adam(
    weight: Matrix,
    mean: Matrix,
    square: Matrix,
    gradient: Matrix,
    new_mean: Real,
    new_square: Real,
    step: Real,
    correction: Real,
    epsilon: Real,
) -> None:
    """`new_*` are 1 - beta. The bias corrections are in `step` and `correction`."""
    for i in range(len(weight)):
        for j in range(0, weight.shape[1], WIDTH):
            g, m, v = load(gradient, i, j), load(mean, i, j), load(square, i, j)
            m, v = fma(new_mean, g - m, m), fma(new_square, g * g - v, v)
            store(mean, i, j, m)
            store(square, i, j, v)
            store(weight, i, j, load(weight, i, j) - step * m / fma(sqrt(v), correction, epsilon))
