"""`qpwm.collect` at its default sizes, each task in a new process and with no cache."""

import json
import subprocess
import sys
from time import perf_counter

from benchmarks.encoders import SUFFICIENT
from benchmarks.timing import Figures
from qpwm.envs import ENVS

TASKS = *ENVS, *SUFFICIENT
# By VmHWM, since a child's ru_maxrss starts from its parent's.
_COLLECT = """
import json, pathlib, re, sys, qpwm
histories = qpwm.collect(sys.argv[1], beliefs=True, cache=False, progress=False)
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
warnings = [one.split(",")[0].split(":")[0] for one in histories.warnings]
print(json.dumps({"MiB": int(peak) // 1024, "r": histories.reliability, "warnings": warnings}))
"""


def run() -> Figures:
    for task in TASKS:
        began = perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", _COLLECT, task], text=True)
        yield f"{task}: seconds", perf_counter() - began
        for name, value in json.loads(printed.splitlines()[-1]).items():
            yield f"{task}: {name}", value
