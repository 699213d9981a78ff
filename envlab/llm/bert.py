"""Writes a BERT sentence encoder, such as all-MiniLM-L6-v2, as a GGUF."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal

from envlab.core.errors import InputError

UNUSED = ("pooler.", "embeddings.position_ids")
SPECIAL = {"bos": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "pad": "[PAD]", "mask": "[MASK]"}


def write(folder: Path, target: Path, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    """Write the folder's encoder to `target`."""
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    _add_vocabulary(writer, tokenizer["model"]["vocab"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for source, tensor in SafetensorsLocal(folder / "model.safetensors").tensors.items():
        if not source.startswith(UNUSED):
            if tensor.dtype != "F32":
                raise InputError(f"envlab converts float32 encoders; {source} is {tensor.dtype}.")
            name = names.get_name(source, try_suffixes=(".weight", ".bias")) or source
            writer.add_tensor(name, tensor.mmap_bytes().view(np.float32).reshape(tensor.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, numbers: dict[str, int]) -> None:
    def spelled(piece: str) -> str:
        """WordPiece marks the pieces that go on with a word; llama.cpp, those that start one."""
        if piece in SPECIAL.values():
            return piece
        return piece[2:] if piece.startswith("##") else f"▁{piece}"

    pieces = sorted(numbers, key=numbers.__getitem__)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelled(piece) for piece in pieces])
    writer.add_token_types(
        [kinds.CONTROL if p in SPECIAL.values() else kinds.NORMAL for p in pieces]
    )
    for role, piece in SPECIAL.items():
        getattr(writer, f"add_{role}_token_id")(numbers[piece])
