"""Attention over a tree of tokens. On a CPU, torch's own is slow with a mask: it skips nothing."""

from typing import Any

import torch
from transformers import AttentionInterface

NAME = "envlab_tree"
BLOCK = 128  # tokens
PLAIN = {"granitemoehybrid", "llama", "qwen3", "smollm3"}  # checked against their own attention


def takes_trees(config: Any) -> bool:
    """Return whether a mask alone says what a token sees: no window, no recurrent layer."""
    kinds = set(getattr(config, "layer_types", None) or ())
    return config.model_type in PLAIN and kinds <= {"attention", "full_attention"}


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    scaling: float,
    **others: Any,
) -> Any:
    """Attend in blocks of tokens. All ancestors of a block stand before its end."""
    if mask is None or query.device.type != "cpu":
        sdpa = AttentionInterface()["sdpa"]  # type: ignore[no-untyped-call]
        return sdpa(module, query, key, value, mask, scaling=scaling, **others)
    query = torch.unflatten(query * scaling, 1, (key.shape[1], -1))  # by the keys' heads
    blocks = []
    for start in range(0, query.shape[3], BLOCK):
        own = slice(start, start + BLOCK)
        seen = slice(start + BLOCK)
        bias = torch.where(mask[0, 0, own, seen], 0, -torch.inf).to(query.dtype)
        scores = query[:, :, :, own].flatten(2, 3) @ key[:, :, seen].mT
        weights = (torch.unflatten(scores, 2, (-1, len(bias))) + bias).softmax(-1).flatten(2, 3)
        blocks.append(torch.unflatten(weights @ value[:, :, seen], 2, (-1, len(bias))))
    return torch.cat(blocks, dim=3).flatten(1, 2).transpose(1, 2), None


AttentionInterface.register(NAME, attend)
