from pathlib import Path

from qpwm.cli import script
from qpwm.storage.arrays import load, provenance
from qpwm.storage.profiles import load_profiles, profile_writer
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Task


def main(task: Path, out: Path, shards: list[Path]) -> None:
    """Join the SHARDS of a response build, in order, into one store of profiles."""
    made_by, compiled = provenance(*shards), load(task, Task)
    parts, done = [load_profiles(shard).responses for shard in shards], 0
    section = ResponseSettings(**made_by["responses"])
    with profile_writer(out, sum(map(len, parts)), compiled, section, made_by) as write:
        for part in parts:
            write(slice(done, done + len(part)), part)
            done += len(part)
    print(f"{done:,} profiles")


if __name__ == "__main__":
    script(main)
