"""What a results folder already holds, where a change of settings need not make it again."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qpwm.config.settings import Settings
from qpwm.errors import QpwmError
from qpwm.io.files import Provenance


def shards_of(results: Path, s: Settings, domain: str) -> int:
    """A finished build keeps its own number, since another would only give the same profiles."""
    for path in results.glob(f"data/{domain}/*/profiles.zarr/zarr.json"):
        with suppress(OSError, KeyError, ValueError):  # a job will say that it is damaged
            header = json.loads(path.read_bytes())["attributes"]["qpwm"]
            if agrees(header["settings"], shared_settings(s)):
                return max(1, sum(Path(name).parent.name == "shards" for name in header["inputs"]))
    return s.shards


def chosen_in(selection: str) -> float:
    from qpwm.io.frames import load_settings_of

    return load_settings_of(Path(selection))["coefficient"]


def trained_as_selected(losses: list[Path], selection: Path) -> bool:
    """Whether the runs that logged these losses had the coefficient that is now selected."""
    from qpwm.io.frames import load_settings_of  # most starts need no pandas

    try:
        chosen = load_settings_of(selection)["coefficient"]
        return all(load_settings_of(one)["condition"]["coefficient"] == chosen for one in losses)
    except QpwmError:
        return False


def shared_settings(s: Settings) -> dict[str, Any]:
    """Under the names that headers give them."""
    sections = (
        *("replay", "histories", "vae", "responses", "model", "planner"),
        *("memory", "calibration", "oracle", "xq"),
    )
    return {name: asdict(getattr(s, name)) for name in sections} | {
        "data_seed": s.data_seed,
        "selected_by": s.selection.by,
        "episodes": s.evaluation.episodes,
        "heldout_pairs": s.pairs.heldout,
        "pair_groups": s.pairs.groups,
        "reliability": {"restarts": s.reliability.restarts, "particles": s.beliefs.particles},
    }


def agrees(found: Provenance, expected: Provenance) -> bool:
    """In the keys that both have."""
    return all(
        agrees(found[key], value) if isinstance(value, dict) else found[key] == value
        for key, value in expected.items()
        if key in found
    )
