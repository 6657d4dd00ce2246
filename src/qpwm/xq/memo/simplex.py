"""Measure how much of the probability simplex a memo's bands leave open (Definition 11)."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import comb, expm1, lcm, log
from numbers import Real

from qpwm.errors import QpwmError

Bands = Sequence[Sequence[float]]  # [K, 2]: the lowest and highest probability of each scenario

MAX_SUMS = 2**16


def simplex_fraction(bands: Bands) -> float:
    """Return the share f of all distributions on K scenarios that keep within the bands.

    `bands` holds the lowest and highest probability of each scenario.
    """
    return float(_exact_fraction(bands))


def residual_noise_control(bands: Bands) -> float | None:
    """Compute R = 1 - f^(1/(K-1)), where f is the share of distributions within the K bands.

    It is None if f is 0, or bands that contradict each other would earn a 1.
    """
    if not (f := _exact_fraction(bands)):
        return None
    log_f = log(f.numerator) - log(f.denominator)  # as a float, f itself can underflow
    return abs(expm1(log_f / (len(bands) - 1)))


def _exact_fraction(bands: Bands) -> Fraction:
    """Compute exactly the share f of distributions that keep within the bands.

    It is an inclusion and exclusion over the sets J of scenarios that exceed their bands:

        f = sum_J (-1)^|J| max(0, 1 - sum of all lows - sum of the widths in J)^(K-1)

    The terms cancel almost entirely when bands are narrow, so they are summed as integers.
    """
    exact = _exact_bands(bands)
    unit = lcm(*(end.denominator for band in exact for end in band))
    room = int(unit * (1 - sum(low for low, _ in exact)))
    widths = sorted(int(unit * (high - low)) for low, high in exact)
    half, power = len(widths) // 2, len(widths) - 1
    first, second = _signed_sums(widths[:half], room), _signed_sums(widths[half:], room)
    return Fraction(_sum_over_pairs(first, second, room, power), unit**power)


def _signed_sums(widths: list[int], room: int) -> list[tuple[int, int]]:
    """List in order each sum below `room` that a subset of the widths has, with its sign.

    The sign is the total of (-1)^size over the subsets with that sum.
    """
    signs = Counter({0: 1})
    for width in widths:
        signs.subtract({total + width: n for total, n in signs.items() if total + width < room})
        if len(signs) > MAX_SUMS:
            raise QpwmError("These bands are too many for so many digits. Round them to 4 places.")
    return sorted(signs.items())


def _sum_over_pairs(
    first: list[tuple[int, int]], second: list[tuple[int, int]], room: int, power: int
) -> int:
    """Sum sign_a sign_b max(0, room - a - b)^power over pairs, without visiting each pair.

    By the binomial theorem it needs only the moments of the b below room - a, and those grow as a
    falls. That takes 2^(K/2) steps where the plain sum takes 2^K.
    """
    binomials = [comb(power, j) for j in range(power + 1)]
    moments = [0] * (power + 1)
    waiting = second[::-1]
    total = 0
    for a, sign in reversed(first):
        while waiting and waiting[-1][0] < room - a:
            b, term = waiting.pop()
            for j in range(power + 1):
                moments[j] += term
                term *= -b
        polynomial = 0
        for binomial, moment in zip(binomials, moments, strict=True):
            polynomial = polynomial * (room - a) + binomial * moment
        total += sign * polynomial
    return total


def _exact_bands(bands: Bands) -> list[tuple[Fraction, Fraction]]:
    """Check the bands, and return their ends as exact fractions."""
    try:
        pairs = [(low, high) for low, high in bands]
    except (TypeError, ValueError):
        raise QpwmError("Give the bands as one (low, high) pair for each scenario.") from None
    if len(pairs) < 2:
        raise QpwmError(f"Give a band for each of at least 2 scenarios, not {len(pairs)}.")
    for k, (low, high) in enumerate(pairs, 1):
        if not all(isinstance(end, Real) for end in (low, high)) or not 0 <= low <= high <= 1:
            raise QpwmError(f"Band {k} must have 0 <= low <= high <= 1, not [{low!r}, {high!r}].")
    # Through text, so that 0.1 is a tenth and bands that only touch the simplex give exactly 0.
    return [(Fraction(str(float(low))), Fraction(str(float(high)))) for low, high in pairs]
