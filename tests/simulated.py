"""Devices that are not here, as their sources behave, and models of real shapes with no weights."""

import os
from pathlib import Path

import gguf
import numpy as np

from envlab.core import cuda
from envlab.llm import files

GB = 2**30


def driver(monkeypatch, *cards):
    """Put an `nvidia-smi` on the PATH. A card is its line, such as `RTX 4090, 550.54.14, 8.9`."""
    (folder := Path("driver").resolve()).mkdir(exist_ok=True)
    lines = "".join(f"echo '{card}'\n" for card in cards)
    (folder / "nvidia-smi").write_text(
        f"#!/bin/sh\n{lines or 'echo No devices were found; exit 6'}"
    )
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cuda._listed.cache_clear()


def weightless(preset, folder, predicts=0):
    """Return the header of a Qwen preset's GGUF, over a file of holes of the real size."""
    own = files.presets()[preset]
    config = own.config
    is_hybrid = bool(config.state_bytes)
    path = folder / f"{preset}.gguf"
    writer = gguf.GGUFWriter(path, "qwen35" if is_hybrid else "qwen3")
    writer.add_block_count(config.num_hidden_layers + predicts)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    if is_hybrid:
        writer.add_nextn_predict_layers(predicts)
        writer.add_rope_dimension_count(64)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_state_size(128)
        writer.add_ssm_group_count(config.linear_num_key_heads)
        writer.add_ssm_time_step_rank(config.linear_num_value_heads)
        writer.add_ssm_inner_size(128 * config.linear_num_value_heads)
    for name, shape in _shapes(config).items():
        kinds = gguf.GGMLQuantizationType
        kind, each = (kinds.Q4_K, 144 / 256) if shape[1:] > (4,) else (kinds.F32, 4)
        writer.add_tensor_info(name, shape, np.dtype(np.float32), int(np.prod(shape) * each), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, int(own.gigabytes * 1e9))
    return path


def _shapes(config):
    width = config.hidden_size
    inner = config.intermediate_size
    queries = config.num_attention_heads * config.head_dim
    keys = config.num_key_value_heads * config.head_dim
    heads = config.linear_num_value_heads
    channels = 128 * (2 * config.linear_num_key_heads + heads)
    every = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    every |= {"attn_norm": (width,), "post_attention_norm" if heads else "ffn_norm": (width,)}
    attending = {"attn_q": (queries * (2 if heads else 1), width), "attn_output": (width, queries)}
    attending |= {"attn_k": (keys, width), "attn_v": (keys, width)}
    attending |= {"attn_q_norm": (config.head_dim,), "attn_k_norm": (config.head_dim,)}
    linear = {"attn_qkv": (channels, width), "attn_gate": (128 * heads, width)}
    linear |= {"ssm_conv1d": (channels, 4), "ssm_beta": (heads, width), "ssm_alpha": (heads, width)}
    linear |= {"ssm_norm": (128,), "ssm_out": (width, 128 * heads)}
    shapes = {"token_embd.weight": (config.vocab_size, width), "output_norm.weight": (width,)}
    if not config.tie_word_embeddings:
        shapes["output.weight"] = (config.vocab_size, width)
    for n in range(config.num_hidden_layers):
        attends = (n + 1) % config.full_attention_interval == 0
        layer = every | (attending if attends else linear)
        shapes |= {f"blk.{n}.{name}.weight": shape for name, shape in layer.items()}
        if not attends:
            shapes |= {f"blk.{n}.ssm_dt.bias": (heads,), f"blk.{n}.ssm_a": (heads,)}
    return shapes
