"""The memory that training a LoRA takes, worked out from the model's shape."""

import json
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from envlab.llm import filenames, files
from envlab.llm.model_config import ModelConfig
from envlab.lora.settings import LoraSettings

ROWS = 128  # of logits in memory at once
BLOCK = 128  # tokens that attend at once, where attention is in blocks


@dataclass(frozen=True)
class PassSize:
    """How much one pass of the model holds. Every size gives the same gradient."""

    tokens: int  # unless a single prompt is longer
    slack: float  # what it may hold, over its longest prompt
    kept: int  # tokens x layers x width whose activations are kept, and not computed again

    def limit(self, longest: int) -> float:
        return max(self.tokens, self.slack * longest)


FULL_PASS = PassSize(tokens=4096, slack=1.25, kept=2048 * 30 * 576)
PASS_SIZES = (FULL_PASS, PassSize(tokens=2048, slack=1.1, kept=0), PassSize(0, slack=1, kept=0))


@dataclass(frozen=True)
class Shape:
    parameters: int
    layers: int
    width: int
    inner: int  # of the feed-forward network
    vocabulary: int
    heads: int
    key_width: int

    @classmethod
    def of(cls, model: Path) -> "Shape":
        """Return a GGUF's shape. Its header is slow to read, so that is done once."""
        return cls(*json.loads(files.remembered("training shape", model, lambda: _read(model))))

    @classmethod
    def of_config(cls, config: ModelConfig) -> "Shape":
        return cls(
            parameters=config.parameters,
            layers=config.num_hidden_layers,
            width=config.hidden_size,
            inner=config.intermediate_size,
            vocabulary=config.vocab_size,
            heads=config.num_attention_heads,
            key_width=config.key_width,
        )

    @classmethod
    def known(cls, model: str) -> "Shape | None":
        """Return a model's shape, if that takes no download."""
        if files.on_disk(model):
            return cls.of(files.locate(model))
        found = files.source(model)
        if isinstance(found, files.Preset) and found.config:
            return cls.of_config(found.config)
        return None

    def layer_bytes(self, size: int) -> int:
        """Return what one layer keeps of a token for the gradient. Its norms are in float32."""
        return size * (8 * self.width + 4 * self.inner) + 4 * 4 * self.width


@dataclass(frozen=True)
class Footprint:
    shape: Shape
    settings: LoraSettings
    size: int  # bytes of a frozen weight
    in_blocks: bool  # whether attention keeps each head's weights for the gradient

    def needed(self, longest: int, pass_size: PassSize = FULL_PASS) -> float:
        """Return the most bytes, for prompts of up to `longest` tokens."""
        shape = self.shape
        layers = min(self.settings.layers or shape.layers, shape.layers)
        lora = layers * self.settings.rank * (11 * shape.width + 3 * shape.inner)
        tokens = pass_size.limit(longest)
        kept_tokens = min(tokens, pass_size.kept / (shape.layers * shape.width))
        kept = layers * self._layer(kept_tokens)
        # Each layer's input stays, and one layer at a time is computed again, with its gradients.
        recomputed = tokens * shape.layers * shape.width * self.size + 2 * self._layer(tokens)
        head = shape.vocabulary * 20 * ROWS
        mask = self.size * tokens**2
        return self.size * shape.parameters + 16 * lora + max(kept, recomputed) + head + mask

    def largest_pass(self, longest: int, free: int) -> PassSize:
        """Return the largest size that fits, or else the least."""
        fitting = (size for size in PASS_SIZES if self.needed(longest, size) <= free)
        return next(fitting, PASS_SIZES[-1])

    def _layer(self, tokens: float) -> float:
        attention = self._blocks(tokens) if self.in_blocks else 0
        return tokens * self.shape.layer_bytes(self.size) + attention

    def _blocks(self, tokens: float) -> float:
        """Each block keeps its weights, and a copy of the keys and values that it sees."""
        seen = (tokens + BLOCK) / 2  # by a block, on average
        weights = self.shape.heads * tokens * seen
        copies = tokens / BLOCK * seen * 2 * self.shape.key_width
        return self.size * (weights + copies)


def _read(model: Path) -> str:
    readers = list(map(gguf.GGUFReader, filenames.parts(model)))
    tensors = {t.name: t for reader in readers for t in reader.tensors}
    width, vocabulary = map(int, tensors["token_embd.weight"].shape)
    layers = len({name.split(".")[1] for name in tensors if name.startswith("blk.")})
    inner = [int(t.shape[0]) for name, t in tensors.items() if "ffn_down.weight" in name]
    parameters = sum(int(t.n_elements) for t in tensors.values())
    fields = readers[0].fields
    counts = [
        own.contents() for name, own in fields.items() if name.endswith(".attention.head_count")
    ]
    heads = int(np.max(counts, initial=1))  # some models have a count for each layer
    keys = [int(t.shape[1]) for name, t in tensors.items() if "attn_k.weight" in name]
    widest = max(inner, default=4 * width)
    key_width = max(keys, default=width)
    return json.dumps([parameters, layers, width, widest, vocabulary, heads, key_width])
