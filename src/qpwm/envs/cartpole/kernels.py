"""CartPole's rollouts in single precision, with rollouts or masses innermost, to vectorise."""

import numba
import numpy as np
from numpy import float32 as f32

from qpwm.envs.cartpole.physics import (
    CART_MASS,
    FORCE,
    MAX_ANGLE,
    MAX_POSITION,
    TICK,
    VELOCITY_NOISE,
    equations,
)
from qpwm.tasks.task import REACTIVE

_CART, _FORCE, _TICK = f32(CART_MASS), f32(FORCE), f32(TICK)
_MAX_POSITION, _MAX_ANGLE = f32(MAX_POSITION), f32(MAX_ANGLE)
_ZERO, _ONE = f32(0), f32(1)
_accelerations = numba.njit(inline="always")(equations(f32))


@numba.njit(nogil=True, error_model="numpy", fastmath={"arcp", "contract"})
def roll_out(
    start: np.ndarray,
    masses: np.ndarray,
    actions: np.ndarray,
    gains: np.ndarray,
    lengths: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Play every test from one state, and give the mean rewards [T, R] and the steps taken.

    Each rollout has its entry of `masses` [T, R], and of `noise` [T, L, X, R]. The tests are given
    by the `actions`, `gains` and `lengths` of `ReturnTests`.
    """
    n_tests, n = masses.shape
    returns, steps = np.zeros((n_tests, n), f32), 0
    x, v, angle, spin = np.empty(n, f32), np.empty(n, f32), np.empty(n, f32), np.empty(n, f32)
    alive, total = np.empty(n, f32), np.empty(n, f32)
    for t in range(n_tests):
        mass, (on_x, on_v, on_angle, on_spin) = masses[t], gains[t]
        for r in range(n):
            x[r], v[r], angle[r], spin[r] = start[0], start[1], start[2], start[3]
            alive[r], total[r] = _ONE, _ZERO
        running = n
        for step in range(lengths[t]):
            steps += running
            running = 0
            reactive, fixed = actions[t, step] == REACTIVE, f32(2 * actions[t, step] - 1)
            v_noise, spin_noise = noise[t, step, 1], noise[t, step, 3]
            for r in range(n):
                a, w = angle[r], spin[r]
                lean = on_x * x[r] + on_v * v[r] + on_angle * a + on_spin * w
                sign = (_ONE if lean > 0 else -_ONE) if reactive else fixed
                # Within the 12 degrees of a running episode these are exact to single precision.
                a2 = a * a
                sin = a * (_ONE - a2 * (f32(1 / 6) - a2 * f32(1 / 120)))
                cos = _ONE - a2 * (f32(1 / 2) - a2 * (f32(1 / 24) - a2 * f32(1 / 720)))
                per_mass = _ONE / (_CART + mass[r])
                thrust, share = sign * _FORCE * per_mass, mass[r] * per_mass
                of_cart, of_pole = _accelerations(
                    thrust, share, share * w * w, share * cos * cos, sin, cos
                )
                tick = _TICK * alive[r]  # a failed rollout stands still
                x[r] += tick * v[r]
                v[r] += tick * of_cart + v_noise[r]
                angle[r] = a + tick * w
                spin[r] = w + tick * of_pole + spin_noise[r]
                goes_on = (abs(x[r]) <= _MAX_POSITION) & (abs(angle[r]) <= _MAX_ANGLE)
                alive[r] = _ONE if goes_on else _ZERO
                total[r] += alive[r] * (_ONE - abs(angle[r]) / _MAX_ANGLE)
                running += goes_on
            if running == 0:
                break
        for r in range(n):
            returns[t, r] = total[r] / f32(lengths[t])
    return returns, steps


@numba.njit(nogil=True, error_model="numpy", fastmath={"arcp", "contract", "reassoc"})
def greedy_returns(
    starts: np.ndarray,
    beliefs: np.ndarray,
    true: np.ndarray,
    first_actions: np.ndarray,
    masses: np.ndarray,
    advantage: np.ndarray,
    epsilon: float,
    discount: float,
    horizon: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Play one episode from each start and first action, and give its discounted return.

    The pole's mass is `masses[true]`. The policy updates its belief over `masses` at each step, and
    is epsilon-greedy in the belief's mean of `advantage` [15, masses]. That weighs the quadratic
    features, for action 1 over action 0.
    """
    returns, n = np.zeros(len(starts)), len(masses)
    per_mass = _ONE / (_CART + masses)
    shares, noise = masses * per_mass, f32(VELOCITY_NOISE)
    of_cart, of_pole = np.empty(n, f32), np.empty(n, f32)  # accelerations, under each mass
    belief = np.empty(n, f32)
    padded = np.ones(5, f32)  # a constant 1, then the state
    for i in range(len(starts)):
        x, v, angle, spin = starts[i]
        log_belief, action = np.log(beliefs[i]), first_actions[i]
        for step in range(horizon):
            sin, cos, sign = np.sin(angle), np.cos(angle), f32(2 * action - 1)
            for r in range(n):
                thrust, share = sign * _FORCE * per_mass[r], shares[r]
                of_cart[r], of_pole[r] = _accelerations(
                    thrust, share, share * spin * spin, share * cos * cos, sin, cos
                )
            d_v = _TICK * of_cart[true[i]] + noise * f32(rng.standard_normal())
            d_spin = _TICK * of_pole[true[i]] + noise * f32(rng.standard_normal())
            x, v, angle, spin = x + _TICK * v, v + d_v, angle + _TICK * spin, spin + d_spin
            explore, coin = rng.random(), rng.random()
            if abs(x) > _MAX_POSITION or abs(angle) > _MAX_ANGLE:
                break
            returns[i] += discount**step * (1 - abs(angle) / _MAX_ANGLE)

            for r in range(n):
                misfit = (d_v - _TICK * of_cart[r]) ** 2 + (d_spin - _TICK * of_pole[r]) ** 2
                log_belief[r] -= misfit / (f32(2) * noise * noise)
            best = log_belief.max()
            for r in range(n):  # not normalised, since only the score's sign counts
                belief[r] = np.exp(log_belief[r] - best) if log_belief[r] > best - 20 else _ZERO
            padded[1], padded[2], padded[3], padded[4] = x, v, angle, spin
            score, feature = _ZERO, 0
            for j in range(5):
                for k in range(j, 5):
                    mean = _ZERO
                    for r in range(n):
                        mean += belief[r] * advantage[feature, r]
                    score, feature = score + mean * padded[j] * padded[k], feature + 1
            action = int(coin < 0.5) if explore < epsilon or score == 0 else int(score > 0)
    return returns
