"""The frames of MiniWorld-Room, which another process draws.

GL's state can be neither copied nor forked, nor shared between threads, so none is kept here.
A pose is (x, y, heading) in metres, with y into the hall and headings turning left from there.
"""

import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from qpwm.envs import INSTALL_GL, has_gl
from qpwm.errors import QpwmError

if not has_gl():
    raise QpwmError(f"MiniWorld needs the GL libraries. On Debian or Ubuntu: {INSTALL_GL}")

Pose = tuple[int, int, int]

BOOTHS: tuple[Pose, ...] = (-1, 1, 1), (1, 1, 3), (-1, 2, 1), (1, 2, 3)  # standing in each
FURNITURE = "desk", "shelf", "table", "cabinet"


class View(NamedTuple):
    """All that a frame depends on."""

    pose: Pose
    order: tuple[int, ...]
    curtains: bool
    target: Pose | None  # the booth in which the object is to be seen
    decoy: Pose | None
    cover: Pose | None  # the booth in which a cover is to be seen


@cache
def frame_of(view: View) -> np.ndarray:
    """Give the 64 x 64 RGB frame of a view, which is drawn once and then cached."""
    return _painter(os.getpid()).draw(view)


class _Painter:
    """A handle on the subprocess that draws MiniWorld's frames, which ends when its pipe closes."""

    def __init__(self) -> None:
        self._lock, self._log = Lock(), TemporaryFile()  # noqa: SIM115
        self._process: Any = Popen(
            [sys.executable, "-P", "-m", "qpwm.envs.miniworld_scene"],
            stdin=PIPE,
            stdout=PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # out of Ctrl-C's reach
        )

    def draw(self, view: View) -> np.ndarray:
        """Send a view to the subprocess, and wait for its frame. Threads take turns."""
        with self._lock, suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            try:
                pickle.dump(view, self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except BaseException:  # its late answer would be taken for the next view's
                self._process.kill()
                self._process.wait()
                self._process.stdout.read()
                _painter.cache_clear()
                raise
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise QpwmError(
            f"MiniWorld cannot draw ({last_line}). It needs qpwm[all], and GL's driver."
        )


@cache
def _painter(process_id: int) -> _Painter:
    """Give the painter of the process with this id, since a fork must not share its parent's."""
    return _Painter()
