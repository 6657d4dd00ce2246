from pathlib import Path

from qpwm.cli import script
from qpwm.models.devices import use_device
from qpwm.reporting.watch import choose_subject, save_episode


def main(out: Path, runs: list[Path]) -> None:
    """Save an episode of each of RUNS as <domain>.gif in the folder OUT."""
    use_device("cpu", threads=1)
    for subject in (choose_subject(str(run), None) for run in runs):
        print(f"{subject.domain}: {save_episode(out / f'{subject.domain}.gif', subject)}")


if __name__ == "__main__":
    script(main)
