"""From a model's name to a GGUF file on disk: presets, hub names, files and folders."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Literal

from filelock import FileLock
from platformdirs import user_cache_path

from envlab.core.digests import digest_bytes
from envlab.core.disk import write_whole
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.harness.files import Strict, read_text, suggest, validate
from envlab.llm import drafts, filenames, hub, model_folder
from envlab.llm.model_config import ModelConfig

HUB_NAME = re.compile(r"([\w-][\w.-]*/[\w-][\w.-]*)(?:/([\w./-]+\.gguf)|:(\w[\w.-]*))?")
Quant = Literal["BF16", "F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]


class Preset(Strict):
    """A repository's GGUF, by `file` or `tag`, or else its safetensors, converted to `quant`."""

    repo: str
    file: str | None = None
    tag: str | None = None
    quant: Quant = "Q8_0"
    safetensors: str | None = None  # the repository that a ready GGUF was made from
    description: str = ""
    gigabytes: float = 0  # of its GGUF. With `config`, it can be planned before its download
    config: ModelConfig | None = None

    @property
    def folder(self) -> Path:
        return models_folder() / self.repo.replace("/", "--")

    @property
    def path(self) -> Path:
        if self.file:
            return self.folder / self.file
        if not self.tag:
            return self.converted(self.quant)
        here = [*self.folder.rglob("*.gguf"), *hub.cached_ggufs(self.repo)]
        return filenames.tagged(filter(filenames.whole, here), self.tag) or self.converted(self.tag)

    @property
    def trained_from(self) -> str | None:
        """The repository of its safetensors."""
        return self.safetensors or (None if self.file else self.repo)

    def converted(self, quant: str) -> Path:
        """Return where a conversion of its safetensors is kept."""
        return self.folder / f"{self.repo.partition('/')[2]}-{quant.upper()}.gguf"


@dataclass(frozen=True)
class Folder:
    """The user's own safetensors."""

    safetensors: Path
    quant = "Q8_0"

    @property
    def path(self) -> Path:
        return self.converted(self.quant)

    def converted(self, quant: str) -> Path:
        """Return where a conversion is kept, which follows from the content of the files alone."""
        names = model_folder.contents(self.safetensors)
        content = json.dumps({name: digest(self.safetensors / name) for name in names})
        key = digest_bytes(content.encode())
        return models_folder() / key / f"model-{quant}.gguf"


def models_folder() -> Path:
    """Return where downloads and conversions are kept."""
    return user_cache_path("envlab") / "models"


def presets() -> dict[str, Preset]:
    """Return the presets by name: the built-in ones, and those in `models/`."""
    found = {}
    for folder in (Path(str(files("envlab.models"))), Path("models")):
        for path in sorted(folder.glob("*.toml")):
            try:
                found[path.stem] = validate(Preset, tomllib.loads(read_text(path)), path)
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"{path} is not valid TOML: {error}.") from error
    return found


def source(name: str) -> Preset | Folder | Path:
    """Return the preset, folder or file that a name stands for, or raise `InputError`."""
    known = presets()
    path = expanded(name)
    if name in known:
        return known[name]
    if path.is_file():
        return filenames.parts(path)[0]
    if (path / "config.json").is_file() and any(path.glob("*.safetensors")):
        return Folder(path.resolve())
    named = HUB_NAME.fullmatch(name)
    if named and ".." not in name and not named[1].endswith(".gguf"):
        file = named[2] and filenames.parts(Path(named[2]))[0].as_posix()
        return Preset(repo=named[1], file=file, tag=named[3])
    if path.is_dir():
        raise InputError(f"The folder {path} holds no config.json with safetensors. Name a .gguf.")
    if name.lower().endswith(".gguf") or "/" in name:
        raise InputError(f"The model file {path} does not exist.")
    raise InputError(
        f"There is no model {name!r}.{suggest(name, known)} `envlab models` lists them."
    )


def on_disk(name: str) -> bool:
    """Return whether a model needs no download."""
    found = source(name)
    return isinstance(found, Path) or filenames.whole(found.path)


def locate(name: str) -> Path:
    """Return the model's file, checked to be a GGUF. Never touches the network."""
    found = source(name)
    path = found if isinstance(found, Path) else found.path
    if not on_disk(name):
        raise InputError(f"The model {name} is not on disk. Run `envlab models pull {name}`.")
    if missing := [part for part in filenames.parts(path) if not part.is_file()]:
        raise InputError(f"The model is split into parts, and {missing[0]} is missing.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{path} is not a GGUF file. Name a .gguf, a preset or a hub model.")
    return path


def size(path: Path) -> int:
    """Return the bytes of a model's files."""
    return sum(part.stat().st_size for part in filenames.parts(path))


def digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of a split model's parts, shortened."""

    def compute() -> str:
        total = hashlib.sha256()
        for part in filenames.parts(path):
            try:
                with part.open("rb") as file:
                    hashlib.file_digest(file, lambda: total)
            except OSError as error:
                raise InputError(f"Cannot read {part}: {error.strerror}.") from error
        return total.hexdigest()[:16]

    return remembered("digest", path, compute)


def remembered(what: str, path: Path, compute: Callable[[], str]) -> str:
    """Return `compute()`, cached on disk until one of the model's files changes."""
    key = " ".join([what, *map(_state, filenames.parts(path))])
    note = user_cache_path("envlab") / "hashes" / hashlib.sha256(os.fsencode(key)).hexdigest()
    # Rollouts that start together all ask at once.
    with drafts.writing(note.parent), FileLock(f"{note}.lock"):
        if not (note.exists() and note.stat().st_size):
            write_whole(note, compute())  # half a hash would pass for another model's
        return note.read_text()


def _state(path: Path) -> str:
    """With the time of the last change, since a copy can keep the time of the last write."""
    stat = path.stat()
    return f"{path.resolve()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
