from pathlib import Path

from qpwm.cli import script
from qpwm.envs import load_domain
from qpwm.storage.arrays import save


def main(domain: str, task: Path, splits: Path) -> None:
    """Compile a domain to tables: TASK for training, SPLITS for evaluation."""
    definition = load_domain(domain)
    save(task, definition.compile_task(), {"domain": domain})
    save(splits, definition.compile_splits(), {"domain": domain})


if __name__ == "__main__":
    script(main)
