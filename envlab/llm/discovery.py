"""GGUFs that other programs have already put on this machine."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from envlab.llm import filenames, files, hub

OLLAMA_WEIGHTS = "application/vnd.ollama.image.model"
OLLAMA_SERVICE = Path("/usr/share/ollama/.ollama/models")


@dataclass(frozen=True)
class Found:
    program: str
    name: str
    path: Path

    @property
    def description(self) -> str:
        return f"{files.size(self.path) / 1e9:.1f} GB. {self.name}, from {self.program}."


def models() -> list[Found]:
    """Return each whole model once, from the folders of four programs."""
    home = Path.home()
    folders = [
        ("Hugging Face", hub.cache()),
        ("llama.cpp", Path(os.environ.get("LLAMA_CACHE") or user_cache_path("llama.cpp"))),
        ("LM Studio", home / ".lmstudio/models"),
        ("LM Studio", home / ".cache/lm-studio/models"),
    ]
    found = [model for program, folder in folders for model in _ggufs(program, folder)]
    own = Path(os.environ.get("OLLAMA_MODELS") or home / ".ollama/models")
    found += [model for folder in (own, OLLAMA_SERVICE) for model in _ollama(folder)]
    return list({model.path.resolve(): model for model in found}.values())


def _ggufs(program: str, folder: Path) -> Iterator[Found]:
    with suppress(OSError):  # another user's folder
        for path in sorted(folder.rglob("*.[gG][gG][uU][fF]")):
            if filenames.is_model(path) and filenames.whole(path):
                yield Found(program, path.name, path)


def _ollama(folder: Path) -> Iterator[Found]:
    """Ollama names a file by its hash. Its manifests are at HOST/OWNER/MODEL/TAG."""
    with suppress(OSError):
        for manifest in sorted(folder.glob("manifests/*/*/*/*")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                for layer in json.loads(manifest.read_bytes())["layers"]:
                    blob = folder / "blobs" / str(layer["digest"]).replace(":", "-")
                    if layer["mediaType"] == OLLAMA_WEIGHTS and blob.is_file():
                        yield Found("Ollama", f"{manifest.parent.name}:{manifest.name}", blob)
