"""Downloads a model, and converts it if it comes as safetensors."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import get_args

from envlab.core.environment import Progress
from envlab.core.errors import InputError
from envlab.llm import filenames, files, hub, llama_converter
from envlab.llm.files import Folder, Preset, Quant

WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
DESCRIPTIONS = re.compile(r"[^/]+\.(json|jinja|txt|model)|1_Pooling/config\.json")


@dataclass(frozen=True)
class Unquantised:
    folder: Path  # of safetensors, for the gradients
    gguf: Path  # for sampling


def pull(name: str, progress: Progress) -> Path:
    """Return a model's file, after downloading and converting what is missing."""
    found = files.source(name)
    if (safetensors := download(name, progress)) and not isinstance(found, Path):
        quant = (isinstance(found, Preset) and found.tag) or found.quant
        _convert(safetensors, found.converted(quant), quant.upper(), progress)
    return files.locate(name)


def download(name: str, progress: Progress) -> Path | None:
    """Download what a model lacks. Return its safetensors, if they still have to be converted."""
    found = files.source(name)
    if isinstance(found, Path) or files.on_disk(name):
        return None
    if isinstance(found, Folder):
        return found.safetensors
    if not (file := found.file or _published(found)):
        return _safetensors(found.repo, progress)
    for part in filenames.parts(PurePosixPath(file)):
        hub.download(found.repo, str(part), progress, found.folder)
    return None


def unquantised(name: str, progress: Progress) -> Unquantised:
    """Return what training needs of a model, fetched and converted if need be."""
    from envlab.llm import convert

    found = files.source(name)
    if isinstance(found, Folder):
        folder = found.safetensors
    elif isinstance(found, Preset) and found.trained_from:
        folder = _safetensors(found.trained_from, progress)
    else:
        raise InputError(
            f"envlab cannot train {name}, which is a GGUF. Name the model's safetensors: "
            "a preset, a hub repository or a folder."
        )
    if convert.is_bert(folder):
        raise InputError(f"envlab cannot train {name}, which is no causal language model.")
    quant = "F16" if convert.fits(folder) else "BF16"
    if not (whole := found.converted(quant)).exists():
        _convert(folder, whole, quant, progress)
    return Unquantised(folder, whole)


def unquantised_on_disk(name: str) -> bool:
    """Return whether training has no weights to fetch for this model."""
    found = files.source(name)
    return not (
        isinstance(found, Preset) and found.trained_from and not _cached(found.trained_from)
    )


def _published(preset: Preset) -> str | None:
    """Return the repository's GGUF that a tag names, or None if safetensors are to be converted."""
    if not preset.tag and _cached(preset.repo):
        return None
    names = hub.listing(preset.repo)
    ggufs = list(filter(filenames.is_model, map(PurePosixPath, names)))
    if preset.tag and (found := filenames.tagged(ggufs, preset.tag)):
        return str(found)
    if not any(map(WEIGHTS.fullmatch, names)):
        held = ", ".join(path.name for path in ggufs[:12]) or "neither GGUFs nor safetensors"
        raise InputError(
            f"Name a GGUF of {preset.repo} by its tag, as in {preset.repo}:Q4_K_M. It holds {held}."
        )
    if preset.tag and preset.tag.upper() not in get_args(Quant):
        raise InputError(f"envlab converts to {', '.join(get_args(Quant))}, not to {preset.tag}.")
    return None


def _cached(repo: str) -> Path | None:
    """Return a repository's folder in the hub's cache, if it holds all of the model."""
    if not (folder := hub.cached_folder(repo)):
        return None
    index, needed = folder / "model.safetensors.index.json", ["model.safetensors"]
    if index.exists():
        needed = list(json.loads(index.read_bytes())["weight_map"].values())
    return (
        folder if all((folder / n).exists() for n in {*needed, "tokenizer_config.json"}) else None
    )


def _safetensors(repo: str, progress: Progress) -> Path:
    """Return a repository's folder in the hub's cache, downloaded if need be."""
    from envlab.llm import convert

    if cached := _cached(repo):
        return cached
    names = hub.listing(repo)
    if not (weights := list(filter(WEIGHTS.fullmatch, names))):
        raise InputError(
            f"{repo} holds no safetensors. To train it, name the model that it is from."
        )
    folder = hub.download(repo, "config.json", progress).parent
    for name in filter(DESCRIPTIONS.fullmatch, names):
        hub.download(repo, name, progress)
    if len(weights) > 1 or not convert.knows(folder):
        llama_converter.fetch(progress)  # a refusal comes before the long download
    for name in weights:
        hub.download(repo, name, progress)
    return folder


def _convert(folder: Path, target: Path, quant: str, progress: Progress) -> None:
    from envlab.llm import convert, native

    if not (own := convert.fits(folder)):
        llama_converter.fetch(progress)
    progress(f"Converting to {target.name}", 0, 0)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        whole = small = Path(scratch, "whole")
        (convert.convert if own else llama_converter.convert)(folder, whole)
        if quant != "BF16":
            native.quantise(whole, small := Path(scratch, "small"), quant)
        small.replace(target)  # so that an interrupted conversion leaves no half file
