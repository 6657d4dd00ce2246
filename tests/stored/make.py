"""`python -m tests.stored.make RESULTS NAME.zip FORMAT=PATH ...`: keep small examples of formats.

Each PATH is in RESULTS, a smoke run. Add an archive with any new version of a format, and
never write an old one again: test_stored.py shows with them that later releases open them whole.
"""

import json
import sys
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from qpwm import load_histories, load_profiles
from qpwm.storage import arrays
from qpwm.storage.files import read_header
from qpwm.study.storage.frames import load_frames
from qpwm.study.storage.tensors import load_tensors


def contents(path, kind):
    """What the current code reads: each array as its shape and a sum that depends on its order."""
    kind = kind.partition(":")[0]  # "task:live" is one more example of "task"
    if kind == "export":
        return _summary(asdict(load_histories(path)))
    if kind == "profiles":
        return _summary(asdict(load_profiles(path)))
    if path.suffix == ".zarr":
        cls = next(cls for cls, name in arrays._FORMATS.items() if name == kind)
        return _summary(asdict(arrays.load(path, cls)) | {"settings": arrays.provenance(path)})
    if path.suffix == ".safetensors":
        tensors, settings = load_tensors(path, kind)
        return _summary({name: t.numpy() for name, t in tensors.items()} | {"settings": settings})
    if path.suffix == ".parquet":
        frame, settings = load_frames([path])
        return _summary({"rows": frame.to_csv(), "settings": settings})
    return _summary(read_header(path, kind))


def _summary(value, key=""):
    if isinstance(value, dict):
        return {
            k: v for name, own in value.items() for k, v in _summary(own, f"{key}/{name}").items()
        }
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        value = value.tolist()
    if isinstance(value, np.ndarray):
        return {key: [*value.shape, float(value.ravel() @ np.arange(1.0, value.size + 1))]}
    return {key: json.dumps(value)}


if __name__ == "__main__":
    results, out = map(Path, sys.argv[1:3])
    examples = dict(pair.split("=") for pair in sys.argv[3:])
    with zipfile.ZipFile(out, "x", zipfile.ZIP_DEFLATED) as archive:
        for path in (results / example for example in examples.values()):
            for file in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
                archive.write(file, file.relative_to(results))
        expected = {kind: [path, contents(results / path, kind)] for kind, path in examples.items()}
        archive.writestr("expected.json", json.dumps(expected))
