"""A GGUF with a LoRA added into its weights, for any server."""

from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np

from envlab.llm import lora, native

QUANT = "Q8_0"  # fewer bits would round away much of what was learned
WRITERS_OWN = ("GGUF.", gguf.Keys.General.ARCHITECTURE)


def merge(base: Path, adapter: Path, fields: Mapping[str, str | float], target: Path) -> None:
    """Write an unquantised `base` with its LoRA and with further metadata, quantised."""
    halves, alpha = lora.halves(adapter)
    reader = gguf.GGUFReader(base)
    whole = target.with_suffix(".unquantised")
    writer = gguf.GGUFWriter(whole, reader.fields[gguf.Keys.General.ARCHITECTURE].contents())
    for name, field in reader.fields.items():
        if not name.startswith(WRITERS_OWN) and name not in fields:
            inner = field.types[-1] if field.types[0] == gguf.GGUFValueType.ARRAY else None
            writer.add_key_value(name, field.contents(), field.types[0], inner)
    for name, value in fields.items():
        if isinstance(value, str):
            writer.add_string(name, value)
        else:
            writer.add_float32(name, value)
    for tensor in reader.tensors:
        data = tensor.data
        writer.add_tensor_info(tensor.name, data.shape, data.dtype, data.nbytes, tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in reader.tensors:  # one at a time, so that no more is in memory
        data = tensor.data
        if (down := halves.get(f"{tensor.name}.lora_a")) is not None:
            change = halves[f"{tensor.name}.lora_b"] @ down * np.float32(alpha / len(down) or 1)
            values = gguf.dequantize(data, tensor.tensor_type) + change
            data = gguf.quantize(values, tensor.tensor_type)
        writer.write_tensor_data(data)
    writer.close()
    native.quantise(whole, target, QUANT)
    whole.unlink()
