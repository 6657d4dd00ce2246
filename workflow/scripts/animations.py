from pathlib import Path

from qpwm.cli import script
from qpwm.storage.files import write_header
from qpwm.study.agent.models.devices import use_device
from qpwm.study.reports.watch import choose_player, save_episode
from qpwm.study.storage.headers import with_digest


def main(out: Path, runs: list[Path]) -> None:
    """Save an episode of each of RUNS as <domain>.gif in the folder OUT."""
    use_device("cpu", threads=1)
    for run in runs:
        player = choose_player(str(run), None)
        gif = out / f"{player.domain}.gif"
        print(f"{player.domain}: {save_episode(gif, player)}")
        write_header(gif.with_suffix(".json"), "report", with_digest(gif, {}))


if __name__ == "__main__":
    script(main)
