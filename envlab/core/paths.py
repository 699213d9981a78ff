"""Paths as users type them."""

import os.path
from pathlib import Path


def expanded(path: str | Path) -> Path:
    """Resolve `~`. `Path.expanduser` would raise on a name such as `~draft.json`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
