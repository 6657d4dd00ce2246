"""Read which coefficient a sweep chose, so that the rules can plan the jobs that depend on it."""

from pathlib import Path

from qpwm.study.storage.headers import header_of


def chosen_coefficient(selection: Path) -> float:
    """Return the coefficient that won in a selection file."""
    from qpwm.study.storage.frames import load_settings_of  # most starts need no pyarrow

    return load_settings_of(selection)["coefficient"]


def trained_as_selected(run_files: list[Path], selection: Path) -> bool:
    """Say whether the runs that wrote these files had the coefficient that is now selected."""
    if not (chosen := header_of(selection)):
        return False
    coefficient = chosen["settings"]["coefficient"]
    return all(
        header and header["settings"]["condition"]["coefficient"] == coefficient
        for header in map(header_of, run_files)
    )
