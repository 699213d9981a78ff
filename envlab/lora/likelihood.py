"""The log-probability of each sampled token, under the constraint that it was sampled under."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from envlab.llm.reply import Choice, Trace
from envlab.lora import attention
from envlab.lora.footprint import KEPT, PACK, ROWS, SLACK


@dataclass
class Tree:
    """Traces as one sequence in which a shared start stands once, and is computed once."""

    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)
    choices: list[tuple[int, Choice]] = field(default_factory=list)  # after which node

    def takes(self, trace: Trace, branches: bool) -> bool:
        """Return whether a trace fits in, with a branch of its own or else on the one line."""
        node = -1
        shared = 0
        length = trace.choices[-1].position
        while shared < length and (key := (node, trace.tokens[shared])) in self.nodes:
            node = self.nodes[key]
            shared = shared + 1
        if not branches:
            return shared in (length, len(self.tokens))
        return len(self.tokens) + length - shared <= max(PACK, SLACK * length)

    def add(self, trace: Trace) -> None:
        path = [-1]
        for token in trace.tokens[: trace.choices[-1].position]:
            if (key := (path[-1], token)) not in self.nodes:
                self.nodes[key] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(path[-1])
            path.append(self.nodes[key])
        self.choices += [(path[choice.position], choice) for choice in trace.choices]

    def ancestry(self) -> torch.Tensor:
        sees = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                sees[node] |= sees[parent]
        return torch.from_numpy(sees)


def log_probabilities(
    model: Any, traces: Sequence[Trace], temperature: float
) -> Iterator[torch.Tensor]:
    """Yield one for each choice of each trace, under a transformers causal model.

    They come a pass at a time. Take each pass's gradient before the next, to free its memory.
    """
    branches = attention.takes_trees(model.config)
    tree = Tree()
    for trace in (trace for trace in traces if trace.choices):
        if not tree.takes(trace, branches):
            yield _scored(model, tree, temperature, branches)
            tree = Tree()
        tree.add(trace)
    if tree.tokens:
        yield _scored(model, tree, temperature, branches)


def logits(model: Any, hidden: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """Return the model's logits of only these tokens, scaled as Granite, Cohere or Gemma do."""
    head = model.get_output_embeddings()
    config = model.config.get_text_config()
    found: torch.Tensor
    if 2 * len(tokens) > len(head.weight):  # a copy of so many rows would take gigabytes
        found = head(hidden.to(head.weight))[:, tokens].float()
    else:
        bias = None if head.bias is None else head.bias[tokens]
        found = linear(hidden.to(head.weight), head.weight[tokens], bias).float()
    scale: float = (getattr(config, "logit_scale", None) or 1) / getattr(
        config, "logits_scaling", 1
    )
    cap: float | None = getattr(config, "final_logit_softcapping", None)
    return cap * torch.tanh(scale * found / cap) if cap else scale * found


def _scored(model: Any, tree: Tree, temperature: float, branches: bool) -> torch.Tensor:
    config = model.config.get_text_config()
    if len(tree.tokens) * config.num_hidden_layers * config.hidden_size > KEPT:
        model.activation_checkpointing_enable({"use_reentrant": False})
    else:
        model.activation_checkpointing_disable()
    inputs = {"input_ids": torch.tensor([tree.tokens], device=model.device)}
    if branches:
        sees = tree.ancestry().to(model.device)
        inputs |= {"position_ids": sees.sum(dim=1)[None] - 1, "attention_mask": sees[None, None]}
    hidden = model.get_decoder()(**inputs, use_cache=False).last_hidden_state[0]
    scores = []
    for start in range(0, len(tree.choices), ROWS):
        nodes, choices = zip(*tree.choices[start : start + ROWS], strict=True)
        arguments = model, hidden[list(nodes)], choices, temperature
        scores.append(checkpoint(_picked, *arguments, use_reentrant=False))
    return torch.cat(scores)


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
