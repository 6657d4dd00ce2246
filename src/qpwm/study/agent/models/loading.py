"""Make a model to train, or one to deploy, from a backbone's name or its `file.py:Name`."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from qpwm.errors import QpwmError, nearest
from qpwm.plugins import is_code, load_object
from qpwm.study.agent.models import BACKBONES
from qpwm.study.agent.models.backbone import InferenceModel, Stack
from qpwm.study.agent.models.convolutional import ConvRSSM
from qpwm.study.agent.models.custom import CustomInference, CustomStack
from qpwm.study.agent.models.inference import RecurrentInference
from qpwm.study.agent.models.rssm import RSSM, RecurrentModel
from qpwm.study.config.settings import ModelSettings
from qpwm.study.fast.inference import FastInference


def new_stack(
    name: str,
    seeds: Sequence[int],
    size: ModelSettings,
    constants: Mapping[str, Tensor],
    n_actions: int,
) -> Stack:
    """Create the named backbone, untrained, for each seed. `constants` are those of `features`."""
    backbone = _backbone_class(name)
    if issubclass(backbone, RecurrentModel):
        return backbone(seeds, size, constants, n_actions)
    return CustomStack(name, backbone, seeds, size, constants, n_actions)


def inference_model(name: str, weights: Mapping[str, Tensor]) -> InferenceModel:
    """Make the inference model of the named backbone from one seed's trained weights."""
    backbone = _backbone_class(name)
    if backbone in (RSSM, ConvRSSM):
        return FastInference(backbone, weights)
    if issubclass(backbone, RecurrentModel):
        return RecurrentInference(backbone, weights)
    return CustomInference(name, backbone, weights)


def _backbone_class(name: str) -> Any:
    """Import the class that a backbone's name stands for, and check that it is a torch module."""
    if not is_code(name) and name not in BACKBONES:
        raise QpwmError(f"There is no backbone '{name}'. {nearest(name, BACKBONES)}")
    backbone = load_object(name) if is_code(name) else resolve_name(BACKBONES[name])
    if not (isinstance(backbone, type) and issubclass(backbone, nn.Module)):
        raise QpwmError(f"{name} must be a subclass of torch.nn.Module.")
    return backbone
