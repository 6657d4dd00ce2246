"""What a results folder already holds, where a change of settings need not make it again."""

from pathlib import Path

from qpwm.errors import QpwmError
from qpwm.study.config.settings import Settings
from qpwm.study.storage.headers import header_of
from qpwm.study.workflow.changes import Outputs


def shards_of(results: Path, s: Settings, domain: str) -> int:
    """A finished build keeps its own number, since another would only give the same profiles."""
    for path in results.glob(f"data/{domain}/*/profiles.zarr"):
        header = header_of(path)
        if header and not Outputs(results, s).changes(path.relative_to(results).as_posix()):
            return max(1, sum(Path(name).parent.name == "shards" for name in header["inputs"]))
    return s.shards


def chosen_in(selection: str) -> float:
    from qpwm.study.storage.frames import load_settings_of

    return load_settings_of(Path(selection))["coefficient"]


def trained_as_selected(losses: list[Path], selection: Path) -> bool:
    """Whether the runs that logged these losses had the coefficient that is now selected."""
    from qpwm.study.storage.frames import load_settings_of  # most starts need no pandas

    try:
        chosen = load_settings_of(selection)["coefficient"]
        return all(load_settings_of(one)["condition"]["coefficient"] == chosen for one in losses)
    except QpwmError:
        return False
