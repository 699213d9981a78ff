"""The optional dependencies: the error for a missing one, and its installation."""

import re
import sys
from importlib import invalidate_caches, metadata
from pathlib import Path

from envlab.core.errors import InputError
from envlab.core.programs import run_program

EXTRAS = (
    "alfworld",
    "bfcl",
    "browser",
    "mcp",
    "openenv",
    "ray",
    "spreadsheetbench",
    "swebench",
    "train",
)
CONSTRAINTS = Path(__file__).parents[2] / "constraints.txt"  # only a checkout has it


def missing_extra(what: str, extra: str) -> InputError:
    """Return the error for something that cannot run without an extra."""
    return InputError(f"{what} is an extra. Run `envlab install {extra}`.")


def named_in(message: str) -> str | None:
    """Return the extra that an error asks for. Between processes an error is only its message."""
    found = re.search(rf"`envlab install ({'|'.join(EXTRAS)})`", message)
    return found[1] if found else None


def packages(extra: str) -> list[str]:
    """Return an extra's requirements."""
    if extra not in EXTRAS:
        raise InputError(f"There is no extra {extra!r}. There are: {', '.join(EXTRAS)}.")
    parts = (line.partition(";") for line in metadata.requires("envlab") or ())
    return [package for package, _, marker in parts if f'extra == "{extra}"' in marker]


def install(extra: str) -> None:
    """Install an extra with pip, beside this envlab."""
    pinned = ["-c", str(CONSTRAINTS)] if CONSTRAINTS.exists() else []
    command = sys.executable, "-m", "pip", "install", *pinned, *packages(extra)
    run_program(f"pip could not install {extra}", *command)
    invalidate_caches()
