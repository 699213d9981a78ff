"""Which files make up a model in safetensors, in a folder or in a repository."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from envlab.core.errors import InputError

SINGLE = "model.safetensors"
INDEX = "model.safetensors.index.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
# The config, the tokenizer, the templates and an encoder's pooling. No Python, which could be run.
DESCRIPTIONS = re.compile(
    r"[^/.][^/]*\.(json|jinja|txt|model|tiktoken)"
    r"|additional_chat_templates/[^/]+\.jinja"
    r"|\d+_\w+/config\.json"
)


def listing(folder: Path) -> list[str]:
    """Return the names of the files in a folder and in its subfolders, one level down."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def has_weights(names: Collection[str]) -> bool:
    """Return whether a listing holds safetensors that transformers would load."""
    return SINGLE in names or INDEX in names


def descriptions(names: Collection[str]) -> list[str]:
    """Return those of the files that describe the model."""
    return [name for name in names if DESCRIPTIONS.fullmatch(name)]


def weights(folder: Path, names: Collection[str]) -> list[str]:
    """Return the names of the safetensors. Of shards, only the folder's index knows them."""
    if SINGLE in names or INDEX not in names:
        return [SINGLE]
    shards = read_object(folder / INDEX).get("weight_map")
    if not (shards and isinstance(shards, dict)):
        raise InputError(f"{folder / INDEX} has no weight_map. Save or download the model again.")
    return sorted(set(map(str, shards.values())))


def contents(folder: Path) -> list[str]:
    """Return the names of all files that a conversion reads, or raise `InputError`."""
    names = listing(folder)
    found = [*descriptions(names), *weights(folder, names)]
    for name in found:
        if name not in names:
            raise InputError(f"{folder} lacks {name}. Save or download the model again.")
    if SINGLE in names and INDEX in names:  # transformers ignores the index then
        found.remove(INDEX)
    return found


def stage(folder: Path, target: Path) -> None:
    """Link the model's files into a new folder, so that a converter sees nothing else."""
    templates = {}
    for name in contents(folder):
        source = folder.absolute() / name
        if name == "chat_template.jinja":
            templates["default"] = source.read_text("utf-8", "replace")
        elif name.startswith("additional_chat_templates/"):
            templates[source.stem] = source.read_text("utf-8", "replace")
        elif name != TOKENIZER_CONFIG:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).symlink_to(source)
    # llama.cpp would read the templates' files in the disk's order, and in some cases not at all.
    config = read_object(folder / TOKENIZER_CONFIG)
    if templates:
        config["chat_template"] = [
            {"name": name, "template": text} for name, text in templates.items()
        ]
    (target / TOKENIZER_CONFIG).write_text(json.dumps(config))


def is_encoder(folder: Path) -> bool:
    """Return whether the model is a BERT."""
    return read_object(folder / "config.json").get("model_type") == "bert"


def read_object(path: Path) -> dict[str, Any]:
    """Return a JSON file's object, or an empty one if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}.") from error
