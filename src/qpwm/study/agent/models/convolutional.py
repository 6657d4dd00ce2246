"""The RSSM with a small convolutional encoder, for images. Its decoder stays dense.

Its three convolutions have patches that do not overlap, which makes each one product for a whole
stack of seeds.
"""

from collections.abc import Mapping, Sequence
from math import prod

from torch import Generator, Tensor, nn

from qpwm.errors import QpwmError
from qpwm.study.agent.models.backbone import SHAPE
from qpwm.study.agent.models.layers import MLP, Linear
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.config.settings import ModelSettings

# Each layer's name, the side of its patches, which do not overlap, and its channels.
LAYERS = {"fine": (4, 16), "middle": (2, 32), "coarse": (2, 32)}
_STRIDE = prod(side for side, _ in LAYERS.values())  # of all the layers together


class ConvRSSM(RSSM):
    """An RSSM that passes each image through three convolutions before its dense encoder."""

    def __init__(
        self,
        seeds: Sequence[int],
        size: ModelSettings,
        constants: Mapping[str, Tensor],
        n_actions: int,
    ) -> None:
        self._shape = constants[SHAPE].tolist()
        super().__init__(seeds, size, constants, n_actions)

    def add_layers(self, rngs: Sequence[Generator], n_features: int) -> None:
        """Create the RSSM's layers, the convolutions, and an encoder that fits their output."""
        super().add_layers(rngs, n_features)
        shape, hidden = self._shape, self.size.hidden
        if len(shape) != 3 or shape[0] % _STRIDE or shape[1] % _STRIDE:
            raise QpwmError(
                f"rssm-conv needs images [height, width, channels] whose sides are multiples of "
                f"{_STRIDE}, and this task's observations are {shape}. Use the backbone rssm."
            )
        self.convolutions, channels = nn.ModuleDict(), shape[2]
        for name, (side, width) in LAYERS.items():
            self.convolutions[name], channels = Linear(rngs, side**2 * channels, width), width
        self.encoder = MLP(rngs, shape[0] * shape[1] // _STRIDE**2 * channels, hidden, hidden)

    def encoder_inputs(self, frames: Tensor) -> Tensor:
        """Convolve flat images [M, F, features], and flatten the last layer's output."""
        images = (frames / self.feature_unit[:, None, None]).unflatten(-1, self._shape)
        for name, (side, _) in LAYERS.items():
            # [M, F, patches down, patches across, side, side, channels]
            patches = images.unflatten(3, (-1, side)).unflatten(2, (-1, side)).transpose(3, 4)
            outputs = self.convolutions[name](patches.flatten(4).flatten(1, 3))
            images = outputs.relu_().unflatten(1, patches.shape[1:4])
        return images.flatten(2)
