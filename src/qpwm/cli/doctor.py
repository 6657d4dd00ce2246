"""`qpwm doctor`: what this machine lacks, and what to do about it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from qpwm.envs import INSTALL_GL, has_gl

_WORKFLOW_PACKAGES = (
    "snakemake",
    "numba",
    "pandas",
    "pyarrow",
    "sklearn",
    "matplotlib",
    "minigrid",
    "miniworld",
)
_LAPTOP_GB = 5  # of disk, for a whole `laptop` run
_TIMEOUT_SECONDS = 120
_DRAW = "import gymnasium, qpwm; gymnasium.make('qpwm/MiniWorld-v0').reset()"
_CUDA = (
    "import torch; print(torch.version.cuda or '', "
    "torch.cuda.get_device_name() if torch.cuda.is_available() else '', sep='|')"
)


class Finding(NamedTuple):
    """The result of one check, which is one line of the doctor's output."""

    topic: str
    level: Literal["ok", "note", "problem"]  # a note: something optional is missing
    text: str


def findings(folder: Path) -> Iterator[Finding]:
    """Check this machine for all that the workflow uses. `folder` is where results would go."""
    if missing := [name for name in _WORKFLOW_PACKAGES if not find_spec(name)]:
        advice = "Install qpwm again with its extra, as in: pip install '.[all]'"
        yield Finding("packages", "problem", f"The workflow needs {', '.join(missing)}. {advice}")
    else:
        yield Finding("packages", "ok", f"Python {sys.version.split()[0]}, with the workflow's.")
    yield _check_gl()
    yield _check_cuda()
    yield _check_compiler()
    yield _check_slurm()
    yield _check_disk(folder)


def _check_gl() -> Finding:
    """Check that MiniWorld can draw."""
    if not has_gl():
        return Finding("GL", "note", f"Missing; only MiniWorld needs it. Run: {INSTALL_GL}")
    if not find_spec("miniworld"):
        return Finding("GL", "note", "Not tried, since only MiniWorld needs it.")
    worked, said = _ask(sys.executable, "-c", _DRAW)
    if not worked:
        return Finding("GL", "problem", f"It does not work: {said} Run: {INSTALL_GL}")
    return Finding("GL", "ok", "MiniWorld draws without a display.")


def _check_cuda() -> Finding:
    """Check that torch loads, and that it can use the GPU if there is one."""
    worked, said = _ask(sys.executable, "-c", _CUDA)
    if not worked:
        return Finding("CUDA", "problem", f"torch does not load ({said}). Install it again.")
    build, _, card = said.partition("|")
    if card:
        return Finding("CUDA", "ok", f"{card}, with CUDA {build}.")
    if _ask("nvidia-smi", "-L")[0]:
        fix = f"Update the driver to one for CUDA {build}." if build else "Install its CUDA build."
        return Finding("CUDA", "problem", f"There is a GPU, but torch cannot use it. {fix}")
    kind = f"CUDA {build} build" if build else "CPU build; a cluster's GPUs need the CUDA one"
    return Finding("CUDA", "note", f"No GPU here, so models run on the CPU. torch is the {kind}.")


def _check_compiler() -> Finding:
    """Check for a C++ compiler."""
    worked, said = _ask(os.environ.get("CXX", "g++"), "-dumpversion")
    if worked:
        return Finding("compiler", "ok", f"C++ {said}.")
    advice = "Only torch.compile needs one, in your own code. Install g++, or name one in CXX."
    return Finding("compiler", "note", f"None found. {advice}")


def _check_slurm() -> Finding:
    """Check whether jobs can be submitted to SLURM."""
    if not shutil.which("sbatch"):
        return Finding(
            "SLURM", "note", "No sbatch, so jobs run here. For a cluster, use its login node."
        )
    worked, said = _ask("sinfo", "--noheader", "--summarize", "--format=%R")
    if not worked:
        return Finding(
            "SLURM", "note", f"It does not answer ({said}). To use it, get sinfo to work."
        )
    if not find_spec("snakemake_executor_plugin_slurm"):
        return Finding("SLURM", "problem", "Run: pip install snakemake-executor-plugin-slurm")
    return Finding(
        "SLURM", "ok", f"Partitions: {', '.join(said.split())}. Name yours under `cluster`."
    )


def _check_disk(folder: Path) -> Finding:
    """Check that a results folder can be written, and has room for a `laptop` run."""
    existing = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    free, other = shutil.disk_usage(existing).free / 1e9, "name another folder in `results`."
    if not os.access(existing, os.W_OK):
        return Finding("disk", "problem", f"{existing} cannot be written. Change that, or {other}")
    if free < _LAPTOP_GB:
        text = f"{free:.1f} GB free in {existing}. Make room for {_LAPTOP_GB}, or {other}"
        return Finding("disk", "problem", text)
    return Finding("disk", "ok", f"{free:,.0f} GB free. `qpwm estimate` says what a target needs.")


def _ask(*command: str) -> tuple[bool, str]:
    """Run a program. Return whether it succeeded, and its output or its last line of errors."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    last_words = "".join(done.stderr.strip().splitlines()[-1:])
    return (False, last_words) if done.returncode else (True, done.stdout.strip())
