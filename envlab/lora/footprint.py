"""The memory that training a LoRA takes, worked out from the model's shape."""

import json
from dataclasses import dataclass
from pathlib import Path

import gguf

from envlab.llm import filenames, files
from envlab.lora.settings import LoraSettings

PACK = 4096  # tokens in one pass, unless a single prompt is longer
SLACK = 1.25  # what a pass may hold, over its longest prompt
KEPT = 2048 * 30 * 576  # tokens x layers x width whose activations are kept, and not computed again
ROWS = 128  # of logits in memory at once


@dataclass(frozen=True)
class Shape:
    parameters: int
    layers: int
    width: int
    inner: int  # of the feed-forward network
    vocabulary: int

    @classmethod
    def of(cls, model: Path) -> "Shape":
        """Return a GGUF's shape. Its header is slow to read, so that is done once."""
        return cls(*json.loads(files.remembered("shape", model, lambda: cls._read(model))))

    @staticmethod
    def _read(model: Path) -> str:
        readers = list(map(gguf.GGUFReader, filenames.parts(model)))
        tensors = {t.name: t for reader in readers for t in reader.tensors}
        width, vocabulary = map(int, tensors["token_embd.weight"].shape)
        layers = len({name.split(".")[1] for name in tensors if name.startswith("blk.")})
        inner = [int(t.shape[0]) for name, t in tensors.items() if "ffn_down.weight" in name]
        parameters = sum(int(t.n_elements) for t in tensors.values())
        return json.dumps([parameters, layers, width, max(inner, default=4 * width), vocabulary])

    def layer_bytes(self, size: int) -> int:
        """Return what one layer keeps of a token for the gradient. Its norms are in float32."""
        return size * (8 * self.width + 4 * self.inner) + 4 * 4 * self.width


def needed(shape: Shape, settings: LoraSettings, context: int, size: int) -> float:
    """Return the most bytes, with frozen weights of `size` bytes each."""
    layers = min(settings.layers or shape.layers, shape.layers)
    lora = layers * settings.rank * (11 * shape.width + 3 * shape.inner)
    tokens = max(PACK, SLACK * context)
    layer = shape.layer_bytes(size)
    kept = min(tokens, KEPT / (shape.layers * shape.width)) * layers * layer
    # Each layer's input stays, and one layer at a time is computed again, with its gradients.
    recomputed = tokens * (shape.layers * shape.width * size + 2 * layer)
    head = shape.vocabulary * 20 * ROWS
    return size * shape.parameters + 16 * lora + max(kept, recomputed) + head + size * tokens**2
