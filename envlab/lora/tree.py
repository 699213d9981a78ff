"""Many traces in one pass of the model, in which a shared start is computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from envlab.llm.reply import Choice, Trace
from envlab.lora import attention
from envlab.lora.footprint import FULL_PASS, PassSize


@dataclass
class Tree:
    """Traces as one sequence, in which each token attends to its ancestors alone."""

    branches: bool  # whether the model allows more than one line
    size: PassSize
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)
    choices: list[Choice] = field(default_factory=list)
    asked: list[int] = field(default_factory=list)  # the node after which each choice is made

    def takes(self, trace: Trace) -> bool:
        """Return whether a trace fits in, with a branch of its own or else on the one line."""
        node = -1
        shared = 0
        length = trace.choices[-1].position
        while shared < length and (key := (node, trace.tokens[shared])) in self.nodes:
            node = self.nodes[key]
            shared += 1
        if not self.branches:
            return shared in (length, len(self.tokens))
        return shared == length or len(self.tokens) + length - shared <= self.size.limit(length)

    def add(self, trace: Trace) -> None:
        path = [-1]
        for token in trace.tokens[: trace.choices[-1].position]:
            if (key := (path[-1], token)) not in self.nodes:
                self.nodes[key] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(path[-1])
            path.append(self.nodes[key])
        self.choices += trace.choices
        self.asked += [path[choice.position] for choice in trace.choices]

    def hidden(self, model: Any) -> torch.Tensor:
        """Return the model's last hidden state before each choice."""
        config = model.config.get_text_config()
        if len(self.tokens) * config.num_hidden_layers * config.hidden_size > self.size.kept:
            model.activation_checkpointing_enable({"use_reentrant": False})
        else:
            model.activation_checkpointing_disable()
        inputs = {"input_ids": torch.tensor([self.tokens], device=model.device)}
        if self.branches:
            sees = self._ancestry().to(model.device)
            inputs["position_ids"] = sees.sum(dim=1)[None] - 1
            inputs["attention_mask"] = sees[None, None]
        states: torch.Tensor = model.get_decoder()(**inputs, use_cache=False).last_hidden_state[0]
        return states.index_select(0, torch.tensor(self.asked, device=states.device))

    def _ancestry(self) -> torch.Tensor:
        sees = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                sees[node] |= sees[parent]
        return torch.from_numpy(sees)


def trees(model: Any, traces: Sequence[Trace], size: PassSize = FULL_PASS) -> Iterator[Tree]:
    """Yield the passes that hold these traces' choices, in their order."""
    branches = attention.takes_trees(model.config)
    tree = Tree(branches, size)
    for trace in traces:
        if not trace.choices:
            continue
        if not tree.takes(trace):
            yield tree
            tree = Tree(branches, size)
        tree.add(trace)
    if tree.tokens:
        yield tree
