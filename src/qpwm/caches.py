"""Where qpwm keeps what it could make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Give the folder of qpwm's caches: `QPWM_CACHE` if that is set, or else the user's default."""
    return Path(os.environ.get("QPWM_CACHE") or user_cache_path("qpwm"))
