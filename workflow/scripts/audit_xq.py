from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from qpwm.analysis.cartpole_battery import (
    TOLERANCE,
    Predictor,
    battery,
    filtered,
    imagined,
    simulated,
)
from qpwm.cli import script
from qpwm.models.devices import use_device
from qpwm.models.frozen import FrozenRSSM
from qpwm.simulation.systems import System
from qpwm.simulation.task import Task
from qpwm.store.arrays import load
from qpwm.store.frames import run_columns, save_audit
from qpwm.store.runs import load_models
from qpwm.xq.executable import budget_curve, score_model
from qpwm.xq.model import Runs
from qpwm.xq.score import COMPONENTS
from qpwm.xq.stiffness import elasticity


def main(data: Path, out: Path, samples: int, data_seed: int, runs: list[Path]) -> None:
    """Score the explanation quality of CartPole's simulator, its exact filter and these RUNS."""
    use_device("cpu", threads=1)
    system, (models, trained) = load(data / "task.zarr", Task).simulator, load_models(runs)
    assert isinstance(system, System)
    frames = [
        pd.DataFrame(_rows(one, samples, seed)).assign(domain="cartpole", condition=name, seed=seed)
        for name, one in (("simulator", simulated), ("exact-filter", partial(filtered, system)))
        for seed in dict.fromkeys(run["seed"] for run in trained)
    ]
    for model, run in zip(models, trained, strict=True):
        assert isinstance(model, FrozenRSSM)
        rows = _rows(partial(imagined, model), samples, run["seed"])
        frames.append(run_columns(pd.DataFrame(rows), run))
    made_by = {"data_seed": data_seed, "xq": {"samples": samples, "tolerance": TOLERANCE}}
    save_audit(out, pd.concat(frames), made_by, trained)


def _rows(predictor: Predictor, samples: int, seed: int) -> Iterator[dict[str, Any]]:
    report = score_model(model := battery(predictor), samples, seed)
    scores = {name: getattr(report, name) for name in COMPONENTS}
    for name, value in (scores | {"XQ": report.xq, "A": report.attainment}).items():
        yield {"kind": "score", "subject": name, "value": value}
    for f in report.findings:
        yield {"kind": f.component, "subject": f.subject, "value": f.score, "detail": f.detail}
    for name, (low, high) in model.bands.items():
        value = elasticity(Runs(model, samples, seed), name).value
        yield {
            "kind": "elasticity",
            "subject": f"{name}, in [{low:.3f}, {high:.3f}]",
            "value": value,
        }
    for n, seconds, se in budget_curve(model, samples, seed):
        yield {"kind": "budget", "samples": n, "seconds": seconds, "value": se}


if __name__ == "__main__":
    script(main)
