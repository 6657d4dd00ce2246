"""Interventional Quotient Distortion: Equations 4 and 5, and what noise scores."""

from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.arrays import finite_array, matrix_faults
from qpwm.metrics.labels import check_matched


class Distortion(NamedTuple):
    """The result of `iqd`: the distortion, and the scale at which it is least."""

    value: float  # 0 where the geometries match up to scale, 1 for a collapsed latent
    scale: float  # c*, which turns latent distances into test distances


def iqd(latent_distances: Any, test_distances: Any) -> Distortion:
    """Compute IQD from two arrays or tensors of one shape, with a distance per pair of histories.

    The result's `value` is 0 if the geometries match up to its `scale`, and 1 for a collapse. Noise
    scores far less than 1, so read it beside the IQD of equal distances, or use `score`. Compute
    distances in double precision: `torch.cdist` in single can hide both a collapse and a match.

    Raises:
        QpwmError: Their labels differ, or they are square and laid out differently, as a triangle
            beside a whole matrix is. Flatten both if they do hold the same pairs.
    """
    z = finite_array(latent_distances, "latent_distances")
    t = finite_array(test_distances, "test_distances")
    if z.shape != t.shape:
        raise QpwmError(
            f"latent_distances has shape {z.shape} and test_distances {t.shape}. "
            "Give both for the same pairs, in the same order."
        )
    check_matched(z.ndim, latent_distances=latent_distances, test_distances=test_distances)
    if z.min() < 0 or t.min() < 0:
        raise QpwmError(
            "Distances cannot be negative. Pass distances between latents, not latents."
        )
    if not t.any():
        raise QpwmError("IQD is undefined when every test distance is 0. Add pairs that differ.")
    if not z.any():
        return Distortion(1.0, 0.0)
    if z.ndim > 1 and z.shape[-1] == z.shape[-2] and _layout(z) != _layout(t):
        raise QpwmError(
            f"latent_distances is {_layout(z)}, but test_distances is {_layout(t)}. Give both as "
            "whole distance matrices, computed in double precision. If they do hold the same "
            "pairs, flatten both."
        )
    # In units of the largest distance, so that squares neither overflow nor vanish.
    units = t.max() / z.max()
    z, t = z / z.max(), t / t.max()
    scale = (z * t).sum() / np.square(z).sum()
    stress = np.square(scale * z - t).sum() / np.square(t).sum()
    return Distortion(min(1.0, float(np.sqrt(stress))), float(scale * units))


def _layout(square: np.ndarray) -> str:
    """Say in words how a square array is laid out, such as a whole distance matrix or a triangle.

    Any layout will do if both arrays have it: a block between two sets of histories may be square
    by chance.
    """
    diagonal, asymmetric = matrix_faults(square)
    if diagonal:
        return "not 0 on its diagonal"
    if not asymmetric:
        return "a whole distance matrix"
    if not np.tril(square, -1).any():
        return "an upper triangle"
    return "not symmetric" if np.triu(square, 1).any() else "a lower triangle"


def chance_iqd(test_distances: np.ndarray) -> float:
    """Give the IQD that noise scores: that of a latent whose points are all equally far apart.

    It is sqrt(1 - mean(t)^2 / mean(t^2)), over one distance t for each pair of two histories.
    """
    t = np.asarray(test_distances, float)
    return float(t.std() / np.sqrt(np.square(t).mean())) if np.ptp(t) else 0.0


def alignment(value: Any, chance: Any) -> np.ndarray:
    """Rescale an IQD by its chance level, so that 1 is a match and 0 is no better than chance.

    It is negative for a worse IQD, and NaN where chance is 0.
    """
    return 1 - np.square(value / np.where(chance > 0, chance, np.nan))


def iqd_columns(latent_distances: Any, test_distances: np.ndarray) -> dict[str, float]:
    """Give the IQD and its chance level as columns of a table, since they are stored together."""
    value = iqd(latent_distances, test_distances).value
    return {"iqd": value, "iqd_chance": chance_iqd(test_distances)}
