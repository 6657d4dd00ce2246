"""Points whose Euclidean distances follow the test metric: classical MDS."""

from collections.abc import Callable

import numpy as np

ANCHOR_AXES = 8
_LANDMARKS = 500  # histories that the axes are fitted to; all are then placed by their distances

Distances = np.ndarray | Callable[[np.ndarray], np.ndarray]  # [C, C], or what gives its columns


def embedding(distances: Distances, classes: np.ndarray, axes: int) -> np.ndarray:
    """Place each class of histories at a point, so that distances follow the test metric.

    This is classical MDS, fitted to landmarks among the histories, whose `classes` are [H]. It
    gives [C, at most `axes`], with the widest axis first.
    """
    landmarks = classes[np.linspace(0, len(classes) - 1, min(len(classes), _LANDMARKS), dtype=int)]
    squares = np.square(
        distances(landmarks) if callable(distances) else distances[:, landmarks], dtype=float
    )
    among_landmarks = squares[landmarks]
    means = among_landmarks.mean(0)
    gram = (means + means[:, None] - among_landmarks - means.mean()) / 2
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][:axes]
    squares -= means  # in place, since the classes may be many
    points = squares @ vectors[:, kept] / (-2 * np.sqrt(values[kept]))
    # An eigenvector's sign depends on the machine.
    return points * np.sign(points[np.abs(points).argmax(0), range(len(kept))])


def anchors(distances: Distances, classes: np.ndarray) -> np.ndarray:
    """Give each class of histories a point [C, ANCHOR_AXES] for a loss to pull its latent to.

    They are the MDS embedding, scaled to a mean squared length of 1 over the histories. An axis
    that is not needed is 0.
    """
    points = embedding(distances, classes, ANCHOR_AXES)
    points /= np.sqrt(np.square(points[classes]).sum(1).mean())
    return np.pad(points, [(0, 0), (0, ANCHOR_AXES - points.shape[1])])
