"""From a model's name to a GGUF file on disk: presets, hub names and paths."""

import hashlib
import io
import os
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path

from envlab.core.environment import Progress
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.harness.files import Strict, read_text, suggest, validate

HUB_NAME = re.compile(r"([\w-][\w.-]*/[\w-][\w.-]*)(?:/([\w./-]+\.gguf))?")
JSON_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"]
WEIGHTS = "model.safetensors"


class Preset(Strict):
    """A ready `file` in a hub repository, or else its safetensors, converted to `quant`."""

    repo: str
    file: str | None = None
    quant: Literal["BF16", "F16", "Q8_0", "Q5_K_M", "Q4_K_M", "Q4_0"] = "Q8_0"
    description: str = ""

    @property
    def path(self) -> Path:
        folder = user_cache_path("envlab") / "models" / self.repo.replace("/", "--")
        return folder / (self.file or f"{self.repo.partition('/')[2]}-{self.quant}.gguf")


@dataclass(frozen=True)
class Unquantised:
    folder: Path  # of safetensors, for the gradients
    gguf: Path  # for sampling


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


def source(name: str) -> Preset | Path:
    """Return the preset or the file that a name stands for, or raise `InputError`."""
    known, path = presets(), expanded(name)
    if name in known:
        return known[name]
    if path.is_file():
        return path
    hub = HUB_NAME.fullmatch(name)
    if hub and ".." not in name and not hub[1].endswith(".gguf"):
        return Preset(repo=hub[1], file=hub[2])
    if name.lower().endswith(".gguf") or "/" in name:
        raise InputError(f"The model file {path} does not exist.")
    raise InputError(
        f"There is no model {name!r}.{suggest(name, known)} `envlab models` lists them."
    )


def on_disk(name: str) -> bool:
    """Return whether a model needs no download."""
    found = source(name)
    return isinstance(found, Path) or found.path.exists()


def locate(name: str) -> Path:
    """Return the model's file, checked to be a GGUF. Never touches the network."""
    found = source(name)
    path = found if isinstance(found, Path) else found.path
    if not path.exists():
        raise InputError(f"The model {name} is not on disk. Run `envlab models pull {name}`.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{path} is not a GGUF file. Name a .gguf, a preset or a hub model.")
    return path


def pull(name: str, progress: Progress) -> Path:
    """Download the model, and convert it if it comes as safetensors."""
    preset = source(name)
    if isinstance(preset, Preset) and not preset.path.exists():
        if preset.file:
            folder = preset.path.parents[preset.file.count("/")]
            _download(preset.repo, preset.file, progress, folder)
        else:
            _convert(preset, _safetensors(preset.repo, progress), progress)
    return locate(name)


def unquantised(name: str, progress: Progress) -> Unquantised:
    """Return what training needs of a model, fetched and converted if need be."""
    from envlab.llm import convert

    preset = source(name)
    if isinstance(preset, Preset) and not preset.file:
        folder = _safetensors(preset.repo, progress)
        if convert.is_llama(folder):
            if not (whole := preset.model_copy(update={"quant": "F16"})).path.exists():
                _convert(whole, folder, progress)
            return Unquantised(folder, whole.path)
    raise InputError(
        f"envlab cannot train {name}. It trains SmolLM-style Llama models, named by a preset or "
        "hub repository that holds safetensors."
    )


def unquantised_on_disk(name: str) -> bool:
    """Return whether training has nothing to fetch for this model."""
    preset = source(name)
    return not isinstance(preset, Preset) or bool(preset.file or _cached(preset.repo))


def digest(path: Path) -> str:
    """Return the file's SHA-256, shortened."""

    def compute() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    return remembered("digest", path, compute)


def remembered(what: str, path: Path, compute: Callable[[], str]) -> str:
    """Return `compute()`, cached on disk until the file changes."""
    stat = path.stat()
    key = f"{what} {path.resolve()} {stat.st_size} {stat.st_mtime_ns}"
    note = user_cache_path("envlab") / "hashes" / hashlib.sha256(os.fsencode(key)).hexdigest()
    if not (note.exists() and note.stat().st_size):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(compute())
    return note.read_text()


def _cached(repo: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(repo, file) for file in (*JSON_FILES, WEIGHTS)]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


def _safetensors(repo: str, progress: Progress) -> Path:
    """Return a repository's folder in the hub's cache, downloaded if need be."""
    from envlab.llm import convert

    if cached := _cached(repo):
        return cached
    folder = [_download(repo, file, progress) for file in JSON_FILES][-1].parent
    convert.check(folder, repo)
    _download(repo, WEIGHTS, progress)
    return folder


def _convert(preset: Preset, folder: Path, progress: Progress) -> None:
    from envlab.llm import convert

    convert.check(folder, preset.repo)
    progress(f"Converting {preset.repo} to {preset.quant}", 0, 0)
    convert.convert(folder, preset.path, preset.quant)


def _download(repo: str, file: str, progress: Progress, folder: Path | None = None) -> Path:
    from huggingface_hub import constants, hf_hub_download
    from tqdm import tqdm  # type: ignore[import-untyped]

    constants.HF_HUB_DISABLE_TELEMETRY = True

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **{**kwargs, "disable": False, "file": io.StringIO()})

        def display(self, *_: Any, **__: Any) -> None:
            progress(f"{repo}/{file}", int(self.n), int(self.total or 0))

    try:
        return Path(hf_hub_download(repo, file, local_dir=folder, tqdm_class=Bar))
    except Exception as error:  # the hub, its HTTP client and the disk share no base class
        said = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"Could not download {repo}/{file}: {said}") from error
