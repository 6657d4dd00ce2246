"""The code and hardware that a run starts on. Nothing here names a host, a user or a path."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_start(checkout: Path, local: bool) -> dict[str, str]:
    """Describe a start of the workflow, for the report: its time, commit, hardware and Python."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    hardware = f"{_processor()}, {cores()} cores, {memory:.0f} GiB, {platform.system()}"
    return {
        "time": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "commit": _commit(checkout),
        "hardware": hardware if local else f"a cluster, submitted from {hardware}",
        "python": platform.python_version(),
    }


def _processor() -> str:
    """Return the processor's model name, or else its architecture."""
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return named[1]
    return platform.machine()


def _commit(checkout: Path) -> str:
    """Return the checkout's commit, or "unknown".

    An installed package has none, even if it lies inside someone's repository.
    """
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = "git", "describe", "--always", "--exclude=*", "--dirty= with changes"
            return subprocess.check_output(command, cwd=checkout, text=True).strip()
    return "unknown"
