"""Interventional Quotient Distortion: Equations 4 and 5, and what noise scores."""

from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.arrays import finite_array


class Distortion(NamedTuple):
    value: float  # 0 where the geometries match up to scale, 1 for a collapsed latent
    scale: float  # c*, which turns latent distances into test distances


def iqd(latent_distances: Any, test_distances: Any) -> Distortion:
    """IQD from two arrays or tensors of one shape, with one distance per pair of histories."""
    z = finite_array(latent_distances, "latent_distances")
    t = finite_array(test_distances, "test_distances")
    if z.shape != t.shape:
        raise QpwmError(
            f"latent_distances has shape {z.shape} and test_distances {t.shape}. "
            "Give both for the same pairs, in the same order."
        )
    if z.min() < 0 or t.min() < 0:
        raise QpwmError(
            "Distances cannot be negative. Pass distances between latents, not latents."
        )
    if not t.any():
        raise QpwmError("IQD is undefined when every test distance is 0. Add pairs that differ.")
    if not z.any():
        return Distortion(1.0, 0.0)
    # In units of the largest distance, so that squares neither overflow nor vanish.
    units = t.max() / z.max()
    z, t = z / z.max(), t / t.max()
    scale = (z * t).sum() / np.square(z).sum()
    stress = np.square(scale * z - t).sum() / np.square(t).sum()
    return Distortion(min(1.0, float(np.sqrt(stress))), float(scale * units))


def chance_iqd(test_distances: np.ndarray) -> float:
    """The IQD of a latent whose points are all equally far apart, as those of wide noise are.

    It is sqrt(1 - mean(t)^2 / mean(t^2)), over one distance for each pair of two histories.
    """
    t = np.asarray(test_distances, float)
    return float(t.std() / np.sqrt(np.square(t).mean())) if np.ptp(t) else 0.0


def alignment(value: Any, chance: Any) -> np.ndarray:
    """1 for a match, and 0 or less for an IQD no better than chance. NaN where chance is 0."""
    return 1 - np.square(value / np.where(chance > 0, chance, np.nan))


def iqd_columns(latent_distances: Any, test_distances: np.ndarray) -> dict[str, float]:
    """No IQD is stored without its chance level."""
    value = iqd(latent_distances, test_distances).value
    return {"iqd": value, "iqd_chance": chance_iqd(test_distances)}
