"""A user's Python file, together with the files that it imports from its own folder."""

import ast
import runpy
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import invalidate_caches
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import Any

from envlab.core.digests import digest, digest_bytes

_imported: set[str] = set()  # the modules that users' files have imported
_searched: list[str] = []  # the folders that were added to `sys.path`, the latest first
_lock = threading.RLock()


def files(path: Path, root: Path | None = None, package: str = "") -> list[Path]:
    """Return a Python file, and all that it imports from under `root`, by default its folder.

    `package` is the name under which `root` itself is imported, if it is a package.
    """
    root = root or path.parent
    found = [path]
    for file in found:  # the list grows as it is read
        for imported in _imported_files(file, root, package):
            if imported not in found:
                found.append(imported)
    return found


def adapter_files(address: str) -> list[Path]:
    """Return an adapter's file, and then those that it imports from its folder or package."""
    if address.endswith(".py"):
        return files(Path(address))
    module = address.partition(":")[0]
    top = "envlab.adapters" if module.startswith("envlab.adapters.") else module.partition(".")[0]
    own = find_spec(module)
    package = find_spec(top)
    assert own and own.origin and package
    folders = package.submodule_search_locations
    return files(Path(own.origin), Path(next(iter(folders))) if folders else None, top)


def hash_of(path: Path) -> str:
    """Return the hash of a Python file with all that it imports from its folder."""
    return digest([source_hash(file.read_bytes()) for file in files(path)])


def source_hash(source: bytes) -> str:
    """Return the hash of Python code, in which comments and layout do not count."""
    try:
        return digest(ast.unparse(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return digest_bytes(source)


def run(path: Path, name: str) -> dict[str, Any]:
    """Run a file under a module's name, and return its globals.

    It imports the user's other files as they are now, whatever this process has imported before.
    """
    folder = str(path.parent)
    with _lock:
        _forget(files(path)[1:], path.parent)
        before = set(sys.modules)
        sys.path.insert(0, folder)
        try:
            return runpy.run_path(str(path), run_name=name)
        finally:
            _imported.update(filter(_is_users_module, set(sys.modules) - before))
            sys.path.remove(folder)
            _search_last(folder)


@cache
def is_library(file: str) -> bool:
    """Return whether a file is part of Python, of an installed package or of envlab."""
    if file.startswith("<"):
        return file.startswith("<frozen")
    return any(Path(file).is_relative_to(folder) for folder in _library_folders())


@cache
def _library_folders() -> list[Path]:
    envlab = Path(__file__).parents[1]
    adapters = envlab.with_name("adapters")  # in a checkout
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return [envlab, adapters, *map(Path, folders)]


def _search_last(folder: str) -> None:
    """Let a file's functions import from its folder later, without hiding a library from envlab."""
    others = [entry for entry in sys.path if entry not in _searched]
    _searched[:] = [entry for entry in dict.fromkeys([folder, *_searched]) if entry not in others]
    sys.path[:] = others + _searched


def _forget(beside: list[Path], folder: Path) -> None:
    """Drop the modules of users' files, so that Python reads them again."""
    for file in beside:
        if file.is_relative_to(folder):
            parts = file.relative_to(folder).with_suffix("").parts
            _imported.update(".".join(parts[:end]) for end in range(1, len(parts) + 1))
        # Python would take its bytecode for current after an edit within the same second.
        with suppress(OSError):
            Path(cache_from_source(str(file))).unlink()
    for name in list(filter(_is_users_module, _imported)):
        del sys.modules[name]
    _imported.clear()
    invalidate_caches()


def _is_users_module(name: str) -> bool:
    if name.partition(".")[0] in ("envlab", "__main__"):
        return False
    attributes = getattr(sys.modules.get(name), "__dict__", {})
    if file := attributes.get("__file__"):
        return str(file).endswith(".py") and not is_library(file)
    with suppress(KeyError):  # a package with no __init__.py asks its parent, which may be gone
        return any(not is_library(folder) for folder in attributes.get("__path__", ()))
    return True


def _imported_files(file: Path, root: Path, package: str) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # running it gives the message
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _absolute(alias.name, root, package)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if node.module else alias.name
                if node.level == 0:
                    yield from _absolute(name, root, package)
                elif node.level <= len(file.parents):
                    yield from _along(name, file.parents[node.level - 1])


def _absolute(name: str, root: Path, package: str) -> Iterator[Path]:
    if package:
        if name.startswith(f"{package}."):
            yield from _along(name.removeprefix(f"{package}."), root)
    elif name.partition(".")[0] != "envlab":  # a file may lie in envlab's own checkout
        yield from _along(name, root)


def _along(name: str, folder: Path) -> Iterator[Path]:
    """Yield the files that importing a dotted name from a folder runs."""
    for part in name.split("."):
        folder = folder / part
        for file in (folder / "__init__.py", folder.with_name(f"{part}.py")):
            if file.is_file():
                yield file
                break
