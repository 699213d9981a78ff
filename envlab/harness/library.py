"""Ready Contracts: the built-in ones, and those in `components/` in the working folder."""

import re
from importlib.resources import files
from pathlib import Path

from envlab.core.disk import write_whole
from envlab.core.errors import InputError
from envlab.harness.files import read_text, suggest, validate
from envlab.harness.stack import Contract

FOLDER = Path("components")


def library() -> dict[str, Contract]:
    """Return the ready Contracts by name."""
    folders = [Path(str(files("envlab.components"))), FOLDER]
    paths = [path for folder in folders for path in sorted(folder.glob("[!_.]*.py"))]
    return {path.stem: read_contract(path) for path in paths}


def contract(name: str, **params: float | str) -> Contract:
    """Return a library Contract with its parameters."""
    known = library()
    if name not in known:
        raise InputError(f"There is no Contract {name!r} in the library.{suggest(name, known)}")
    return known[name].model_copy(update={"params": params})


def read_contract(path: Path) -> Contract:
    """Return a Python file as a Contract."""
    return validate(Contract, {"name": path.stem, "source": read_text(path)}, path)


def save_contract(saved: Contract, name: str) -> Path:
    """Add a Contract to the working folder's library, and return its path."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,60}", name):
        raise InputError("Name it in lower-case letters, digits and underscores.")
    if name in library():
        raise InputError(f"The library has a Contract named {name} already.")
    FOLDER.mkdir(exist_ok=True)
    path = FOLDER / f"{name}.py"
    write_whole(path, saved.source)
    return path
