"""Whether the control tests see memory: how encoders of known quality align on each benchmark."""

import qpwm
from benchmarks.encoders import SUFFICIENT, alignments, maze_marginals
from benchmarks.timing import Figures


def run() -> Figures:
    for task in SUFFICIENT:
        histories = qpwm.collect(task, 100, seed=3, beliefs=True, progress=False)
        for name, value in alignments(task, histories).items():
            yield f"{task}: {name}", value
        if task.startswith("MiniGrid"):
            score = qpwm.score(maze_marginals(histories), histories)
            yield f"{task}: the belief's marginals", score.alignment
            yield f"{task}: their memory score", score.memory
