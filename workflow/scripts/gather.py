from pathlib import Path

from qpwm.cli import script
from qpwm.store.files import check_alike
from qpwm.store.frames import load_frames, save_frame


def main(out: Path, preset: str, episodes: list[Path]) -> None:
    """Gather the last snapshot's episodes of several runs into one tidy file."""
    frame, runs = load_frames(episodes)
    check_alike(episodes, runs)
    final = frame[frame["update"] == frame["update"].max()]
    save_frame(out, final, {"preset": preset, "runs": runs})
    print(f"{len(final):,} episodes of {len(runs)} runs")


if __name__ == "__main__":
    script(main)
