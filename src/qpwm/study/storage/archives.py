"""Many small files as one .tar.xz. Their headers are alike, so together they shrink a lot."""

import lzma
import tarfile
from pathlib import Path

from qpwm.storage.files import reading, writing


def pack(path: Path, names: list[str], folder: Path) -> None:
    """Archive the named files of a folder.

    It records no owner and no time, so that the same files give the same bytes.
    """
    with writing(path) as scratch, tarfile.open(scratch, "w:xz") as archive:
        for name in sorted(names, key=lambda name: (Path(name).name, name)):
            entry = tarfile.TarInfo(name)
            entry.size = (folder / name).stat().st_size
            with (folder / name).open("rb") as file:
                archive.addfile(entry, file)


def unpack(path: Path, names: list[str], folder: Path) -> None:
    """Extract the named files into a folder. Whatever else the archive holds is ignored."""
    wanted = set(names)
    with reading(path, tarfile.TarError, lzma.LZMAError, EOFError), tarfile.open(path) as archive:
        for entry in archive:
            if entry.name in wanted and entry.isfile() and (file := archive.extractfile(entry)):
                (folder / entry.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / entry.name).write_bytes(file.read())
