from pathlib import Path

from qpwm.cli import script
from qpwm.domains import load_domain
from qpwm.simulation.compiler import compile_task, compile_worlds
from qpwm.store.arrays import save


def main(domain: str, task: Path, worlds: Path) -> None:
    """Compile a domain to tables: TASK for training, WORLDS with every split for evaluation."""
    definition = load_domain(domain)
    save(task, compile_task(definition), {"domain": domain})
    save(worlds, compile_worlds(definition), {"domain": domain})


if __name__ == "__main__":
    script(main)
