"""A GGUF with random weights and a generated vocabulary, in which only the head costs time."""

import random
from pathlib import Path

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH = 32
LONGEST_PIECE = 12
LOGIT_SPREAD = 3.0  # the standard deviation of a row of logits
ENDINGS = 0.03  # the share of tokens that end in punctuation


def write(path: Path, vocabulary: int, context: int) -> None:
    """Write a Llama of one layer, with this many tokens."""
    writer = gguf.GGUFWriter(path, "llama")
    rng = np.random.default_rng(0)
    writer.add_block_count(1)
    writer.add_context_length(context)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    _add_vocabulary(writer, vocabulary)

    def add(name: str, rows: int) -> None:
        weights = rng.normal(0, LOGIT_SPREAD / WIDTH**0.5, (rows, WIDTH))
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))

    add("token_embd", vocabulary)
    add("output", vocabulary)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        add(f"blk.0.{name}", WIDTH)
    for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """Add the 256 bytes, pieces of words that are merged from them, and an end token."""
    spelled = bytes_to_unicode()
    rng = random.Random(0)
    letters = [spelled[byte] for byte in b"abcdefghijklmnopqrstuvwxyz"]
    marks = [spelled[byte] for byte in b'".,:;{}[]()\\\n']
    words = [*letters, spelled[ord(" ")]]
    merges = dict[str, str]()
    while len(merges) < size - len(spelled) - 1:
        left = rng.choice(words)
        ends = rng.random() < ENDINGS
        right = rng.choice(marks if ends else letters)
        if left + right not in merges and len(left) < LONGEST_PIECE:
            merges[left + right] = f"{left} {right}"
            words += [] if ends else [left + right]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([*spelled.values(), *merges, "<|endoftext|>"])
    writer.add_token_types([*[gguf.TokenType.NORMAL] * (size - 1), gguf.TokenType.CONTROL])
    writer.add_token_merges([*merges.values()])
    writer.add_bos_token_id(size - 1)
    writer.add_eos_token_id(size - 1)
