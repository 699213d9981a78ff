"""LoRAs as GGUF files, to and from PEFT's tensors."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from envlab.core.digests import digest_bytes
from envlab.core.errors import InputError
from envlab.llm import drafts, filenames, files, weight_samples
from envlab.llm.placement import Place

Tensors = Mapping[str, NDArray[np.float32]]  # by PEFT's names
Places = Mapping[str, Place]  # by llama.cpp's
BASE = "envlab.base"
BASE_SAMPLES = "envlab.base_samples"  # a merged fine-tune has the norms of its base


def write(path: Path, tensors: Tensors, alpha: float, places: Places, base: Path) -> None:
    """Write a LoRA of the GGUF `base`."""
    draft = path.with_suffix(".new")
    writer = gguf.GGUFWriter(draft, _architecture(base))
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    writer.add_string(BASE, fingerprint(base))
    writer.add_string(BASE_SAMPLES, _samples(base))
    for name, source, rows in _placed(places):
        writer.add_tensor(name, np.ascontiguousarray(tensors[source][rows]))
    with drafts.writing(path.parent):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        draft.replace(path)


def read(path: Path, like: Tensors, alpha: float, places: Places) -> Tensors:
    """Return the file's tensors, which must have the shapes of `like`. The rest come from that."""
    stored, scale = halves(path)
    shapes = {name: like[source][rows].shape for name, source, rows in _placed(places)}
    if scale != alpha or any(shapes.get(name) != data.shape for name, data in stored.items()):
        raise InputError(
            f"{path.name} was not trained by envlab with this train.rank and train.layers."
        )
    found = {source: tensor.copy() for source, tensor in like.items()}
    for name, source, rows in _placed(places):
        if name in stored:
            found[source][rows] = stored[name]
    return found


def halves(path: Path) -> tuple[dict[str, NDArray[np.float32]], float]:
    """Return a LoRA's tensors by llama.cpp's names, and its alpha."""
    reader = _reader(path)
    tensors = {
        tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors
    }
    return tensors, float(reader.fields[gguf.Keys.Adapter.LORA_ALPHA].contents())


def check(path: Path, base: Path) -> None:
    """Raise `InputError` if the file is no LoRA, or names another base model."""
    if not path.exists():
        raise InputError(f"The LoRA {path} does not exist.")
    fields = _reader(path).fields
    if gguf.Keys.Adapter.TYPE not in fields:
        raise InputError(f"{path} is not a LoRA. Name a model under `model`, not under `lora`.")
    same = BASE not in fields or fields[BASE].contents() == fingerprint(base)
    if same and BASE_SAMPLES in fields:
        same = _matches(fields[BASE_SAMPLES].contents(), base)
    if not same:
        raise InputError(
            f"{path.name} was trained on another model than {base.name}. "
            "Name that model under `model`."
        )


def peft_name(module: str, half: str) -> str:
    """Return PEFT's name for the half `A` or `B` of a module's LoRA."""
    return f"base_model.model.{module}.lora_{half}.weight"


def fingerprint(model: Path) -> str:
    """Return a hash of the model's norms, which is the same for each quantisation."""

    def compute() -> str:
        tensors = (tensor for part in _parts(model) for tensor in part.tensors)
        norms = sorted((t.name, t.data) for t in tensors if "_norm." in t.name)
        return digest_bytes(b"".join(data.tobytes() for _, data in norms))

    return files.remembered("fingerprint", model, compute)


def _samples(model: Path) -> str:
    return files.remembered("samples", model, lambda: weight_samples.take(_parts(model)))


def _matches(samples: str, model: Path) -> bool:
    def compute() -> str:
        return str(weight_samples.match(samples, _parts(model)))

    return files.remembered(f"matches {samples}", model, compute) == "True"


def _parts(model: Path) -> list[gguf.GGUFReader]:
    return [_reader(part) for part in filenames.parts(model)]


def _reader(path: Path) -> gguf.GGUFReader:
    try:
        return gguf.GGUFReader(path)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{path} is not a whole GGUF file: {error}") from error


def _placed(places: Places) -> Iterator[tuple[str, str, slice | list[int]]]:
    """Yield each tensor's name in llama.cpp and in PEFT, and which of PEFT's rows it holds."""
    for name, place in places.items():
        yield f"{name}.lora_a", peft_name(place.module, "A"), slice(None)
        yield f"{name}.lora_b", peft_name(place.module, "B"), place.rows


def _architecture(model: Path) -> str:
    key = gguf.Keys.General.ARCHITECTURE
    return files.remembered(key, model, lambda: str(_reader(model).fields[key].contents()))
