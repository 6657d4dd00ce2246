from pathlib import Path

from qpwm.cli import script
from qpwm.study.storage.frames import gather_episodes


def main(out: Path, preset: str, episodes: list[Path]) -> None:
    """Gather the last snapshot's episodes of several runs into one tidy file."""
    print(f"{gather_episodes(out, episodes, preset):,} episodes of {len(episodes)} runs")


if __name__ == "__main__":
    script(main)
