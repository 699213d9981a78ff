"""Carries into a snapshot the files that Docker's `commit` leaves out: those on other mounts.

It runs in a `Shell`'s container, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

import shutil
import sys
import tarfile
from pathlib import Path

ARCHIVE = Path("/.envlab-mounts.tar")
KERNELS = ("/proc/", "/sys/", "/dev/pts/", "/dev/mqueue/")


def places() -> list[Path]:
    """Return the files and folders that a command can write and a commit would lose."""
    mounted = {Path("/"), Path("/dev")}
    found = []
    for line in Path("/proc/mounts").read_text().splitlines():
        _, point, _, options = line.split()[:4]
        path = Path(point.replace("\\040", " "))
        writable = "rw" in options.split(",")
        if writable and path not in mounted and not f"{path}/".startswith(KERNELS):
            found.append(path)
        mounted.add(path)
    found += [path for path in Path("/dev").iterdir() if path not in mounted]
    return [path for path in found if not path.is_symlink() and (path.is_dir() or written(path))]


def written(path: Path) -> bool:
    """The engine's own /etc/hosts names this container's address, so only an edited one goes."""
    started = Path("/dev/ptmx").lstat().st_mtime  # it is made as the container starts
    return path.is_file() and path.stat().st_ctime > started


def pack() -> None:
    with tarfile.open(ARCHIVE, "w") as archive:
        for path in places():
            archive.add(path)


def unpack() -> None:
    for folder in filter(Path.is_dir, places()):  # a volume begins with the image's files
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = lambda member, path: member  # modes and links stay as they were
        archive.extractall("/")
    ARCHIVE.unlink()


if __name__ == "__main__":
    {"pack": pack, "unpack": unpack, "discard": ARCHIVE.unlink}[sys.argv[1]]()
