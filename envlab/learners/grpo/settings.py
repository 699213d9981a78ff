"""A recipe's `[train]` table: the LoRA's shape, and the keys of GRPO."""

from typing import Literal

from pydantic import Field

from envlab.lora.settings import LoraSettings


class TrainSettings(LoraSettings):
    group: int = Field(8, ge=2, le=256)
    """The rollouts of one stack that GRPO compares with each other."""
    groups: int = Field(2, ge=1, le=256)
    """The groups in one step of GRPO."""
    learning_rate: float = Field(3e-4, gt=0, le=1)
    """The learning rate of GRPO."""
    advantage: Literal["episode", "step"] | None = None
    """`episode` or `step`. By default `step` after imitation, and else `episode`."""

    @property
    def episodes(self) -> int:
        """Of one step."""
        return self.group * self.groups
