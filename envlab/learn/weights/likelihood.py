"""The log-probability of each sampled token, under the constraint that it was sampled under."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from envlab.llm.reply import Choice, Trace

PACK = 4096  # tokens in one pass, unless a single prompt is longer
ROWS = 256  # of logits in memory at once
KEPT = 2048  # tokens whose activations are kept; beyond that they are computed again


@dataclass
class Tree:
    """Traces as one sequence in which a shared start stands once, and is computed once."""

    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)
    choices: list[tuple[int, Choice]] = field(default_factory=list)  # after which node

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


def log_probabilities(model: Any, traces: Sequence[Trace], temperature: float) -> torch.Tensor:
    """Return one for each choice of each trace, under a transformers causal model."""
    trees = list(_trees([trace for trace in traces if trace.choices]))
    if sum(len(tree.tokens) for tree in trees) > KEPT:
        model.activation_checkpointing_enable({"use_reentrant": False})
    else:
        model.activation_checkpointing_disable()
    found = [_scored(model, tree, temperature) for tree in trees]
    return torch.cat(found) if found else torch.zeros(0, device=model.device)


def _trees(traces: Sequence[Trace]) -> Iterator[Tree]:
    tree = Tree()
    for trace in traces:
        if len(tree.tokens) > PACK:
            yield tree
            tree = Tree()
        tree.add(trace)
    if tree.tokens:
        yield tree


def _scored(model: Any, tree: Tree, temperature: float) -> torch.Tensor:
    sees = tree.ancestry().to(model.device)
    hidden = model.get_decoder()(
        input_ids=torch.tensor([tree.tokens], device=model.device),
        position_ids=sees.sum(dim=1)[None] - 1,
        attention_mask=sees[None, None],
        use_cache=False,
    ).last_hidden_state[0]
    head, scores = model.get_output_embeddings(), []
    for start in range(0, len(tree.choices), ROWS):
        nodes, choices = zip(*tree.choices[start : start + ROWS], strict=True)
        arguments = head, hidden[list(nodes)], choices, temperature
        scores.append(checkpoint(_picked, *arguments, use_reentrant=False))
    return torch.cat(scores)


def _picked(head: Any, hidden: torch.Tensor, choices: Sequence[Choice], temperature: float) -> Any:
    """Return each choice's log-probability. The head is computed only for allowed tokens."""
    bits = np.stack([np.frombuffer(choice.allowed, np.uint8) for choice in choices])
    allowed = np.unpackbits(bits, axis=1, count=len(head.weight)).view(bool)
    tokens = np.flatnonzero(allowed.any(axis=0))
    logits = (hidden @ head.weight[torch.from_numpy(tokens)].T).float() / temperature
    scores = logits.masked_fill(torch.from_numpy(~allowed[:, tokens]).to(logits.device), -torch.inf)
    chosen = tokens.searchsorted([choice.token for choice in choices]).tolist()
    return scores.log_softmax(dim=1)[range(len(choices)), chosen]
