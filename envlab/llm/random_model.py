"""A Llama with random weights and a generated vocabulary, for checks that download nothing."""

import json
import random
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gguf.vocab import bytes_to_unicode

from envlab.llm import convert
from envlab.llm.model_config import ModelConfig
from envlab.llm.pull import Unquantised

LONGEST_PIECE = 12
LOGIT_SPREAD = 3.0  # the standard deviation of a row of logits
ENDINGS = 0.03  # the share of tokens that end in punctuation
END = "<|endoftext|>"
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)


def write(folder: Path, sizes: ModelConfig) -> Unquantised:
    """Write it into a folder, as transformers keeps a model and as a GGUF."""
    config = sizes.model_dump(exclude_defaults=True) | {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_key_value_heads": sizes.num_attention_heads,
        "max_position_embeddings": sizes.max_position_embeddings,
        "tie_word_embeddings": False,
        "rope_theta": 10_000.0,
        "rms_norm_eps": 1e-5,
        "bos_token_id": sizes.vocab_size - 1,
        "eos_token_id": sizes.vocab_size - 1,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer(sizes.vocab_size)))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    _write_weights(folder / "model.safetensors", sizes)
    convert.convert(folder, folder / "random.gguf")
    return Unquantised(folder, folder / "random.gguf")


def _shapes(sizes: ModelConfig) -> Iterator[tuple[str, tuple[int, ...]]]:
    width = sizes.hidden_size
    inner = sizes.intermediate_size
    yield "model.embed_tokens", (sizes.vocab_size, width)
    yield "model.norm", (width,)
    yield "lm_head", (sizes.vocab_size, width)
    for number in range(sizes.num_hidden_layers):
        layer = f"model.layers.{number}"
        yield f"{layer}.input_layernorm", (width,)
        yield f"{layer}.post_attention_layernorm", (width,)
        for part in "qkvo":
            yield f"{layer}.self_attn.{part}_proj", (width, width)
        yield f"{layer}.mlp.gate_proj", (inner, width)
        yield f"{layer}.mlp.up_proj", (inner, width)
        yield f"{layer}.mlp.down_proj", (width, inner)


def _write_weights(path: Path, sizes: ModelConfig) -> None:
    """In bfloat16, which NumPy lacks, so that the library safetensors cannot write it."""
    rng = np.random.default_rng(0)
    header = {}
    data = bytearray()
    for name, shape in _shapes(sizes):
        spread = {"lm_head": LOGIT_SPREAD, "model.embed_tokens": shape[-1] ** 0.5}.get(name, 0.5)
        values = rng.normal(0, spread / shape[-1] ** 0.5, shape) if shape[1:] else np.ones(shape)
        bits = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
        offsets = [len(data), len(data) + len(bits)]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += bits
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def _tokenizer(size: int) -> dict[str, object]:
    """Return the 256 bytes, pieces of words that are merged from them, and an end token."""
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
    numbers = {text: number for number, text in enumerate([*spelled.values(), *merges])}
    return {
        "added_tokens": [{"id": size - 1, "content": END}],
        "model": {"vocab": numbers, "merges": list(merges.values())},
    }
