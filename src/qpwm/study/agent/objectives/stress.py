"""The objective `qp-stress` and its variants: `StressLoss` for a stack of seeds."""

from collections.abc import Sequence

import numpy as np
from torch import Generator, Tensor

from qpwm.losses.stress import relative_distances, stress
from qpwm.study.agent.objectives.objective import PairObjective, ShuffledPairs, Supervision
from qpwm.study.config.settings import TrainingConfig
from qpwm.tasks.responses.embedding import anchors

ANCHOR_WEIGHT = 0.2  # against 1 on the stress


class Stress(PairObjective):
    """`qp-stress`, which minimises the batch's squared IQD and so needs no scale."""

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Compute the stress between the latents' distances and the target distances."""
        return {"auxiliary": stress(relative_distances(latents), self.targets(rows, uniforms))}


class ShuffledStress(ShuffledPairs, Stress):
    """The control in which the stress's target distances go to the wrong pairs."""


class AnchoredStress(Stress):
    """`qp-anchored`, which also regresses the latent's first axes on fixed points, its anchors.

    The anchors have the tests' geometry. A loss on distances has little gradient towards a cue that
    the latent does not yet hold, and this one has the most there.
    """

    anchors: Tensor  # [C, axes]

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        pairs = targets.pairs

        def to_landmarks(landmarks: np.ndarray) -> np.ndarray:
            """Compute every history's test distance to a few, where no whole matrix is kept."""
            from qpwm.tasks.responses.distances import distances_to  # a matrix needs no numba

            distances = distances_to(targets.profiles, landmarks)
            return np.sqrt(distances, out=distances) if pairs.rooted else distances

        points = anchors(pairs.distances if pairs.has_matrix else to_landmarks, pairs.classes)
        self.keep("anchors", points[:, : config.model.latent])

    def forward(self, latents: Tensor, rows: Tensor, uniforms: Tensor) -> dict[str, Tensor]:
        """Add to the stress the latents' mean squared distance from their anchors."""
        gaps = latents[..., : self.anchors.shape[1]] - self.anchors[self.classes[rows]]
        distortion = super().forward(latents, rows, uniforms)["auxiliary"]
        return {"auxiliary": distortion + ANCHOR_WEIGHT * gaps.square().sum(-1).mean(-1)}
