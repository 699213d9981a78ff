"""Attention over a tree of tokens.

With a mask, torch's own skips nothing on a CPU, and on a Mac it keeps all scores in float32.
"""

from functools import lru_cache
from typing import Any

import torch
from transformers import AttentionInterface

from envlab.lora.footprint import BLOCK

NAME = "envlab_tree"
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
    """Attend in blocks of tokens, each to the ancestors of its own."""
    if mask is None or query.device.type == "cuda":
        sdpa = AttentionInterface()["sdpa"]  # type: ignore[no-untyped-call]
        return sdpa(module, query, key, value, mask, scaling=scaling, **others)
    query = torch.unflatten(query[0] * scaling, 0, (key.shape[1], -1))  # by the keys' heads
    found = []
    queries = torch.split(query, BLOCK, dim=2)
    for own, (seen, bias) in zip(queries, _blocks(mask, query.dtype), strict=True):
        scores = own.flatten(1, 2) @ key[0].index_select(1, seen).mT
        weights = (torch.unflatten(scores, 1, (-1, len(bias))) + bias).softmax(-1)
        mixed = weights.flatten(1, 2) @ value[0].index_select(1, seen)
        found.append(torch.unflatten(mixed, 1, (-1, len(bias))))
    return torch.cat(found, dim=2).flatten(0, 1).transpose(0, 1)[None], None


def forget() -> None:
    """Let go of the last pass's mask, which lies on the device."""
    _blocks.cache_clear()


@lru_cache(1)  # every layer of a pass has the same mask
def _blocks(mask: torch.Tensor, dtype: torch.dtype) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return for each block the tokens that it sees, and what hides them from its other tokens."""
    found = []
    for sees in torch.split(mask[0, 0], BLOCK):
        seen = sees.any(dim=0).nonzero()[:, 0]
        found.append((seen, torch.where(sees[:, seen], 0, -torch.inf).to(dtype)))
    return found


AttentionInterface.register(NAME, attend)
