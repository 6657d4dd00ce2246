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
    """The privileged targets of the training histories."""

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
        target, values = task.belief_target, task.tests.outcome_values
        return cls(histories, pairs, profiles, target.marginals(posteriors), target, values)


class Objective(nn.Module):
    """Maps latents [M, B, Z] of histories `rows` [M, B] to "auxiliary" [M] and any diagnostics."""

    n_uniforms = 0  # fresh random numbers that it is given with each batch, [M, n]
    capturable = True  # in a CUDA graph
    fused = False  # set if the update runs on the CPU's kernels, which it may then use too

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
        return {name: stack[model] for name, stack in self.state_dict().items()}


class PairObjective(Objective):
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
        """[M, B] -> [M, B, B]"""
        if self._has_matrix:
            classes = self.classes[rows]
            return self.class_distances[classes[:, :, None], classes[:, None, :]]
        compiled = rows.is_cpu and not torch.compiler.is_compiling()
        distances = (kernel_distances if compiled else plain_distances)(
            self.levels, self.scales, rows
        )
        return distances.sqrt() if self._rooted else distances

    def targets(self, rows: Tensor, uniforms: Tensor) -> Tensor:
        return self.test_distances(rows)


class ShuffledPairs(PairObjective):
    """Each batch's target distances go to its pairs in a random order."""

    def __init__(
        self, rngs: Sequence[Generator], config: TrainingConfig, targets: Supervision
    ) -> None:
        super().__init__(rngs, config, targets)
        self.n_uniforms = comb(config.training.auxiliary_batch, 2)

    def targets(self, rows: Tensor, uniforms: Tensor) -> Tensor:
        targets = self.test_distances(rows)
        i, j = torch.triu_indices(rows.shape[1], rows.shape[1], 1, device=rows.device)
        targets[:, i, j] = targets[:, i, j].gather(1, uniforms.argsort(stable=True))
        return targets


def take_levels(levels: Tensor, rows: Tensor) -> Tensor:
    """Rows [n] of a uint16 target that `keep` holds, in single precision."""
    return levels.index_select(0, rows).view(torch.uint16).float()


def plain_distances(levels: Tensor, scales: Tensor, rows: Tensor) -> Tensor:
    """The test metric of histories [M, B] from `Profiles.levels`, on any device: [M, B, B]."""
    vectors = (take_levels(levels, rows.flatten()) * scales[:, None]).view(*rows.shape, -1)
    return torch.cdist(vectors, vectors, p=1)


def kernel_distances(levels: Tensor, scales: Tensor, rows: Tensor) -> Tensor:
    """The same on a CPU."""
    from qpwm.kernels.levels import level_distances

    arrays = levels.numpy().view(np.uint16), scales.double().numpy()
    each = [level_distances(*arrays, own, 0) for own in rows.long().contiguous().numpy()]
    return torch.as_tensor(np.stack(each), dtype=scales.dtype)


def manhattan(latents: Tensor) -> Tensor:
    """L1 distances: [..., B, Z] -> [..., B, B]"""
    return (latents[..., :, None, :] - latents[..., None, :, :]).abs().sum(-1)
