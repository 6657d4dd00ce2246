from pathlib import Path

from qpwm.cli import script
from qpwm.storage.files import write_header
from qpwm.study.agent.models.devices import use_device
from qpwm.study.reports.watch import choose_subject, save_episode
from qpwm.study.storage.headers import with_digest


def main(out: Path, runs: list[Path]) -> None:
    """Save an episode of each of RUNS as <domain>.gif in the folder OUT."""
    use_device("cpu", threads=1)
    for subject in (choose_subject(str(run), None) for run in runs):
        gif = out / f"{subject.domain}.gif"
        print(f"{subject.domain}: {save_episode(gif, subject)}")
        write_header(gif.with_suffix(".json"), "report", with_digest(gif, {}))


if __name__ == "__main__":
    script(main)
