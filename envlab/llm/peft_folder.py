"""A LoRA as PEFT's folder: converted to a GGUF, and written from one."""

import json
import math
import re
from collections.abc import Collection
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from envlab.core.digests import digest
from envlab.core.errors import InputError
from envlab.harness.files import read_json, validate
from envlab.llm import drafts, files, lora, model_folder, placement, pull
from envlab.llm.placement import Place
from envlab.llm.pull import Unquantised

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
HALF = re.compile(r"base_model\.model\.(.+)\.lora_[AB]\.weight")
BF16 = gguf.GGMLQuantizationType.BF16
TYPES = {"F32": gguf.GGMLQuantizationType.F32, "F16": gguf.GGMLQuantizationType.F16, "BF16": BF16}


class PeftConfig(BaseModel):
    peft_type: str
    r: int = Field(ge=1)
    lora_alpha: float
    use_rslora: bool = False
    alpha_pattern: dict[str, float] | None = None

    def scale(self, module: str, rank: int) -> float:
        """Return what PEFT multiplies a module's LoRA by."""
        patterns = (self.alpha_pattern or {}).items()
        alphas = (alpha for key, alpha in patterns if re.fullmatch(rf"(.*\.)?({key})", module))
        return next(alphas, self.lora_alpha) / (math.sqrt(rank) if self.use_rslora else rank)


def as_gguf(path: Path, model: str) -> Path:
    """Return a LoRA's GGUF: the file itself, or a conversion of PEFT's folder, which is kept."""
    if path.name == WEIGHTS:
        path = path.parent
    if not path.is_dir():
        return path
    for name in (CONFIG, WEIGHTS):
        if not (path / name).is_file():
            raise InputError(f"`lora` takes a GGUF or PEFT's folder, and {path} has no {name}.")
    base = base_of(model)
    sources = base.gguf, path / CONFIG, path / WEIGHTS
    target = files.models_folder() / "loras" / f"{digest(*map(files.digest, sources))}.gguf"
    if not target.exists():
        with drafts.folder(files.models_folder()) as scratch:
            _convert(path, base, scratch / target.name)
            target.parent.mkdir(exist_ok=True)
            (scratch / target.name).replace(target)
    return target


def base_of(model: str) -> Unquantised:
    """Return a model's unquantised weights, or raise `InputError`. Nothing is downloaded."""
    found = files.source(model)
    if isinstance(found, Path) or (isinstance(found, files.Preset) and not found.trained_from):
        raise InputError(
            f"This needs the safetensors of {model}, which is a GGUF. Name them under `model`: "
            "a preset, a hub repository or a folder."
        )
    if not pull.unquantised_on_disk(model):
        raise InputError(
            f"The safetensors of {model} are not on disk. `envlab train` or `envlab eval` with "
            "that model fetches them."
        )
    return pull.unquantised(model, lambda *progress: None)


def write(source: Path, base: Unquantised, name: str, folder: Path) -> None:
    """Write a GGUF LoRA as PEFT's folder. `name` is its base model's, for transformers."""
    from safetensors.numpy import save

    halves, alpha = lora.halves(source)
    weights = _weights(base.folder)
    matrices = [
        key.removesuffix(".weight")
        for key, own in weights.items()
        if key.endswith(".weight") and len(own.shape) == 2
    ]
    tensors: dict[str, NDArray[np.float32]] = {}
    modules = set()
    for place_name, place in _places(base, matrices).items():
        if (down := halves.pop(f"{place_name}.lora_a", None)) is None:
            continue
        modules.add(place.module)
        rows = weights[f"{place.module}.weight"].shape[0]
        up = np.zeros((rows, len(down)), np.float32)
        up = tensors.setdefault(lora.peft_name(place.module, "B"), up)
        up[place.rows] = halves.pop(f"{place_name}.lora_b")
        tensors[lora.peft_name(place.module, "A")] = np.array(down)
    if halves:
        raise InputError(f"{source.name} has a tensor that PEFT has no place for: {min(halves)}.")
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": name,
        "r": len(tensors[lora.peft_name(min(modules), "A")]),
        "lora_alpha": round(alpha),
        "target_modules": sorted(modules),
    }
    folder.mkdir()
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")
    (folder / WEIGHTS).write_bytes(save(tensors, metadata={"format": "pt"}))


def _convert(folder: Path, base: Unquantised, target: Path) -> None:
    config = validate(PeftConfig, read_json(folder / CONFIG), folder / CONFIG)
    try:
        stored = SafetensorsLocal(folder / WEIGHTS).tensors
        tensors = {name: _values(tensor) for name, tensor in stored.items()}
    except (ValueError, KeyError) as error:
        raise InputError(f"{folder / WEIGHTS} cannot be read: {error}.") from error
    others = [name for name in tensors if not HALF.fullmatch(name)]
    if config.peft_type != "LORA" or others or not tensors:
        held = others[0] if others else config.peft_type
        raise InputError(
            f"{folder} holds more than a plain LoRA, such as {held}. Merge it into its model "
            "with PEFT, and name that folder under `model`."
        )
    modules = sorted({HALF.sub(r"\1", name) for name in tensors})
    weights = _weights(base.folder)
    alpha = 2 * config.r  # as envlab's own, so that training can go on from it
    for module in modules:
        down, up = (tensors.get(lora.peft_name(module, half)) for half in "AB")
        own = weights.get(f"{module}.weight")
        if own is None or down is None or up is None or own.shape != (len(up), down.shape[1]):
            raise InputError(f"{folder} was made for another model: its {module} does not fit.")
        scale = config.scale(module, len(down)) * len(down) / alpha
        tensors[lora.peft_name(module, "B")] = up * np.float32(scale)
    places = _places(base, modules)
    if lacking := set(modules) - {place.module for place in places.values()}:
        raise InputError(
            f"llama.cpp cannot apply a LoRA to {min(lacking)}. Merge {folder} into its model "
            "with PEFT, and name that folder under `model`."
        )
    lora.write(target, tensors, alpha, places, base.gguf)


def _places(base: Unquantised, modules: Collection[str]) -> dict[str, Place]:
    weights = _weights(base.folder)

    def columns(module: str, which: NDArray[np.int64]) -> NDArray[np.float32]:
        own = np.ascontiguousarray(_values(weights[f"{module}.weight"])[:, which])
        return np.asarray(gguf.dequantize(gguf.quantize(own, BF16), BF16))

    inputs = {module: weights[f"{module}.weight"].shape[1] for module in modules}
    return placement.places(inputs, columns, base.gguf)


def _weights(folder: Path) -> dict[str, LocalTensor]:
    names = model_folder.weights(folder, model_folder.listing(folder))
    shards = (SafetensorsLocal(folder / name).tensors for name in names)
    return {name: tensor for shard in shards for name, tensor in shard.items()}


def _values(tensor: LocalTensor) -> NDArray[np.float32]:
    values = gguf.dequantize(tensor.mmap_bytes(), TYPES[tensor.dtype])
    return np.asarray(values, np.float32).reshape(tensor.shape)
