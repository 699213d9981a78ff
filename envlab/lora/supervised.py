"""The gradients of imitation and of rehearsal, both over the whole vocabulary."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from envlab.llm.reply import Trace
from envlab.lora.footprint import FULL_PASS, ROWS, PassSize
from envlab.lora.likelihood import logits
from envlab.lora.tree import trees

KNOWN = 0.005  # a token with less loss than this gets no gradient


def imitate(model: Any, traces: Sequence[Trace], size: PassSize = FULL_PASS) -> list[float]:
    """Add the gradient of the traces' loss, and return each trace's loss."""
    losses = []
    for tree in trees(model, traces, size):
        hidden = tree.hidden(model)
        states = hidden.detach()
        tokens = torch.tensor([choice.token for choice in tree.choices], device=states.device)
        own = _losses(model, states, tokens)
        losses += own.tolist()
        unknown = (own > KNOWN).nonzero()[:, 0].to(states.device)
        if len(unknown):
            states.requires_grad_()
            for rows in torch.split(unknown, ROWS):
                found = logits(model, states[rows])
                loss = cross_entropy(found, tokens[rows].to(found.device), reduction="sum")
                loss.backward()  # type: ignore[no-untyped-call]
            hidden.backward(states.grad)  # type: ignore[no-untyped-call]
    following = iter(losses)
    return [sum(next(following) for _ in trace.choices) for trace in traces]


def rehearse(
    model: Any,
    traces: Sequence[Trace],
    original: torch.Tensor,
    weight: float,
    size: PassSize = FULL_PASS,
) -> None:
    """Add the gradient that draws each token's distribution to that of the `original` states."""
    done = 0
    for tree in trees(model, traces, size):
        hidden = tree.hidden(model)
        states = hidden.detach().requires_grad_()
        for rows in torch.split(torch.arange(len(states)), ROWS):
            wanted = logits(model, original[done + rows]).softmax(dim=1)
            loss = cross_entropy(logits(model, states[rows]), wanted, reduction="sum")
            (weight * loss).backward()  # type: ignore[no-untyped-call]
        hidden.backward(states.grad)  # type: ignore[no-untyped-call]
        done += len(states)


@torch.no_grad()
def _losses(model: Any, states: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    found = []
    for own, wanted in zip(torch.split(states, ROWS), torch.split(tokens, ROWS), strict=True):
        scores = logits(model, own)
        found.append(cross_entropy(scores, wanted.to(scores.device), reduction="none"))
    return torch.cat(found)
