"""Tells one version of a Gymnasium environment from another, by its code."""

import ast
import hashlib
import json
import os
import sys
import sysconfig
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# A module's source as it was first seen. An edit counts once Python has imported the module again.
_sources: dict[str, tuple[object, bytes]] = {}


def digest(env: gymnasium.Env[Any, Any], id: str) -> str:
    """Return the hash of an environment's modules, their versions and its registration."""
    names = {kind.__module__ for layer in _layers(env) for kind in type(layer).__mro__}
    names.add(id.rpartition(":")[0])  # the module that registers it, if the id names one
    described: list[Any] = []
    for module in _with_own_imports(names):
        described.append([hashlib.sha256(_source(module)).hexdigest(), _version(module)])
    described.sort()
    if env.spec:
        arguments = {name: _without_folder(value) for name, value in env.spec.kwargs.items()}
        described.append([env.spec.id, env.spec.max_episode_steps, arguments])
    text = json.dumps(described, default=_plain, skipkeys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _layers(env: gymnasium.Env[Any, Any]) -> list[object]:
    layers: list[object] = [env]
    while isinstance(env, gymnasium.Wrapper):
        env = env.env
        layers.append(env)
    return layers


def _with_own_imports(names: set[str]) -> list[ModuleType]:
    """Return these modules, and those of the user's own that they import."""
    found = {}
    waiting = [name for name in names if _file(name) and not _is_plumbing(name)]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found[name] = sys.modules[name]
            if _is_own(name):
                waiting += filter(_is_own, _imports(found[name]))
    return list(found.values())


def _imports(module: ModuleType) -> list[str]:
    """Return the names in a module's top-level imports, which are sure to be loaded."""
    names = []
    for statement in ast.parse(_source(module)).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            written = "." * statement.level + (statement.module or "")
            base = resolve_name(written, module.__package__)
            names += [base, *(f"{base}.{alias.name}" for alias in statement.names)]
    return names


def _file(name: str) -> Path | None:
    file = getattr(sys.modules.get(name), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def _is_plumbing(name: str) -> bool:
    """These are under every environment, and a new Python or Gymnasium changes none of them."""
    package = name.partition(".")[0]
    if package == "gymnasium":
        return not name.startswith("gymnasium.envs.")
    file = _file(name)
    return bool(file and not _is_installed(file) and file.is_relative_to(STANDARD_LIBRARY))


def _is_own(name: str) -> bool:
    file = _file(name)
    if file is None or file.suffix != ".py" or name.partition(".")[0] == "envlab":
        return False
    return not (_is_installed(file) or _is_plumbing(name))


def _is_installed(file: Path) -> bool:
    return "site-packages" in file.parts or "dist-packages" in file.parts


def _source(module: ModuleType) -> bytes:
    known = _sources.get(module.__name__)
    if known is None or known[0] is not module.__spec__:
        known = (module.__spec__, Path(str(module.__file__)).read_bytes())
        _sources[module.__name__] = known
    return known[1]


def _version(module: ModuleType) -> str:
    """Return the version of an installed module's package, which stands for its other files."""
    if not _is_installed(Path(str(module.__file__))):
        return ""
    package = module.__name__.partition(".")[0]
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return str(getattr(sys.modules[package], "__version__", ""))


def _without_folder(value: Any) -> Any:
    if isinstance(value, str | os.PathLike) and Path(value).is_absolute():
        return Path(value).name
    return value


def _plain(value: Any) -> Any:
    """Stand in for an argument that is no JSON. Its `repr` may hold an address in memory."""
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
