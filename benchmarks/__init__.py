"""Speed and memory, each fast path beside its reference in one run: `python -m benchmarks`."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "src"))  # so that a bare checkout is enough
