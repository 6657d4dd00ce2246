"""Are `diagnose`'s verdicts right? PPO agents with planted faults, and sound ones.

Each verdict is added to verdicts.csv beside this file, and one that is there is not repeated. The
trained weights are kept in results/planted.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time
from typing import Any

import gymnasium
import pandas as pd
import torch

import qpwm
from benchmarks import ROOT
from benchmarks.planted.ppo import Agent, Faults, train
from benchmarks.planted.tasks import DESIGN, KEPT, TASKS, Task
from benchmarks.timing import Figures, append_rows

ROWS, WEIGHTS = Path(__file__).with_name("verdicts.csv"), ROOT / "results/planted"
SEEDS = 1, 2
SOLVED = 0.8  # of the way from the best return without memory to the best with it
DUE = {
    "none": "sound",
    "reset in training too": "lost",
    "short backpropagation": "lost",
    "cue masked": "not-stored",
    "never reaches": "not-reached",
    "fully observed": "not-needed",
    # These are planted in the sound agent, after its training.
    "reset at evaluation": "lost",
    "state never passed": "lost",
    "untrained head": "unused",
}
_AFTER_TRAINING = "reset at evaluation", "state never passed", "untrained head"


def run() -> Figures:
    for seed in SEEDS:
        for name in TASKS:
            if (
                not ROWS.exists()
                or pd.read_csv(ROWS).query("task == @name and seed == @seed").empty
            ):
                append_rows(ROWS, list(verdicts(name, seed)))
    rows = with_due(pd.read_csv(ROWS))
    yield "left out, since training failed", int(rows["due"].isna().sum())
    rows = rows.dropna(subset="due")
    for label, tasks in {"design": DESIGN, "kept": KEPT}.items():
        some = rows[rows["task"].isin(tasks)]
        yield f"{label} tasks: right", f"{(some['verdict'] == some['due']).sum()} of {len(some)}"
    resets = rows[rows["fault"].str.startswith("reset") & (rows["due"] == "lost")]
    errors = resets["lost_after"] - resets["task"].map(lambda name: TASKS[name].lost_after)
    yield "lost_after within 2 steps of a reset", f"{(errors.abs() <= 2).sum()} of {len(resets)}"
    yield "confusion", f"\n{pd.crosstab([rows['fault'], rows['due']], rows['verdict'])}"


def with_due(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the verdict that is due, by the fault and the return alone.

    An agent that solves its task in spite of a fault is sound. None is due if an agent with no
    fault did not learn, nor for the faults that were planted in it.
    """
    solved = rows["success"] >= SOLVED
    due = rows["fault"].map(DUE).mask(solved & (rows["fault"] != "fully observed"), "sound")
    learned = (solved & (rows["fault"] == "none")).groupby([rows["task"], rows["seed"]])
    needs_learning = rows["fault"].isin(["none", *_AFTER_TRAINING])
    return rows.assign(due=due.mask(needs_learning & ~learned.transform("any")))


def verdicts(name: str, seed: int) -> Iterator[dict[str, Any]]:
    """Diagnose one task's agents."""
    task = TASKS[name]
    for fault, agent, make in agents(name, seed):
        began = process_time()
        report = qpwm.diagnose(agent, make, progress=False)
        success = (report.mean_return.value - task.forgetful) / (1 - task.forgetful)
        yield {
            **{"task": name, "seed": seed, "fault": fault, "success": round(success, 2)},
            **{"verdict": report.verdict, "lost_after": report.lost_after},
            "processor_seconds": round(process_time() - began),
        }


def agents(name: str, seed: int) -> Iterator[tuple[str, Agent, Callable[[], gymnasium.Env]]]:
    """Give each fault that a task can have, with its agent and the environment that it plays."""
    task = TASKS[name]
    in_training = {
        "none": Faults(),
        "reset in training too": Faults(reset_every=task.reset_every),
        "short backpropagation": Faults(window=2),
        "cue masked": Faults(masked=task.cue_entries),
        "fully observed": Faults(),
    }
    if task.needed_action is not None:
        in_training["never reaches"] = Faults(fined_action=task.needed_action)
    for fault, faults in in_training.items():
        make = task.fully_observed if fault == "fully observed" else task.make
        yield fault, _trained(f"{name}, {fault}", task, make, faults, seed), make
    for fault, every in {"reset at evaluation": task.reset_every, "state never passed": 1}.items():
        agent = _trained(f"{name}, none", task, task.make, Faults(), seed)
        agent.faults.reset_every = every
        yield fault, agent, task.make
    if task.needed_action is None:  # or else it would not reach the choice
        agent = _trained(f"{name}, none", task, task.make, Faults(), seed)
        agent.actor.reset_parameters()
        yield "untrained head", agent, task.make


def _trained(
    label: str, task: Task, make: Callable[[], gymnasium.Env], faults: Faults, seed: int
) -> Agent:
    torch.manual_seed(seed)
    agent, path = Agent(make(), faults), WEIGHTS / f"{label}, {seed}.pt"
    if not path.exists():
        train(agent, make, task.discount, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(agent.state_dict(), path)
    agent.load_state_dict(torch.load(path))
    return agent
