"""What a server says of itself: its kind, its models, and its limits."""

import threading
from typing import Any, TypeVar
from urllib.parse import urlencode

from pydantic import AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from envlab.core.errors import InputError
from envlab.llm.connection import Connection, RequestFailure
from envlab.llm.dialects import BY_OWNER, LLAMA_CPP, OLLAMA, Dialect

T = TypeVar("T")
SECONDS = 10
DEFAULTS = "default_generation_settings"


class ListedModel(BaseModel):
    id: str = ""
    owned_by: str | None = None
    max_model_len: int | None = None  # vLLM refuses a request whose `max_tokens` could pass it
    root: str | None = None  # what vLLM has loaded
    parent: str | None = None  # the model under a LoRA of vLLM's
    meta: dict[str, Any] | None = None  # llama-server's sizes
    aliases: list[str] | None = None
    status: Any = None  # of a model that llama-server loads on demand


class Listing(BaseModel):
    data: list[ListedModel]


class LlamaProps(BaseModel):
    model_path: str | None = None
    chat_template: str | None = None
    total_slots: int | None = None
    context: int | None = Field(None, validation_alias=AliasPath(DEFAULTS, "n_ctx"))
    sampling: dict[str, Any] | None = Field(None, validation_alias=AliasPath(DEFAULTS, "params"))


class LlamaLora(BaseModel):
    path: str
    scale: float


class OllamaModel(BaseModel):
    name: str
    digest: str = ""
    context_length: int | None = None  # of one that is loaded


class OllamaModels(BaseModel):
    models: list[OllamaModel]

    def named(self, name: str) -> OllamaModel | None:
        """Return the model that Ollama takes a name for."""
        for model in self.models:
            if model.name.lower() in (name.lower(), f"{name.lower()}:latest"):
                return model
        return None


class ServerListing:
    """Raises `InputError` if no server answers."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name
        self.models = self._list_models()
        self.dialect = self._find_dialect()
        self.props = LlamaProps()
        if self.dialect is LLAMA_CPP:
            self.props = self._ask_llama("/props", LlamaProps) or LlamaProps()
            if self._on_demand:  # asking has loaded it, and only now does the list describe it
                self.models = self._list_models()

    @property
    def model(self) -> ListedModel | None:
        """The entry of the model that has the recipe's name."""
        for model in self.models:
            if self._name == model.id or self._name in (model.aliases or ()):
                return model
        return None

    def llama_loras(self) -> list[LlamaLora]:
        """Return the LoRAs that llama-server has loaded."""
        return self._ask_llama("/lora-adapters", list[LlamaLora]) or []

    def ollama_stored(self) -> OllamaModels | None:
        """Return the models that Ollama has on its disk."""
        return self._ask("/api/tags", OllamaModels)

    def ollama_running(self) -> OllamaModels | None:
        """Return the models that Ollama has in memory."""
        return self._ask("/api/ps", OllamaModels)

    @property
    def _on_demand(self) -> bool:
        return self.model is not None and self.model.status is not None

    def _list_models(self) -> list[ListedModel]:
        url = self._connection.url
        try:
            listing = self._connection.call("/models", None, threading.Event(), SECONDS)
            return Listing.model_validate(listing).data
        except RequestFailure as failure:
            if failure.status in (401, 403):
                said = f"{url} wants a valid API key. Name it with api_key_env"
            elif failure.status in (None, 404):
                said = f"No model server answers at {url}/models. "
                said += "Start it, and check that the url ends in /v1"
            else:
                said = f"{url} is not ready"
            raise InputError(f"{said}. The reason: {failure}.") from failure
        except ValidationError:
            return []  # a server can play without a list

    def _find_dialect(self) -> Dialect:
        for model in self.models:
            if model.owned_by in BY_OWNER:
                return BY_OWNER[model.owned_by]
        try:
            is_ollama = self.ollama_running() is not None
        except InputError:  # another server may answer a path that it lacks in any way
            is_ollama = False
        return OLLAMA if is_ollama else Dialect()

    def _ask_llama(self, path: str, kind: type[T]) -> T | None:
        if self._on_demand:
            query = urlencode({"model": self._name})
            return self._ask(f"{path}?{query}", kind, self._connection.timeout)
        return self._ask(path, kind)

    def _ask(self, path: str, kind: type[T], seconds: float = SECONDS) -> T | None:
        """Return None if the server lacks the path. A proxy may pass on only /v1."""
        url = self._connection.root + path
        try:
            answer = self._connection.call(url, None, threading.Event(), seconds)
            return TypeAdapter(kind).validate_python(answer)
        except RequestFailure as failure:
            if failure.transient:  # to go on without the answer would make it another model
                raise InputError(f"{url} is not ready. The reason: {failure}.") from failure
            return None
        except ValidationError:
            return None
