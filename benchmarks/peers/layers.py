"""Our first seed's weights in `torch.nn`'s layers, which every peer starts from."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from qpwm.study.agent.models.layers import Linear
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.agent.objectives.objective import Objective


class StockRSSM(nn.Module):
    """The RSSM's layers as a `GRUCell` and `Sequential`s. Each peer writes its loop over them."""

    def __init__(self, ours: RSSM) -> None:
        super().__init__()
        self.sizes = [ours.size.deterministic, ours.size.stochastic]
        self.register_buffer("feature_unit", ours.feature_unit[0].clone())
        self.gru = nn.GRUCell(ours.size.stochastic + ours.n_actions, ours.size.deterministic)
        self.gru.load_state_dict(
            {
                "weight_ih": torch.cat([ours.w_z[0], ours.w_action[0]]).T,
                "bias_ih": ours.b_input[0, 0],
                "weight_hh": ours.recurrent.weight[0].T,
                "bias_hh": ours.recurrent.bias[0, 0],
            }
        )
        first, second = ours.encoder
        self.encoder = nn.Sequential(_linear(first.weight, first.bias), nn.ReLU())
        # On (h, the encoder's output).
        hidden = _linear(torch.cat([ours.w_post, second.weight], dim=1), second.bias)
        self.posterior = nn.Sequential(hidden, nn.ReLU(), *_mlp([ours.posterior]))
        for name in "prior", "observation", "reward", "continuation", "value":
            self.add_module(name, _mlp(getattr(ours, name)))


def stock_head(objective: Objective | None) -> nn.Sequential:
    """Copy an objective's MLP. It is empty where the objective has none."""
    modules = objective.modules() if objective else []
    return _mlp(module for module in modules if isinstance(module, Linear))


def _mlp(layers: Iterable[Linear]) -> nn.Sequential:
    """Copy our linear layers, with a ReLU between each two."""
    modules = []
    for layer in layers:
        modules += [_linear(layer.weight, layer.bias), nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    """Copy the first seed of a stacked weight [M, in, out] and bias into a `torch.nn.Linear`."""
    layer = nn.Linear(*weight.shape[1:])
    layer.load_state_dict({"weight": weight[0].T, "bias": bias[0, 0]})
    return layer
