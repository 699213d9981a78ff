"""The presets SmolLM2 and MiniLM as GGUFs, with no torch. It is right for no other model."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from envlab.llm import bert
from envlab.llm.model_folder import is_encoder, read_object


def convert(source: Path, target: Path) -> None:
    """Write the model of one of those presets to `target`, unquantised."""
    if is_encoder(source):
        config = read_object(source / "config.json")
        bert.write(source, target, config, read_object(source / "tokenizer.json"))
    else:
        _write(source, target)


def rotary(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Interleave each head's rotary pairs for llama.cpp. transformers keeps two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)


def _write(folder: Path, target: Path) -> None:
    config = read_object(folder / "config.json")
    heads = config["num_attention_heads"]
    kv_heads = config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    _add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source, tensor in SafetensorsLocal(folder / "model.safetensors").tensors.items():
        name = names.get_name(source, try_suffixes=(".weight", ".bias")) or source
        bits = tensor.mmap_bytes().view(np.uint16).reshape(tensor.shape)
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            bits = rotary(bits, heads if "attn_q" in name else kv_heads)
        if bits.ndim == 1:  # norms are kept as float32
            writer.add_tensor(name, (bits.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = read_object(folder / "tokenizer.json")
    added = {token["id"]: token for token in tokenizer["added_tokens"]}
    texts = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    texts |= {number: token["content"] for number, token in added.items()}
    numbers = range(config["vocab_size"])
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types([kinds.CONTROL if n in added else kinds.NORMAL for n in numbers])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_object(folder / "tokenizer_config.json")["chat_template"])
