"""The optional dependencies: the error for a missing one, and its installation."""

import re
import subprocess
import sys
from importlib import invalidate_caches, metadata
from pathlib import Path

from envlab.core import cuda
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
TORCH = "2.13.0"  # as in constraints.txt
TORCH_BUILDS = "https://download.pytorch.org/whl"  # its makers' own
USUAL_TORCH_BUILD = "130"  # that pip takes if it is told nothing
SEES_CARD = "import sys, torch; sys.exit(not torch.cuda.is_available())"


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
    """Install an extra with pip, beside this envlab. torch is the build that fits the card."""
    card = cuda.card() if extra == "train" else None
    needs_own_build = card and card.torch_build not in (None, USUAL_TORCH_BUILD)
    _pip(extra, *packages(extra), *(_torch_for(card) if card and needs_own_build else ()))
    if not card or not card.torch_build or _torch_sees_card():
        return
    _pip(extra, *_torch_for(card))  # another build was there already
    if not _torch_sees_card():
        raise InputError(
            f"torch is installed, but does not see the {card.name}. If its driver was just "
            "updated, restart the machine."
        )


def torch_cure(card: cuda.NvidiaCard) -> str:
    """Say why torch does not see a card, and what helps."""
    if card.torch_build:
        return f"This build of torch cannot use the {card.name}. Run `envlab install train`."
    return f"No build of torch uses the {card.name} with driver {card.driver}. Update the driver."


def _torch_for(card: cuda.NvidiaCard) -> list[str]:
    build = f"cu{card.torch_build}"
    return [f"torch=={TORCH}+{build}", "--extra-index-url", f"{TORCH_BUILDS}/{build}"]


def _torch_sees_card() -> bool:
    return not subprocess.run([sys.executable, "-c", SEES_CARD], capture_output=True).returncode


def _pip(extra: str, *arguments: str) -> None:
    pinned = ["-c", str(CONSTRAINTS)] if CONSTRAINTS.exists() else []
    command = sys.executable, "-m", "pip", "install", *pinned, *arguments
    run_program(f"pip could not install {extra}", *command)
    invalidate_caches()
