"""How a model takes observations in, and how far it is from predicting them.

| Kind         | For          | Features                                                     |
| raw          | coordinates  | as they are                                                  |
| standardised | measurements | each entry with mean 0 and variance 1                        |
| pixels       | images       | centred, and scaled together to a total variance of 1        |
| codes        | symbol grids | one-hot, then as pixels                                      |

So one loss weight suits 4 entries and 12,288. Means and variances are the training replay's.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.layers import MLP, take

CODE_LEVELS = 11  # MiniGrid's objects; its colours and states are fewer
_NO_VARIANCE = 1e-20  # a variance that is only rounding
WIDE = 256  # with more features than this, a prediction is not worth forming


def fit_features(kind: str, bank: np.ndarray, frames: np.ndarray) -> dict[str, Tensor]:
    """Fit the offset, gain and unit with which `features` scales observations of this kind.

    `frames` lists the row of the bank that each step of the replay shows.
    """
    levels = torch.arange(CODE_LEVELS if kind == "codes" else 0)
    flat = _flattened(torch.tensor(bank), levels).double()
    shares = torch.tensor(np.bincount(frames, minlength=len(bank)) / len(frames))
    offset = shares @ flat
    variance = shares @ (flat - offset).square_()
    gain, unit = torch.ones_like(offset), 1.0
    if kind == "raw":
        offset = torch.zeros_like(offset)
    elif kind == "standardised":
        gain = torch.where(variance > _NO_VARIANCE, variance.rsqrt(), 1)
    else:
        gain, unit = gain * variance.sum().clamp(min=_NO_VARIANCE).rsqrt(), len(gain) ** -0.5
    # `unit` is a feature's typical size. A decoder predicts in it, to suit Adam's fixed step.
    constants = {"levels": levels, "offset": offset, "gain": gain, "unit": torch.tensor(unit)}
    return {
        f"feature_{name}": value.to(torch.get_default_dtype()) for name, value in constants.items()
    }


def features(observations: Tensor, constants: Mapping[str, Tensor]) -> Tensor:
    """Turn raw observations [n, ...] into the model's flat, centred and scaled [n, features]."""
    flat = _flattened(observations, constants["feature_levels"])
    gain = constants["feature_gain"]
    # In the observations' precision if that is higher: large whole numbers need it.
    centred = flat.to(torch.promote_types(flat.dtype, gain.dtype)) - constants["feature_offset"]
    return centred.to(gain.dtype).mul_(gain)


def squared_errors(
    decoder: MLP, unit: Tensor, latents: Tensor, frames: Tensor, frame_of_row: Tensor
) -> Tensor:
    """Compute a decoder's squared error [M, rows] in predicting each row's frame.

    That is |unit * decoder(latents) - frames[frame_of_row]|^2, for distinct frames [M, F, D].
    """
    unit = unit[:, None, None]
    if frames.shape[-1] <= WIDE:
        return (unit * decoder(latents) - take(frames, frame_of_row)).square().sum(-1)
    # The last layer is linear, so |hW - x|^2 = h (W W') h' - 2 h (W x') + |x|^2. That costs a
    # product per distinct frame, where forming hW would cost one per row.
    first, last = decoder
    hidden = unit * torch.nn.functional.pad(first(latents).relu(), (0, 1), value=1)
    weight = torch.cat(list(last.parameters()), dim=1)  # with the bias as its last row
    projected = take((weight @ frames.mT).mT, frame_of_row)
    sizes = torch.linalg.vector_norm(frames, dim=-1).square().gather(1, frame_of_row)
    return ((hidden @ (weight @ weight.mT) - 2 * projected) * hidden).sum(-1) + sizes


def _flattened(observations: Tensor, levels: Tensor) -> Tensor:
    """Flatten each observation, first making every entry one-hot if there are `levels`."""
    return (observations[..., None] == levels if len(levels) else observations).flatten(1)
