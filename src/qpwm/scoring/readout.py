"""Read a choice from features of a history, on episodes that the read-out was not fitted on.

It is kernel ridge regression of each action's return. Its kernels see only distances and inner
products, so turning, shifting or scaling the features changes nothing.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn import config_context
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from threadpoolctl import ThreadpoolController

_FOLDS = 4
_FIRST = slice(500)  # the decisions on which a kernel is chosen; they come in a random order
_PRESENT_AXES = 64
_WIDEST = 3  # axes
_FEW_ACTIONS = 4
_PENALTIES = 0.1, 1.0, 10.0, 100.0
_WIDTHS = 1.0, 0.1, 0.01  # of a Gaussian kernel, as shares of the mean squared distance
_CLIP = 5  # times a usual loss; a greater one is fitted as if it were this


class Decisions(NamedTuple):
    """The histories at which the choice matters."""

    returns: np.ndarray  # [D, A] less the row's best; NaN for an action that was not tried
    episodes: np.ndarray  # [D]
    last: np.ndarray  # [D, F] the last observation
    clock: np.ndarray  # [D]


class Reader:
    """Reads choices at a set of decisions. The last observation and the clock are always seen."""

    def __init__(self, decisions: Decisions) -> None:
        self._returns = decisions.returns
        self._folds = np.unique(decisions.episodes, return_inverse=True)[1] % _FOLDS
        self._contexts = context_kernels(decisions.last, decisions.clock)
        self._last = decisions.last

    @cached_property
    def floor(self) -> np.ndarray:
        """What is earned at each decision [D] from the last observation and the clock alone."""
        return self._earned(self._predicted(self._floor_kernel, self._targets))

    def earned(self, features: np.ndarray) -> np.ndarray:
        """Give what is earned at each decision [D] by a read-out that also sees features [D, Z]."""
        if not features.size:
            return self.floor
        kernels = _feature_kernels(features)
        gram = self._with_features(self._floor_kernel, kernels)
        earned = self._earned(self._predicted(gram, self._targets))
        if self._returns.shape[1] <= _FEW_ACTIONS:
            return earned
        by_number = self._earned(self._by_number(kernels[0]))
        lead = by_number - earned
        return by_number if lead.sum() > 2 * np.linalg.norm(lead) else earned

    def quickly_earned(self, features: np.ndarray) -> np.ndarray:
        """Give the same as `earned` in a tenth of the time, with one kernel that is not tuned."""
        if not features.size:
            return self.floor
        gram = self._untuned_kernel(_feature_kernels(features))
        return self._earned(self._predicted(gram, self._targets))

    def shortlist(self, features: dict[str, np.ndarray]) -> set[str]:
        """Name the features [D, Z] that do best in quick trials on the first decisions."""
        errors, earned = {}, {}
        for name, values in features.items():
            kernels = _feature_kernels(values, _FIRST)
            errors[name] = self._error(self._untuned_kernel(kernels), self._targets)
            if self._returns.shape[1] > _FEW_ACTIONS:
                earned[name] = -self._earned(self._by_number(kernels[0])).mean()
        return {min(trial, key=trial.__getitem__) for trial in (errors, earned) if trial}

    def foreseen(self, known: np.ndarray, paid: np.ndarray) -> np.ndarray:
        """Give what is earned on one tail [D, A] by a read-out that sees another tail's returns.

        It learns how far to trust them, and so comes near the best choice in the true state.
        """
        known, targets = (self._fitted(tail) for tail in (known, paid))
        linear = (known @ known.T / (known.var(0).sum() or 1)).astype(np.float32)
        gram = self._best_kernel([linear * self._situation], self._floor_kernel, targets)
        return _chosen(paid, self._predicted(gram, targets))

    @cached_property
    def _situation(self) -> np.ndarray:
        """The kernel by which a read-out may use a latent differently in each situation."""
        return 0.9 * self._contexts["observation"] + 0.1 * self._contexts["clock"]

    @cached_property
    def _targets(self) -> np.ndarray:
        return self._fitted(self._returns)

    def _fitted(self, returns: np.ndarray) -> np.ndarray:
        """Give returns [D, A] as they are fitted: centred, and with ruinous losses cut short.

        One action that costs 1,000 would otherwise drown the choice between the others.
        """
        losses = np.fmax.reduce(returns, 1, keepdims=True) - returns
        return _centred(-(losses / self._usual_loss).clip(max=_CLIP))

    @cached_property
    def _usual_loss(self) -> float:
        """A fairly large loss of a sane choice, which is one that knows only which actions lose."""
        signs = _centred(np.sign(self._returns[_FIRST]))
        sane = self._earned(self._predicted(self._contexts["both"][_FIRST, _FIRST], signs))
        losses = sane[sane < 0] if (sane < 0).any() else np.fmin.reduce(self._returns, axis=1)
        return -float(np.quantile(losses, 0.25))

    @cached_property
    def _floor_kernel(self) -> np.ndarray:
        """The floor's kernel. It reads the last observation a second time, as it would a latent.

        Otherwise a mere copy of that observation would be read better than the original.
        """
        kernels = list(self._contexts.values())
        gram = self._best_kernel(kernels, np.zeros_like(kernels[0]), self._targets)
        last = self._last.astype(np.float32)
        axes = principal_axes(last - last.mean(0), _PRESENT_AXES)
        axes = axes[:, axes.std(0) > 1e-3 * axes.std(0).max(initial=0)]
        return self._with_features(gram, _feature_kernels(axes)) if axes.size else gram

    def _untuned_kernel(self, kernels: list[np.ndarray]) -> np.ndarray:
        """Add to the floor's kernel a blend of the features' three smoothest, by situation too."""
        rows = slice(len(kernels[0]))
        blend = sum(kernels[:3]) / 3 * (1 + self._situation[rows, rows])
        return blend + self._floor_kernel[rows, rows]

    def _with_features(self, base: np.ndarray, kernels: list[np.ndarray]) -> np.ndarray:
        """Add to `base` the best of these kernels, each tried alone and by situation."""
        choices = [kernel * context for kernel in kernels for context in (1, self._situation)]
        return self._best_kernel(choices, base, self._targets)

    def _best_kernel(
        self, kernels: list[np.ndarray], base: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Add to `base` the kernel, divided by the penalty, that has the least held-out error."""

        @cache
        def error(number: int, penalty: float) -> float:
            return self._error(
                base[_FIRST, _FIRST] + kernels[number][_FIRST, _FIRST] / penalty, targets
            )

        number = min(range(len(kernels)), key=lambda number: error(number, _PENALTIES[1]))
        penalty = min(_PENALTIES, key=lambda penalty: error(number, penalty))
        return base + kernels[number] / penalty

    def _error(self, gram: np.ndarray, targets: np.ndarray) -> float:
        """Give a kernel's held-out squared error on the first decisions."""
        targets = targets[: len(gram)]
        return float(np.square(self._predicted(gram, targets) - targets).mean())

    def _by_number(self, linear: np.ndarray) -> np.ndarray:
        """Rate actions [D, A] by how near they are to a prediction of the best one's number.

        Where actions are amounts, such as a count to name, that needs far fewer examples.
        """
        numbers = np.arange(self._returns.shape[1])
        best, rows = self._returns[: len(linear)] == 0, slice(len(linear))
        clock, observation = (self._contexts[name][rows, rows] for name in ("clock", "observation"))
        target = (best @ numbers / best.sum(1))[:, None]
        gram = (linear + 1 + clock) * (1 + observation)
        return -np.abs(self._predicted(gram / _PENALTIES[0], target) - numbers)

    def _predicted(self, gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return held_out(gram, targets, self._folds[: len(gram)])

    def _earned(self, ratings: np.ndarray) -> np.ndarray:
        return _chosen(self._returns[: len(ratings)], ratings)


def _chosen(returns: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """Give the return [N] of the best rated action among those that were tried."""
    best = np.where(np.isnan(returns), -np.inf, ratings).argmax(1)
    return returns[np.arange(len(best)), best]


def held_out(gram: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Predict each fold's targets [N, A] from the others', by a kernel [N, N] with penalty 1."""
    predicted = np.zeros(targets.shape)
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        _thread_pools().limit(limits=1),  # numpy's and scipy's would fight for the cores
    ):
        for fold in np.unique(folds):
            test, train = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if len(train):
                mean, known = targets[train].mean(0), gram.take(train, 1)
                model = KernelRidge(1, kernel="precomputed")
                model.fit(known[train].astype(float), targets[train] - mean)
                predicted[test] = mean + known[test] @ model.dual_coef_
    return predicted


_thread_pools = cache(ThreadpoolController)


def _feature_kernels(features: np.ndarray, rows: slice = slice(None)) -> list[np.ndarray]:
    """Give a linear kernel of features [N, Z] on principal axes, another of the widest few, and
    Gaussian ones.
    """
    features = features - features.mean(0)
    whitened = (
        features[rows] / np.where(np.ptp(features, axis=0), features.std(0), np.inf)
    ).astype(np.float32)
    linear = [axes @ axes.T / axes.shape[1] for axes in (whitened, whitened[:, :_WIDEST])]
    return [*linear, *_gaussians(features[rows])]


def context_kernels(last: np.ndarray, clock: np.ndarray) -> dict[str, np.ndarray]:
    """Give kernels [N, N] of the last observation, of the clock, and of both in two ways."""
    spread = last.std(0, dtype=np.float32)
    varying = last[:, spread > 0].astype(np.float32)
    if len(np.unique(varying[:100])) > 256:  # measurements in units of their own, and not codes
        varying /= spread[spread > 0]
    observation, time = (np.mean(list(_gaussians(one)), 0) for one in (varying, np.c_[clock]))
    varying -= varying.mean(0)
    products = np.square(1 + varying @ varying.T / (varying.var(0).sum() or 1))
    return {
        "quadratic": products / products.diagonal().mean() + time,
        "observation": observation,
        "clock": time,
        "both": observation * time + observation + time,
    }


def principal_axes(centred: np.ndarray, most: int = 256) -> np.ndarray:
    """Turn centred points [N, Z] onto their principal axes, the widest first.

    Each axis points to where its points are skewed, so that a mirrored cloud gives the same.
    """
    count, size = centred.shape
    if not size:
        return centred
    gram = centred.T @ centred if size <= count else centred @ centred.T
    values, vectors = eigh(gram, subset_by_index=[max(0, len(gram) - most), len(gram) - 1])
    kept = np.flatnonzero(values > 1e-14 * values[-1])[::-1]
    axes = centred @ vectors[:, kept] if size <= count else vectors[:, kept] * values[kept] ** 0.5
    return axes * np.where((axes**3).sum(0) < 0, -1, 1)


def _gaussians(points: np.ndarray) -> Iterator[np.ndarray]:
    """Give Gaussian kernels [N, N] of points [N, Z], from wide to narrow."""
    points = (points - points.mean(0)).astype(np.float32)
    squares = (
        euclidean_distances(points, squared=True)
        if points.size
        else np.zeros((len(points),) * 2, np.float32)
    )
    squares /= squares.mean() or 1
    for width in _WIDTHS:
        yield np.exp(np.maximum(squares / -width, -30))


def _centred(returns: np.ndarray) -> np.ndarray:
    """Give an action that was not tried its row's mean, and then centre each row."""
    centred = returns - np.nanmean(returns, 1, keepdims=True)
    return np.nan_to_num(centred)
