"""`python -m tests.stored.make RESULTS NAME.zip`: keep one small example of each stored format.

RESULTS is a smoke run that has made EXAMPLES. Add an archive with any new version of a format, and
never write an old one again: test_stored.py shows with them that later releases open them whole.
"""

import json
import sys
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from qpwm import load_profiles
from qpwm.store import arrays
from qpwm.store.files import read_header
from qpwm.store.frames import load_frames
from qpwm.store.tensors import load_tensors

RUN = "runs/keybox/tr/0.5/10"
EXAMPLES = {
    "task": "data/keybox/task.zarr",
    "worlds": "data/keybox/worlds.zarr",
    "episodes": "data/keybox/validation/replay.zarr",
    "histories": "data/keybox/heldout/histories.zarr",
    "origins": "data/keybox/origins.zarr",
    "codes": "data/visual-gridworld/codes.zarr",
    "posteriors": "data/keybox/heldout/posteriors.zarr",
    "profiles": "data/keybox/heldout/profiles.zarr",
    "training-pairs": "data/keybox/train/pairs.zarr",
    "heldout-pairs": "data/keybox/heldout/pairs.zarr",
    "values": "data/keybox/heldout/values.zarr",
    "checkpoint": "runs/keybox/base/0/10/checkpoint.safetensors",
    "head": "runs/keybox/bds/0.5/10/head.safetensors",
    "model": f"{RUN}/model.safetensors",
    "snapshots": f"{RUN}/snapshots.safetensors",
    "run": f"{RUN}/settings.json",
    "table": f"{RUN}/episodes.parquet",
    "report": "tables/histories.json",
    "stacks": "stacks.json",
}


def contents(path, kind):
    """What the current code reads: each array as its shape and a sum that depends on its order."""
    if kind == "profiles":
        return _summary(asdict(load_profiles(path)))
    if path.suffix == ".zarr":
        cls = next(cls for cls, name in arrays._KINDS.items() if name == kind)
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
    if isinstance(value, np.ndarray):
        return {key: [*value.shape, float(value.ravel() @ np.arange(1.0, value.size + 1))]}
    return {key: json.dumps(value)}


if __name__ == "__main__":
    results, out = map(Path, sys.argv[1:])
    with zipfile.ZipFile(out, "x", zipfile.ZIP_DEFLATED) as archive:
        for path in (results / example for example in EXAMPLES.values()):
            for file in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
                archive.write(file, file.relative_to(results))
        expected = {kind: [path, contents(results / path, kind)] for kind, path in EXAMPLES.items()}
        archive.writestr("expected.json", json.dumps(expected))
