"""The log-probability of each sampled token, under the constraint that it was sampled under."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from envlab.llm.reply import Choice, Trace
from envlab.lora.footprint import FULL_PASS, ROWS, PassSize
from envlab.lora.tree import trees


def log_probabilities(
    model: Any, traces: Sequence[Trace], temperature: float, size: PassSize = FULL_PASS
) -> Iterator[torch.Tensor]:
    """Yield one for each choice of each trace, under a transformers causal model.

    They come a pass at a time. Take each pass's gradient before the next, to free its memory.
    """
    for tree in trees(model, traces, size):
        hidden = tree.hidden(model)
        scores = []
        for start in range(0, len(tree.choices), ROWS):
            rows = slice(start, start + ROWS)
            arguments = model, hidden[rows], tree.choices[rows], temperature
            scores.append(checkpoint(_picked, *arguments, use_reentrant=False))
        yield torch.cat(scores)


def logits(model: Any, hidden: torch.Tensor, tokens: torch.Tensor | None = None) -> torch.Tensor:
    """Return the logits of these tokens or of all, scaled as Granite, Cohere or Gemma do."""
    head = model.get_output_embeddings()
    config = model.config.get_text_config()
    hidden = hidden.to(head.weight)
    found: torch.Tensor
    if tokens is None:
        found = head(hidden).float()
    elif 2 * len(tokens) > len(head.weight):  # a copy of so many rows would take gigabytes
        found = head(hidden)[:, tokens].float()
    else:
        bias = None if head.bias is None else head.bias[tokens]
        found = linear(hidden, head.weight[tokens], bias).float()
    scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
    if scale != 1:
        found = found * scale
    if cap := getattr(config, "final_logit_softcapping", None):
        found = torch.tanh(found / cap) * cap
    return found


def _picked(model: Any, hidden: torch.Tensor, choices: Sequence[Choice], temperature: float) -> Any:
    """Return each choice's log-probability. The head is computed only for allowed tokens."""
    bits = np.stack([np.frombuffer(choice.allowed, np.uint8) for choice in choices])
    size = len(model.get_output_embeddings().weight)
    allowed = np.unpackbits(bits, axis=1, count=size).view(bool)
    tokens = np.flatnonzero(allowed.any(axis=0))
    found = logits(model, hidden, torch.from_numpy(tokens)) / temperature
    scores = found.masked_fill(torch.from_numpy(~allowed[:, tokens]).to(found.device), -torch.inf)
    chosen = tokens.searchsorted([choice.token for choice in choices]).tolist()
    return scores.log_softmax(dim=1)[range(len(choices)), chosen]
