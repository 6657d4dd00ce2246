"""The terms of L_WM that numpy would be slow at."""

from qpwm.kernels.compiling import Indices, Matrix, Real, Vector, kernel
from qpwm.study.fast.kernels.simd import WIDTH, load, log, sigmoid, softplus, store


@kernel
def kl(
    posterior: Matrix, prior: Matrix, min_std: Real, weight: Real, nats: Matrix, d_posterior: Matrix
) -> None:
    """Compute KL(posterior || prior) of diagonal Gaussians, and the gradients of `weight` times it.

    Each row of both is (mean, raw_std). It fills `nats` with each coordinate's divergence, and
    `d_posterior`. It overwrites `prior` with its gradient.
    """
    n_z = nats.shape[1]
    d_mean, prior_mean = d_posterior[:, :n_z], prior[:, :n_z]
    for i in range(len(nats)):
        for j in range(0, n_z, WIDTH):
            raw, prior_raw = load(posterior, i, n_z + j), load(prior, i, n_z + j)
            std, precision = softplus(raw) + min_std, 1 / (softplus(prior_raw) + min_std)
            ratio, gap = std * precision, (load(posterior, i, j) - load(prior, i, j)) * precision
            excess, scaled = ratio * ratio + gap * gap - 1, weight * precision
            store(nats, i, j, 0.5 * excess - log(ratio))
            store(d_mean, i, j, scaled * gap)
            store(prior_mean, i, j, 0 - scaled * gap)
            store(d_posterior, i, n_z + j, scaled * (ratio - 1 / ratio) * sigmoid(raw))
            store(prior, i, n_z + j, 0 - scaled * excess * sigmoid(prior_raw))


@kernel
def advantages(
    widths: Indices, values: Vector, on_arrival: Vector, decay: Real, out: Vector
) -> None:
    """Compute each packed step's lambda-return less its value, into `out`, which starts as zeros.

    `on_arrival` is each step's reward plus its discounted value, and `decay` is discount * lambda.
    """
    first = len(values)
    for t in range(len(widths) - 1, 0, -1):
        first -= widths[t]
        for row in range(first, first + widths[t]):
            before = row - widths[t - 1]
            out[before] = on_arrival[row] - values[before] + decay * out[row]
