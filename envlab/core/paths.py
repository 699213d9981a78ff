"""Paths as users type them."""

import os.path
from pathlib import Path


def expanded(path: str | Path) -> Path:
    """With `~` resolved. `Path.expanduser` raises on a name such as `~draft.json`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
