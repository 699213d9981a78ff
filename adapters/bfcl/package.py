"""The `bfcl-eval` package, in a folder of its own: its checker needs nothing that it pins."""

import importlib
import json
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.programs import run_program

RELEASE = "bfcl-eval==2026.3.23"


def home() -> Path:
    return user_cache_path("envlab") / "graders" / RELEASE.replace("==", "-")


def install() -> None:
    """Put the package there, without its dependencies, unless it is whole."""
    home().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home()}.lock"):
        if not (home() / "installed").exists():
            pip = sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade", "--target"
            run_program("pip could not fetch BFCL", *pip, home(), RELEASE)
            (home() / "installed").touch()


def require() -> None:
    """Raise `InputError` unless the package can be used."""
    if not find_spec("mpmath"):
        raise missing_extra("BFCL", "bfcl")
    if not (home() / "installed").exists():
        raise InputError("BFCL's tasks and checker are missing. Run `envlab data pull bfcl`.")


def module(name: str) -> ModuleType:
    """Return one of its modules."""
    if str(home()) not in sys.path:
        sys.path.insert(0, str(home()))
    return importlib.import_module(f"bfcl_eval.{name}")


@cache
def lines(file: str) -> list[dict[str, Any]]:
    """Return the records of one of its data files."""
    text = (home() / "bfcl_eval" / "data" / file).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines() if line.strip()]
