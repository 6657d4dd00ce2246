"""What an audit saves: one Parquet file for each domain."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from qpwm.storage.files import Provenance
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.devices import use_device
from qpwm.study.storage.frames import conditions_of, run_columns, save_frame
from qpwm.study.storage.headers import with_digest
from qpwm.study.storage.runs import load_models


def save_audit(
    path: Path, frame: pd.DataFrame, settings: Provenance, runs: Sequence[Provenance]
) -> None:
    """Save an audit's rows, with its settings and those of the `runs` that it looked at."""
    shared = {key: run[key] for run in runs for key in ("model", "training")}
    made_by = {**settings, **shared, "conditions": conditions_of(runs)}
    save_frame(path, frame, with_digest(path, made_by))


def audit_models(
    out: Path,
    runs: list[Path],
    made_by: Provenance,
    rows: Callable[[InferenceModel, Provenance, Path], Iterable[Mapping[str, Any]]],
    varying: Collection[str] = (),
) -> None:
    """Measure each run's final model, and save all the rows as one audit.

    `rows` is given a model, its settings and its folder. The runs may differ in `varying`.
    """
    use_device("cpu", threads=1)
    models, trained = load_models(runs, varying=varying)
    frames = [
        run_columns(pd.DataFrame(rows(model, settings, folder)), settings)
        for model, settings, folder in zip(models, trained, runs, strict=True)
    ]
    save_audit(out, pd.concat(frames), made_by, trained)
