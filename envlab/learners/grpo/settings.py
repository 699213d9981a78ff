"""A recipe's `[train]` table: the LoRA's shape, and the keys of GRPO."""

from typing import Literal

from pydantic import Field

from envlab.lora.settings import LoraSettings


class TrainSettings(LoraSettings):
    group: int = Field(8, ge=2, le=256)  # rollouts of one stack, compared with each other
    groups: int = Field(2, ge=1, le=256)  # in one step
    learning_rate: float = Field(3e-4, gt=0, le=1)
    advantage: Literal["episode", "step"] | None = None  # by default, `step` after imitation

    @property
    def episodes(self) -> int:
        """Of one step."""
        return self.group * self.groups
