"""Downloads a model, and converts it if it comes as safetensors."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import get_args

from pydantic import ValidationError

from envlab.core.environment import Progress
from envlab.core.errors import InputError
from envlab.llm import drafts, filenames, files, hub, llama_converter, model_folder
from envlab.llm.files import Folder, Preset, Quant
from envlab.llm.model_config import ModelConfig

# envlab's own converter takes these, so that the demo runs without torch.
WITHOUT_TORCH = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "sentence-transformers/all-MiniLM-L6-v2",
)


@dataclass(frozen=True)
class Unquantised:
    folder: Path  # of safetensors, for the gradients
    gguf: Path  # for sampling


def pull(name: str, progress: Progress) -> Path:
    """Return a model's file, after downloading and converting what is missing."""
    found = files.source(name)
    if (safetensors := download(name, progress)) and not isinstance(found, Path):
        quant = (isinstance(found, Preset) and found.tag) or found.quant
        _convert(found, safetensors, quant.upper(), progress)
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
    if model_folder.is_encoder(folder):
        raise InputError(f"envlab cannot train {name}, which is no causal language model.")
    quant = "F16" if _needs_no_torch(found) else "BF16"
    if not (whole := found.converted(quant)).exists():
        _convert(found, folder, quant, progress)
    return Unquantised(folder, whole)


def config(name: str, progress: Progress) -> ModelConfig | None:
    """Return the sizes in a model's `config.json`, which is all that this downloads."""
    found = files.source(name)
    if isinstance(found, Folder):
        file = found.safetensors / "config.json"
    elif isinstance(found, Preset) and found.trained_from:
        if "config.json" not in hub.listing(found.trained_from):
            return None
        file = hub.download(found.trained_from, "config.json", progress)
    else:
        return None
    try:
        return ModelConfig.model_validate(model_folder.read_object(file))
    except ValidationError:  # it names its sizes otherwise
        return None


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
    if not model_folder.has_weights(names):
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
    names = model_folder.listing(folder)
    needed = {*model_folder.weights(folder, names), model_folder.TOKENIZER_CONFIG}
    return folder if needed.issubset(names) else None


def _safetensors(repo: str, progress: Progress) -> Path:
    """Return a repository's folder in the hub's cache, downloaded if need be."""
    if cached := _cached(repo):
        return cached
    names = hub.listing(repo)
    if not model_folder.has_weights(names):
        raise InputError(
            f"{repo} holds no safetensors. To train it, name the model that it is from."
        )
    folder = hub.download(repo, "config.json", progress).parent
    for name in model_folder.descriptions(names):
        hub.download(repo, name, progress)
    if repo not in WITHOUT_TORCH:
        llama_converter.fetch(progress)  # a refusal comes before the long download
    for name in model_folder.weights(folder, names):
        hub.download(repo, name, progress)
    return folder


def _needs_no_torch(model: Preset | Folder) -> bool:
    return isinstance(model, Preset) and model.repo in WITHOUT_TORCH and not model.safetensors


def _convert(model: Preset | Folder, safetensors: Path, quant: str, progress: Progress) -> None:
    from envlab.llm import convert, native

    if _needs_no_torch(model):
        write = convert.convert
    else:
        llama_converter.fetch(progress)
        write = llama_converter.convert
    target = model.converted(quant)
    progress(f"Converting to {target.name}", 0, 0)
    with drafts.folder(files.models_folder()) as scratch:
        if target.exists():  # another process was first
            return
        draft = scratch / "BF16.gguf"
        write(safetensors, draft)
        if quant != "BF16":
            whole = draft
            draft = scratch / f"{quant}.gguf"
            native.quantise(whole, draft, quant)
            whole.unlink()  # once the target is there, no later pull would remove it
        if model.converted(quant) != target:
            raise InputError(f"{safetensors} changed during its conversion. Run the command again.")
        target.parent.mkdir(exist_ok=True)
        draft.replace(target)
