"""Where qpwm keeps what it could make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("QPWM_CACHE") or user_cache_path("qpwm"))
