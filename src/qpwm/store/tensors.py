"""Weights and checkpoints, as safetensors files."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from qpwm.store.files import Provenance, check_header, header, reading, writing


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], settings: Provenance
) -> None:
    own = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    with writing(path) as scratch:
        scratch.write_bytes(save(own, {"qpwm": json.dumps(header(kind, settings))}))


def load_tensors(
    path: Path, kind: str, device: str = "cpu"
) -> tuple[dict[str, Tensor], Provenance]:
    with reading(path, SafetensorError), safe_open(path, "pt", device) as file:
        settings = check_header(path, json.loads((file.metadata() or {}).get("qpwm", "{}")), kind)
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, settings
