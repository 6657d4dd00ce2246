"""Points whose Euclidean distances follow the test metric: classical MDS."""

from collections.abc import Callable

import numpy as np

ANCHOR_AXES = 8
_LANDMARKS = 500  # histories that the axes are fitted to; all are then placed by their distances

Distances = np.ndarray | Callable[[np.ndarray], np.ndarray]  # [C, C], or what gives its columns


def embedding(distances: Distances, classes: np.ndarray, axes: int) -> np.ndarray:
    """[C, at most `axes`], the widest first, for the histories' classes [H]."""
    landmarks = classes[np.linspace(0, len(classes) - 1, min(len(classes), _LANDMARKS), dtype=int)]
    squares = np.square(
        distances(landmarks) if callable(distances) else distances[:, landmarks], dtype=float
    )
    among = squares[landmarks]
    means = among.mean(0)
    values, vectors = np.linalg.eigh((means + means[:, None] - among - means.mean()) / 2)
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:axes]
    squares -= means  # in place, since the classes may be many
    points = squares @ vectors[:, kept] / (-2 * np.sqrt(values[kept]))
    # An eigenvector's sign depends on the machine.
    return points * np.sign(points[np.abs(points).argmax(0), range(len(kept))])


def anchors(distances: Distances, classes: np.ndarray) -> np.ndarray:
    """[C, ANCHOR_AXES], of mean squared length 1 over the histories. An axis not needed is 0."""
    points = embedding(distances, classes, ANCHOR_AXES)
    points /= np.sqrt(np.square(points[classes]).sum(1).mean())
    return np.pad(points, [(0, 0), (0, ANCHOR_AXES - points.shape[1])])
