"""Makes this process lack what Windows lacks, and refuse what Windows refuses, as far as Linux can.

`pretend` is for a new process, before it imports qpwm.
"""

import builtins
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

MODULES = "fcntl", "grp", "pwd", "resource", "termios"
FUNCTIONS = "fork", "register_at_fork", "sched_getaffinity", "sysconf", "uname", "getuid", "killpg"
SIGNALS = "SIGALRM", "SIGHUP", "SIGKILL", "SIGUSR1", "alarm", "setitimer"


def pretend():
    """Deny these to qpwm alone: other packages choose by `sys.platform`, and still need them."""
    real_import = builtins.__import__

    def guarded_import(name, *more, **named):
        if name in MODULES and _from_qpwm():
            raise ModuleNotFoundError(name=name)
        return real_import(name, *more, **named)

    builtins.__import__ = guarded_import
    _hide(os, FUNCTIONS)
    _hide(signal, SIGNALS)
    if sys.platform == "linux":
        _refuse_as_windows()


def _from_qpwm():
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] == "qpwm"


def _hide(module, names):
    class Guarded(type(module)):
        def __getattribute__(self, name):
            if name in names and _from_qpwm():
                raise AttributeError(name)
            return super().__getattribute__(name)

    module.__class__ = Guarded


def _refuse_as_windows():
    import fcntl

    def fsync(descriptor, real=os.fsync):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError("Bad file descriptor")
        real(descriptor)

    def audit(event, arguments):
        if event in ("os.rename", "os.remove", "shutil.rmtree"):
            for path in arguments[: 2 if event == "os.rename" else 1]:
                _refuse_if_open(Path(os.fsdecode(path)).absolute())

    os.fsync = fsync
    sys.addaudithook(audit)


def _refuse_if_open(path):
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # it has just been closed
            if (opened := link.readlink()).is_relative_to(path) and opened.is_file():
                raise PermissionError(f"{opened} is in use")
