"""A frozen linear layer with a LoRA. PEFT's computes its part in float32, at twice the time."""

import math

import torch
from torch import nn
from torch.nn.functional import linear

SCALE = 2  # alpha over the rank


class LoraLinear(nn.Module):
    """`lora_A` and `lora_B` are kept in float32, and computed with in the frozen layer's type."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.enabled = True
        device = frozen.weight.device
        self.lora_A = nn.Parameter(torch.empty(rank, frozen.in_features, device=device))
        self.lora_B = nn.Parameter(torch.zeros(frozen.out_features, rank, device=device))
        nn.init.kaiming_uniform_(self.lora_A, a=math.sqrt(5))

    @property
    def weight(self) -> torch.Tensor:
        """Some models ask a layer for its weight, to learn its type or its device."""
        return self.frozen.weight

    def forward(self, given: torch.Tensor) -> torch.Tensor:
        rows = given.flatten(0, -2)
        found: torch.Tensor = self.frozen(rows)
        if self.enabled:
            inner = linear(rows, self.lora_A.to(rows.dtype))
            found = found.addmm_(inner, self.lora_B.to(rows.dtype).T, alpha=SCALE)
        return torch.unflatten(found, 0, given.shape[:-1])
