"""A user's Python file, together with the files that it imports from its own folder."""

import ast
import runpy
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

# The source of each file beside a user's file, as it was when Python was let import it.
_importable: dict[Path, bytes] = {}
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


def run(path: Path, name: str) -> dict[str, Any]:
    """Run a file under a module's name, and return its globals.

    It imports the files beside it as they are now, whatever this process has imported before.
    """
    folder = str(path.parent)
    with _lock:
        _forget_other_versions(files(path)[1:])
        sys.path.insert(0, folder)
        try:
            return runpy.run_path(str(path), run_name=name)
        finally:
            # Its functions may import later, but must not hide a library from envlab.
            sys.path.remove(folder)
            if folder not in sys.path:
                sys.path.append(folder)


def _forget_other_versions(beside: list[Path]) -> None:
    """Drop the modules of an edited or another project, so that Python imports these afresh."""
    sources = {file: file.read_bytes() for file in beside}
    if sources.items() <= _importable.items():
        return
    for name, module in list(sys.modules.items()):
        if _is_importable(module):
            del sys.modules[name]
    for file in beside:
        # Python would take its bytecode for current after an edit within the same second.
        with suppress(OSError):
            Path(cache_from_source(str(file))).unlink()
    _importable.clear()
    _importable.update(sources)
    invalidate_caches()


def _is_importable(module: object) -> bool:
    """Return whether a module is one of the files of `_importable`, or a folder of them."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None:
        return False
    if spec.origin:
        return Path(spec.origin) in _importable
    folders = {str(file.parent) for file in _importable}
    with suppress(KeyError):  # its parent package has been dropped
        return not folders.isdisjoint(spec.submodule_search_locations or ())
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
