"""The RSSM with a small convolutional encoder, for images. Its decoder stays dense.

Its three convolutions have patches that do not overlap, which makes each one product for a whole
stack of seeds.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Generator, Tensor, nn

from qpwm.errors import QpwmError
from qpwm.study.agent.models.backbone import SHAPE
from qpwm.study.agent.models.inference import run_layers
from qpwm.study.agent.models.layers import MLP, Linear
from qpwm.study.agent.models.rssm import RSSM, InferenceRSSM
from qpwm.study.config.settings import ModelSettings

# Each layer's name, the side of its patches, which do not overlap, and its channels.
LAYERS = {"fine": (4, 16), "middle": (2, 32), "coarse": (2, 32)}
_SHRUNK = 16


def convolved(images: Tensor, weights: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """[..., n, H, W, C] -> [..., n, features]. With a stride of its side, each is one product."""
    for (side, _), (weight, bias) in zip(LAYERS.values(), weights, strict=True):
        patches = images.unflatten(-3, (-1, side)).unflatten(-2, (-1, side)).transpose(-4, -3)
        rows = patches.flatten(-3).flatten(-4, -2)
        images = (rows @ weight + bias).relu_().unflatten(-2, patches.shape[-6:-3])
    return images.flatten(-3)


class InferenceConvRSSM(InferenceRSSM):
    stock = True

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__(weights)
        self._shape = weights[SHAPE].tolist()
        self._layers = [
            (weights[f"convolutions.{name}.weight"], weights[f"convolutions.{name}.bias"])
            for name in LAYERS
        ]

    def embed(self, observations: np.ndarray) -> Tensor:
        images = self._features(observations) / self._constants["feature_unit"]
        return run_layers(self._encoder, convolved(images.unflatten(-1, self._shape), self._layers))


class ConvRSSM(RSSM):
    frozen = InferenceConvRSSM

    def build(
        self, rngs: Sequence[Generator], size: ModelSettings, n_features: int, n_actions: int
    ) -> None:
        super().build(rngs, size, n_features, n_actions)
        self._shape = shape = self.get_buffer(SHAPE)[0].tolist()
        if len(shape) != 3 or shape[0] % _SHRUNK or shape[1] % _SHRUNK:
            raise QpwmError(
                f"rssm-conv needs images [height, width, channels] whose sides are multiples of "
                f"{_SHRUNK}, and this task's observations are {shape}. Use the backbone rssm."
            )
        self.convolutions, channels = nn.ModuleDict(), shape[2]
        for name, (side, width) in LAYERS.items():
            self.convolutions[name], channels = Linear(rngs, side**2 * channels, width), width
        self.encoder = MLP(
            rngs, shape[0] * shape[1] // _SHRUNK**2 * channels, size.hidden, size.hidden
        )

    def embed(self, frames: Tensor) -> Tensor:
        images = (frames / self.feature_unit[:, None, None]).unflatten(-1, self._shape)
        layers = [tuple(layer.parameters()) for layer in self.convolutions.values()]
        return self.encoder(convolved(images, layers))  # type: ignore[arg-type]
