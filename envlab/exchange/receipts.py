"""Remembers which files a session has exported, by their content, so that no other is deleted."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from envlab import store
from envlab.store import Reader


def keep(read: Reader, session: Path, file: Path, format: str) -> None:
    """Record that the session has written this file."""
    with suppress(OSError):  # without a receipt, the file is only never deleted
        receipt = _receipt(read, session, file, format)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def exists(read: Reader, session: Path, file: Path, format: str) -> bool:
    """Return whether a file is, byte for byte, one that the session wrote in this format."""
    return _receipt(read, session, file, format).exists()


def _receipt(read: Reader, session: Path, file: Path, format: str) -> Path:
    owner = read(store.meta.ID.get) or session.resolve()  # one that only imports has no id
    digest = hashlib.sha256(os.fsencode(f"{owner}\n{format}\n"))
    with file.open("rb") as content:
        hashlib.file_digest(content, lambda: digest)
    return user_state_path("envlab") / "exports" / digest.hexdigest()
