"""LoRAs as GGUF files, to and from PEFT's tensors."""

import hashlib
import re
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from envlab.core.errors import InputError
from envlab.llm import files
from envlab.llm.convert import rotary

Tensors = Mapping[str, NDArray[np.float32]]  # by PEFT's names
BASE = "envlab.base"
PEFT_NAME = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")
_names = cache(partial(gguf.get_tensor_name_map, gguf.MODEL_ARCH.LLAMA))


def write(path: Path, tensors: Tensors, alpha: float, config: dict[str, Any], base: Path) -> None:
    """Write a LoRA. `config` is transformers' for the model, and `base` a GGUF of it."""
    draft = path.with_suffix(".new")
    writer = gguf.GGUFWriter(draft, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    writer.add_string(BASE, fingerprint(base))
    for source, tensor in sorted(tensors.items()):
        name, rows = _placed(source, len(tensor), config)
        writer.add_tensor(name, np.ascontiguousarray(tensor[rows]))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(path)


def read(path: Path, like: Tensors, alpha: float, config: dict[str, Any]) -> Tensors:
    """Return the file's tensors, which must have the names and shapes of `like`."""
    reader, found = _reader(path), {}
    stored = {tensor.name: tensor.data for tensor in reader.tensors}
    scale = reader.fields[gguf.Keys.Adapter.LORA_ALPHA].contents()
    for source, tensor in like.items():
        name, rows = _placed(source, len(tensor), config)
        if name not in stored or stored[name].shape != tensor.shape or scale != alpha:
            break
        found[source] = np.asarray(stored[name][np.argsort(rows)], np.float32)
    if not len(found) == len(like) == len(stored):
        raise InputError(
            f"{path.name} was not trained by envlab with this train.rank and train.layers."
        )
    return found


def check(path: Path, base: Path) -> None:
    """Raise `InputError` if the file is no LoRA, or names another base model."""
    fields = _reader(path).fields
    if gguf.Keys.Adapter.TYPE not in fields:
        raise InputError(f"{path} is not a LoRA. Name a model under `model`, not under `lora`.")
    if BASE in fields and fields[BASE].contents() != fingerprint(base):
        raise InputError(f"{path.name} was trained on another model than {base.name}.")


def fingerprint(model: Path) -> str:
    """Return a hash of the model's norms, which is the same for each quantisation."""

    def compute() -> str:
        norms = sorted((t.name, t.data) for t in _reader(model).tensors if "_norm." in t.name)
        return hashlib.sha256(b"".join(data.tobytes() for _, data in norms)).hexdigest()[:16]

    return files.remembered("fingerprint", model, compute)


def _reader(path: Path) -> gguf.GGUFReader:
    try:
        return gguf.GGUFReader(path)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{path} is not a whole GGUF file: {error}") from error


def _placed(source: str, height: int, config: dict[str, Any]) -> tuple[str, NDArray[np.int64]]:
    """Return a tensor's name in llama.cpp, and the order of its rows there."""
    found = PEFT_NAME.fullmatch(source)
    assert found, source
    names = _names(config["num_hidden_layers"])
    name, rows = names.get_name(found[1]) or found[1], np.arange(height)
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    if found[2] == "B" and (count := heads.get(name.rpartition(".")[2])):
        rows = rotary(rows[:, None], count)[:, 0]
    return f"{name}.weight.lora_{found[2].lower()}", rows
