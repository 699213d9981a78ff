"""The models of one session: each loaded once, or in turns when they do not fit together."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from envlab.core.digests import digest_bytes
from envlab.core.errors import Cancelled, OutOfMemory
from envlab.harness.files import read_text
from envlab.llm import files
from envlab.llm.model import Model, ModelSettings, Vector

if TYPE_CHECKING:
    from envlab.llm.embedder import Embedder
    from envlab.llm.memory import Plan

log = logging.getLogger(__name__)


class Models:
    """Loads each model on first use, so that a session can be read without them."""

    def __init__(self, *roles: ModelSettings) -> None:
        self.roles = roles
        self.loaded: dict[ModelSettings, Model] = {}
        self._embedders: dict[str, Embedder] = {}
        self._plan: Plan | None = None
        self._ran_short = False
        self._served: dict[tuple[str, str], str] = {}  # hashes, by address and name
        self._asking = threading.Lock()
        self._lock = threading.Lock()
        self._closed = False

    def paths(self) -> set[Path]:
        """Return the files of the local models, or raise `InputError` for a missing one."""
        return {files.locate(role.model) for role in self.roles if not role.url}

    @property
    def swaps(self) -> bool:
        """Whether the models do not fit in memory together, and so are loaded in turns."""
        return self._ran_short or (len(self.roles) > 1 and bool(self.paths()) and self.plan.swaps)

    @property
    def plan(self) -> "Plan":
        """How the local models fit in the memory that was free before the first was loaded."""
        if self._plan is None:
            from envlab.llm import memory

            self._plan = memory.plan(self.roles)
        return self._plan

    def digest(self, role: ModelSettings) -> str:
        """Return the hash of a role's files, or of what its server says that it runs.

        A server is asked once. It raises `InputError` for what is missing or does not fit.
        """
        if not role.url:
            return _digest_of_files(role)
        from envlab.llm import server_identity

        served = role.url, role.model
        with self._asking:
            if served not in self._served:
                self._served[served] = server_identity.digest(role)
            return self._served[served]

    def get(self, role: ModelSettings) -> Model:
        """Return a role's model, loading it if need be."""
        with self._lock:
            if self._closed:
                raise Cancelled
            if role not in self.loaded:
                if not role.url and self.swaps:
                    self._unload()
                try:
                    self.loaded[role] = self._load(role)
                except OutOfMemory:  # so take turns from now on
                    if not self.loaded:
                        raise
                    self._ran_short = True
                    self._unload()
                    self.loaded[role] = self._load(role)
            return self.loaded[role]

    def provide(self, role: ModelSettings, model: Model) -> None:
        """Let a model that the caller made serve a role, until the models are unloaded."""
        with self._lock:
            self.loaded[role] = model

    def provide_embedder(self, name: str, embedder: "Embedder") -> None:
        """Let an embedder that the caller made serve under a name."""
        with self._lock:
            self._embedders[name] = embedder

    def embed(self, name: str, text: str) -> Vector:
        """Return a text's unit vector, from the embedding model with this name."""
        with self._lock:
            if name not in self._embedders:
                from envlab.llm.embedder import Embedder

                self._embedders[name] = Embedder(files.locate(name))
        return self._embedders[name].embed(text)

    def unload(self) -> None:
        """Free the language models. The next use loads them afresh."""
        with self._lock:
            self._unload()

    def close(self) -> None:
        self._closed = True
        self.unload()
        while self._embedders:
            self._embedders.popitem()[1].close()

    def _unload(self) -> None:
        while self.loaded:
            self.loaded.popitem()[1].close()

    def _load(self, role: ModelSettings) -> Model:
        log.info("Loading %s, with a context of %d", role.model, role.context)
        # Imported late: a session that is only browsed never pays for llama.cpp.
        if role.url:
            from envlab.llm.server import Server

            return Server(role)
        from envlab.llm.engine import Engine

        # One file is loaded once, but each role has its own cache, so neither evicts the other.
        same = [m for r, m in self.loaded.items() if (r.url, r.model) == (None, role.model)]
        twin = next((m for m in same if isinstance(m, Engine)), None)
        # Neither changes a layout. Another model, such as a note's writer, gets what is left.
        varied = {key: value for key, value in role if key in ("lora", "constrained")}
        layouts = self.plan.layouts.items()
        planned = (layout for r, layout in layouts if r.model_copy(update=varied) == role)
        return Engine(role, twin, next(planned, None))


def _digest_of_files(role: ModelSettings) -> str:
    model = files.locate(role.model)
    parts = [files.digest(model)]
    if role.template:
        text = read_text(Path(role.template))
        parts.append(digest_bytes(text.encode()))
    if role.lora:
        from envlab.llm import lora, peft_folder

        file = peft_folder.as_gguf(Path(role.lora), role.model)
        lora.check(file, model)
        parts.append(files.digest(file))
    return "+".join(parts)
