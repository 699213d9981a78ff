"""Tells one served model from another, by what its server says it runs."""

import json
import re
from contextlib import closing
from pathlib import PureWindowsPath
from typing import Any

from envlab.core.digests import digest_bytes
from envlab.llm.connection import Connection
from envlab.llm.dialects import LLAMA_CPP, OLLAMA
from envlab.llm.model import ModelSettings
from envlab.llm.server_listing import ListedModel, ServerListing

PATH = re.compile(r"^([/\\.~]|\w:[/\\])|\.gguf$", re.IGNORECASE)  # unlike a hub's OWNER/NAME
SIZES = ("n_vocab", "n_ctx_train", "n_embd", "n_params", "size")
# A request leaves these to llama-server's own flags.
SAMPLING = ("top_k", "top_p", "min_p", "repeat_penalty", "presence_penalty", "frequency_penalty")


def digest(role: ModelSettings) -> str:
    """Ask a role's server what it runs, and return the hash, or raise `InputError`."""
    with closing(Connection(role)) as connection:
        described = _describe(ServerListing(connection, role.model), role.model)
    return digest_bytes(json.dumps(described, sort_keys=True).encode())


def _describe(listing: ServerListing, name: str) -> dict[str, Any]:
    if listing.dialect is LLAMA_CPP:
        return _describe_llama(listing)
    if listing.dialect is OLLAMA:
        stored = listing.ollama_stored()
        model = stored.named(name) if stored else None
        if model and model.digest:
            return {"digest": model.digest}
    if listing.model is None:  # it answers to any name, so any of its models may be the one
        return {"name": _without_folder(name), "models": _entries(listing.models)}
    bases = [model for model in listing.models if model.id == listing.model.parent]
    return {"models": _entries([listing.model, *bases])}


def _describe_llama(listing: ServerListing) -> dict[str, Any]:
    sampling = listing.props.sampling or {}
    return {
        "models": _entries([listing.model] if listing.model else listing.models),
        "file": _without_folder(listing.props.model_path),
        "template": listing.props.chat_template,
        "sampling": {key: sampling.get(key) for key in SAMPLING},
        "loras": [(_without_folder(lora.path), lora.scale) for lora in listing.llama_loras()],
    }


def _entries(models: list[ListedModel]) -> list[dict[str, Any]]:
    entries = []
    for model in models:
        sizes = {key: value for key, value in (model.meta or {}).items() if key in SIZES}
        names = {"id": _without_folder(model.id), "root": _without_folder(model.root)}
        entries.append(names | sizes)
    return sorted(entries, key=json.dumps)


def _without_folder(name: str | None) -> str | None:
    if name and PATH.search(name):
        return PureWindowsPath(name).name  # it reads both kinds of slash
    return name
