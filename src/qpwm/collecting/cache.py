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
from qpwm.collecting.requested import RequestedTask
from qpwm.envs import ENVS
from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_id
from qpwm.tasks.gym.copying import layers

_PUBLISHED = "numpy", "gymnasium", "minigrid", "popgym", "memory_gym", "ale_py"


def cache_path(task: RequestedTask, sizes: Mapping[str, Any]) -> Path | None:
    """Name the cache's file for this request, by all that its result depends on.

    It gives None for an environment whose code is the user's own, and may be edited or reloaded.
    """
    root = Path(__file__).parents[1]
    files = sorted(root.rglob("*.py"))
    packages, spec = {"numpy", "gymnasium"}, None
    if task.source in ENVS:
        packages |= {task.source} & {"minigrid", "miniworld"}
    elif task.is_tables:
        files.append(file_of(task.source))
    else:
        env = task.player.env
        packages |= {type(layer).__module__.partition(".")[0] for layer in layers(env)}
        maker = getattr(spec := env.spec, "entry_point", "")
        packages.add(re.split("[.:]", getattr(maker, "__module__", str(maker)))[0])
        if not is_id(task.source) or not packages <= set(_PUBLISHED):
            return None
    try:
        made = [
            task.source,
            task.arguments,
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
    """Open a file of the cache, if it is there and whole."""
    try:
        return read_export(path)
    except QpwmError:  # it is absent or damaged
        return None
