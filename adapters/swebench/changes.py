"""Copies what has changed in a folder from one container to another, without git.

It runs on the image's own Python, so it keeps to the standard library of Python 3.7.
`list` describes the untouched folder, `pack` answers with the changes, and `unpack` makes them.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import sys
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

# Git's own files, wherever they lie, and bytecode, which could stand in for a protected file.
LEFT_OUT = {".git", ".gitignore", ".gitattributes", ".gitmodules", "__pycache__"}
ROOM = 16 * 2**20  # bytes. Edits go first, then new files from the smallest up
MODES = {"file": 0o644, "program": 0o755}


def read(path: Path) -> tuple[str, bytes]:
    """Return a file's kind and content."""
    if path.is_symlink():
        return "link", os.fsencode(os.readlink(path))  # noqa: PTH115
    kind = "program" if path.stat().st_mode & stat.S_IXUSR else "file"
    return kind, path.read_bytes()


def summary(path: Path) -> str:
    if path.lstat().st_size > ROOM:
        return "large"
    try:
        kind, content = read(path)
    except PermissionError:
        return "unreadable"
    return f"{kind} {hashlib.sha1(content).hexdigest()}"


def listing() -> dict[str, str]:
    found = {}
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name not in LEFT_OUT]
        for name in set(folders + files) - LEFT_OUT:
            path = Path(folder, name)
            if path.is_symlink() or path.is_file():
                found[str(path)] = summary(path)
    return found


def pack(before: dict[str, str]) -> dict[str, Any]:
    now = listing()
    changed = [name for name in now if now[name] not in (before.get(name), "unreadable")]
    changed.sort(key=lambda name: (name not in before, Path(name).lstat().st_size, name))
    written = {}
    room = ROOM
    for name in changed:
        size = Path(name).lstat().st_size
        if size <= room:
            room -= size
            kind, content = read(Path(name))
            written[name] = [kind, b64encode(content).decode()]
    return {"deleted": sorted(set(before) - set(now)), "written": written}


def unpack(changes: dict[str, Any]) -> None:
    for name in changes["deleted"]:
        Path(name).unlink()
    for name, (kind, content) in changes["written"].items():
        path = Path(name)
        if path.is_symlink() or path.is_file():
            path.unlink()
        elif path.is_dir():
            shutil.rmtree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(os.fsdecode(b64decode(content)))
        else:
            path.write_bytes(b64decode(content))
            path.chmod(MODES[kind])


if __name__ == "__main__":
    verb, root = sys.argv[1:]
    os.chdir(root)
    if verb == "list":
        print(json.dumps(listing()))
    elif verb == "pack":
        print(json.dumps(pack(json.load(sys.stdin))))
    else:
        unpack(json.load(sys.stdin))
