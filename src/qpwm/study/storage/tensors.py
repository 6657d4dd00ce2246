"""Weights and checkpoints, as safetensors files."""

import json
from collections.abc import Mapping
from pathlib import Path
from zlib import crc32

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from qpwm.storage.files import Provenance, check_header, header, reading, writing


def save_tensors(
    path: Path, kind: str, tensors: Mapping[str, Tensor], settings: Provenance
) -> None:
    """Save named tensors, with a checksum and a header of this `kind` of format."""
    copies = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    found = header(path, kind, settings) | {"checksum": _checksum(copies)}
    with writing(path) as scratch:
        scratch.write_bytes(save(copies, {"qpwm": json.dumps(found)}))


def load_tensors(
    path: Path, kind: str, device: str = "cpu"
) -> tuple[dict[str, Tensor], Provenance]:
    """Load named tensors and their settings. A damaged file, or another `kind`, is refused."""
    with reading(path, SafetensorError), safe_open(path, "pt") as file:
        found, names = json.loads((file.metadata() or {}).get("qpwm", "{}")), file.keys()
        settings = check_header(path, found, kind)
        tensors = {name: file.get_tensor(name).clone() for name in names}
        if _checksum(tensors) != found["checksum"]:
            raise OSError("its checksum does not match")
    return {name: tensor.to(device) for name, tensor in tensors.items()}, settings


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    """Compute a checksum of the tensors' values, since the format has none."""
    checksum = 0
    for name in sorted(tensors):
        checksum = crc32(tensors[name].cpu().numpy().tobytes(), checksum)
    return checksum
