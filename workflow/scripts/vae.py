from dataclasses import asdict
from pathlib import Path

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance, save
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.models.vae import train_vae
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import VaeSettings
from qpwm.tasks.episodes import Episodes
from qpwm.tasks.task import Task


def main(task: Path, replay: Path, out: Path, settings: str) -> None:
    """Train the VAE on replay frames. SETTINGS is the config's `vae` section as JSON."""
    section, made_by = parse_section(VaeSettings, settings), provenance(replay)
    use_device("cpu", threads=1)
    bank = load(task, Task).simulator.observations
    frames = load(replay, Episodes).histories.observations
    codes, losses = train_vae(bank, frames, section, made_by["data_seed"])
    save(out, codes, made_by | {"vae": asdict(section)})
    print("negative ELBO by epoch:", " ".join(f"{loss:.1f}" for loss in losses))


if __name__ == "__main__":
    script(main)
