"""The models of one session: each loaded once, or in turns when they do not fit together."""

import hashlib
import threading
from pathlib import Path

from envlab.core.errors import Cancelled, InputError, ModelError
from envlab.llm import files
from envlab.llm.model import Model, ModelSettings

HEADROOM = 1.25  # a model's cache and buffers, over the size of its file


class Models:
    def __init__(self, *roles: ModelSettings, stop: threading.Event | None = None) -> None:
        """Checks that the files are there. Nothing is loaded before it is asked for."""
        self.roles, self.stop = roles, stop or threading.Event()
        self.paths = {role.model: files.locate(role.model) for role in roles if not role.url}
        self.loaded: dict[ModelSettings, Model] = {}
        self._swaps: bool | None = None
        self._lock, self._closed = threading.Lock(), False

    @property
    def swaps(self) -> bool:
        if self._swaps is None:
            paths = set(self.paths.values())
            needed = HEADROOM * sum(path.stat().st_size for path in paths)
            self._swaps = len(paths) > 1 and needed > _free_memory()
        return self._swaps

    def hashes(self) -> dict[str, str]:
        return {
            " + ".join(filter(None, [role.model, role.lora])): digest(role) for role in self.roles
        }

    def get(self, role: ModelSettings) -> Model:
        with self._lock:
            if self._closed:
                raise Cancelled
            if role not in self.loaded:
                if self.swaps:
                    self._unload()
                try:
                    self.loaded[role] = self._load(role)
                except ModelError:  # out of memory after all, so take turns from now on
                    if not self.loaded:
                        raise
                    self._swaps = True
                    self._unload()
                    self.loaded[role] = self._load(role)
            return self.loaded[role]

    def unload(self) -> None:
        """The next use loads afresh, which is the cure for a model that failed."""
        with self._lock:
            self._unload()

    def close(self) -> None:
        self._closed = True
        self.unload()

    def _unload(self) -> None:
        while self.loaded:
            self.loaded.popitem()[1].close()

    def _load(self, role: ModelSettings) -> Model:
        # Imported late: a session that is only browsed never pays for llama.cpp.
        if role.url:
            from envlab.llm.server import Server

            return Server(role, self.stop)
        from envlab.llm.engine import Engine

        # One file is loaded once, but each role has its own cache, so neither evicts the other.
        same = [m for r, m in self.loaded.items() if (r.url, r.model) == (None, role.model)]
        return Engine(role, next((m for m in same if isinstance(m, Engine)), None))


def digest(role: ModelSettings) -> str:
    """Of the files, or else of the name: a server does not tell which weights it holds."""
    if role.url:
        return hashlib.sha256(f"server {role.model}".encode()).hexdigest()[:16]
    model = files.locate(role.model)
    if not role.lora:
        return files.digest(model)
    from envlab.llm import lora

    if not (path := Path(role.lora)).is_file():
        raise InputError(f"The LoRA {path} does not exist.")
    lora.check(path, model)
    return f"{files.digest(model)}+{files.digest(path)}"


def _free_memory() -> int:
    from envlab.llm import devices

    return devices.free_memory()
