"""What every objective is given, and what the pairwise ones share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np
import torch
from torch import Generator, Tensor, nn

from qpwm.study.config.settings import TrainingConfig
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.responses.pairs import TrainingPairs
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.task import BeliefTarget, Task

HEAD_WIDTH = 128  # of TR and BD-S, appendix G
MIXTURE_COMPONENTS = 5


@dataclass(frozen=True)
class Supervision:
    """The training histories, with the targets from the simulator that objectives learn from."""

    histories: PackedHistories
    pairs: TrainingPairs
    profiles: Profiles
    beliefs: np.ndarray  # [H, V] over `belief_target.values`
    belief_target: BeliefTarget
    outcome_values: np.ndarray | None  # [K, D]; None if the outcomes are scalar returns

    @classmethod
    def of(
        cls,
        task: Task,
        histories: PackedHistories,
        posteriors: Categoricals,
        profiles: Profiles,
        pairs: TrainingPairs,
    ) -> "Supervision":
        """Gather a task's training targets, reducing each posterior to the hidden variable."""
        target, values = task.belief_target, task.tests.outcome_values
        return cls(histories, pairs, profiles, target.marginals(posteriors), target, values)


class Objective(nn.Module):
    """An auxiliary loss on a stack of seeds' latents, which is added to the world model's loss.

    It maps the latents [M, B, Z] of the histories `rows` [M, B] to "auxiliary" [M], and to any
    diagnostics for the log.
    """

    n_uniforms = 0  # fresh random numbers that it is given with each batch, [M, n]
    capturable = True  # in a CUDA graph

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision | None
    ):
        super().__init__()

    def keep(self, name: str, target: np.ndarray) -> None:
        """Hold a target on the module's device, but out of its checkpoints."""
        dtype = torch.get_default_dtype() if target.dtype.kind == "f" else torch.long
        if target.dtype == np.uint16:  # no copy. A GPU cannot index this type: see `take_levels`
            target, dtype = target.view(np.int16), torch.int16
        self.register_buffer(name, torch.as_tensor(target, dtype=dtype), persistent=False)

    def weights(self, model: int) -> Mapping[str, Tensor]:
        """Return one seed's weights, to be stored beside its model."""
        return {name: stack[model] for name, stack in self.state_dict().items()}


class PairObjective(Objective):
    """An objective whose targets are the test distances between the histories of a batch."""

    classes: Tensor
    class_distances: Tensor  # [C, C]; or else the two below
    levels: Tensor  # [H, T, K]
    scales: Tensor  # [T]

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.keep("classes", targets.pairs.classes)
        self._has_matrix, self._rooted = targets.pairs.has_matrix, targets.pairs.rooted
        if self._has_matrix:
            self.keep("class_distances", targets.pairs.distances)
        else:
            levels, scales = targets.profiles.levels()
            self.keep("levels", levels)
            self.keep("scales", scales)

    def test_distances(self, rows: Tensor) -> Tensor:
        """Look up or compute the test distances [M, B, B] among the histories `rows` [M, B]."""
        if self._has_matrix:
            classes = self.classes[rows]
            return self.class_distances[classes[:, :, None], classes[:, None, :]]
        if rows.is_cpu and not torch.compiler.is_compiling():
            from qpwm.study.fast.distances import kernel_distances  # importing it loads a kernel

            distances = kernel_distances(self.levels, self.scales, rows)
        else:
            distances = plain_distances(self.levels, self.scales, rows)
        return distances.sqrt() if self._rooted else distances

    def targets(self, rows: Tensor, uniforms: Tensor) -> Tensor:
        """Return the distances [M, B, B] to train towards: the true ones, but for a control."""
        return self.test_distances(rows)


class ShuffledPairs(PairObjective):
    """The control that deals each batch's target distances to its pairs in a random order."""

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.n_uniforms = comb(config.training.auxiliary_batch, 2)

    def targets(self, rows: Tensor, uniforms: Tensor) -> Tensor:
        """Return the batch's test distances, shuffled among its pairs i < j."""
        targets = self.test_distances(rows)
        i, j = torch.triu_indices(rows.shape[1], rows.shape[1], 1, device=rows.device)
        targets[:, i, j] = targets[:, i, j].gather(1, uniforms.argsort(stable=True))
        return targets


def take_levels(levels: Tensor, rows: Tensor) -> Tensor:
    """Read rows [n] of a 16-bit target that `Objective.keep` holds, as single-precision numbers."""
    return levels.index_select(0, rows).view(torch.uint16).float()


def plain_distances(levels: Tensor, scales: Tensor, rows: Tensor) -> Tensor:
    """Compute the test distances [M, B, B] of histories [M, B] from `Profiles.levels`, anywhere."""
    vectors = (take_levels(levels, rows.flatten()) * scales[:, None]).view(*rows.shape, -1)
    return torch.cdist(vectors, vectors, p=1)


def manhattan(latents: Tensor) -> Tensor:
    """Compute the L1 distances [..., B, B] between latents [..., B, Z]."""
    return (latents[..., :, None, :] - latents[..., None, :, :]).abs().sum(-1)
