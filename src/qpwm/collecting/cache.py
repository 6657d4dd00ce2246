"""What `collect` keeps for next time: only what is certain to come out the same."""

import json
import re
from collections.abc import Mapping
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qpwm.caches import cache_folder
from qpwm.collecting.histories import Histories, read_export
from qpwm.collecting.subject import Subject
from qpwm.envs import ENVS
from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_id
from qpwm.tasks.gym.copying import layers

_PUBLISHED = "numpy", "gymnasium", "minigrid", "popgym"


def cache_path(subject: Subject, sizes: Mapping[str, Any]) -> Path | None:
    """None for an environment whose code is the user's own, and may be edited or reloaded."""
    root = Path(__file__).parents[1]
    files = sorted(root.rglob("*.py"))
    packages = {"numpy", "gymnasium"}
    if subject.source in ENVS:
        packages |= {subject.source} & {"minigrid", "miniworld"}
    elif subject.env:
        packages |= {type(one).__module__.partition(".")[0] for one in layers(subject.env.env)}
        maker = getattr(subject.env.env.spec, "entry_point", "")
        packages.add(re.split("[.:]", getattr(maker, "__module__", str(maker)))[0])
        if not is_id(subject.source) or not packages <= set(_PUBLISHED):
            return None
    else:
        files.append(file_of(subject.source))
    spec = subject.env and subject.env.env.spec
    try:
        made = [
            subject.source,
            subject.arguments,
            sizes,
            spec and spec.to_json(),
            [version(p) for p in sorted(packages)],
        ]
        digest = blake2b(json.dumps(made).encode(), digest_size=16)
    except (ImportError, TypeError, ValueError):  # an argument that JSON cannot hold
        return None
    for path in files:
        digest.update(path.read_bytes())
    return cache_folder() / f"{digest.hexdigest()}.npz"


def cached(path: Path) -> Histories | None:
    try:
        return read_export(path)
    except QpwmError:  # it is absent or damaged
        return None
