"""From a backbone's name, in the registry or as `file.py:Name`, to its two forms."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from qpwm.errors import QpwmError, nearest
from qpwm.plugins import is_code, load_object
from qpwm.study.agent.models import BACKBONES
from qpwm.study.agent.models.backbone import InferenceModel, Stack
from qpwm.study.agent.models.plain import PlainInference, PlainStack
from qpwm.study.config.settings import ModelSettings


def new_stack(
    name: str,
    seeds: Sequence[int],
    size: ModelSettings,
    constants: Mapping[str, Tensor],
    n_actions: int,
) -> Stack:
    """`constants` are those of `features`."""
    if issubclass(cls := _class_of(name), Stack):
        return cls(seeds, size, constants, n_actions)
    return PlainStack(name, cls, seeds, size, constants, n_actions)


def frozen(name: str, weights: Mapping[str, Tensor]) -> InferenceModel:
    """From one seed's weights."""
    if issubclass(cls := _class_of(name), Stack):
        return cls.frozen(weights)
    return PlainInference(name, cls, weights)


def _class_of(name: str) -> Any:
    if not is_code(name) and name not in BACKBONES:
        raise QpwmError(f"There is no backbone '{name}'. {nearest(name, BACKBONES)}")
    cls = load_object(name) if is_code(name) else resolve_name(BACKBONES[name])
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        raise QpwmError(f"{name} must be a subclass of torch.nn.Module.")
    return cls
