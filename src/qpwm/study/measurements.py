"""The files of runs and audits that a study's reports read, and whether each is still current."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from qpwm.settings import Settings
from qpwm.store.files import Provenance
from qpwm.store.frames import conditions_of, load_frames
from qpwm.study import layout
from qpwm.study.audits import audit_of
from qpwm.study.layout import SELECTED, Run
from qpwm.study.targets import REPORTS, in_all


def inputs_of(s: Settings, target: str) -> list[str]:
    """Within the results folder. A table of the data, or of other tables, has none."""
    if target == "episodes":
        return layout.episode_files(s)
    return REPORTS[target].needs(s).files() if target in REPORTS else []


def measurements(s: Settings) -> list[str]:
    names = dict.fromkeys(name for target in in_all(s) for name in inputs_of(s, target))
    return [name for name in names if ".." not in Path(name).parts]  # a copy may be a stranger's


def is_current(results: Path, name: str, s: Settings) -> bool:
    """False for a file from other settings, as in a folder whose rerun is not finished."""
    if not (results / name).exists():
        return False
    rows, (found,) = load_frames([results / name])
    runs = _runs_behind(name, s)
    expected = _shared(s)
    if runs and runs[0].series == layout.TERMINAL:
        expected["curves"] = s.evaluation.curves
    if not _agrees(found, expected):
        return False
    if not runs:
        return True
    trained = conditions_of([found]) if "condition" in found else found.get("conditions", {})
    recipes = {run: layout.recipe(s, *run[:-1]) for run in runs}
    return (
        set(rows["seed"]) == {run.seed for run in runs}
        and any(found["training"] == asdict(recipe.training) for recipe in recipes.values())
        and all(
            _agrees(trained[run.condition], _as_trained(run, asdict(recipe.condition)))
            if run.condition in trained
            else run.series == layout.SWEEP
            for run, recipe in recipes.items()
        )
    )


def _runs_behind(name: str, s: Settings) -> list[Run]:
    first, *rest = name.removesuffix(".parquet").split("/")
    if first == "audits":
        return audit_of(*rest).runs(s, rest[1])
    if first == "selection":
        return layout.sweep_runs(s, rest[0])
    if first == "yardsticks":
        return []
    domain, condition, coefficient, seed, _ = rest
    return [Run(first, domain, condition, coefficient, int(seed))]


def _shared(s: Settings) -> dict[str, Any]:
    """Under the names that headers give them."""
    sections = (
        *("replay", "histories", "vae", "responses", "model", "planner"),
        *("memory", "calibration", "oracle", "xq"),
    )
    return {name: asdict(getattr(s, name)) for name in sections} | {
        "data_seed": s.data_seed,
        "episodes": s.evaluation.episodes,
        "heldout_pairs": s.pairs.heldout,
        "pair_groups": s.pairs.groups,
        "reliability": {"restarts": s.reliability.restarts, "particles": s.beliefs.particles},
    }


def _as_trained(run: Run, condition: dict[str, Any]) -> dict[str, Any]:
    if selected := run.coefficient == SELECTED:
        del condition["coefficient"]
    return condition | {"selected": selected}


def _agrees(found: Provenance, expected: Provenance) -> bool:
    """In the keys that both have."""
    return all(
        _agrees(found[key], value) if isinstance(value, dict) else found[key] == value
        for key, value in expected.items()
        if key in found
    )
