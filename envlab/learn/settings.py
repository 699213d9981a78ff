"""A recipe's `[learn]` and `[train]` tables."""

from typing import Literal

from pydantic import Field

from envlab.harness.files import Strict


class LearnSettings(Strict):
    by: Literal["skills", "grpo"] = "skills"
    rollouts: int = Field(8, ge=0, le=100_000)  # a task and round, on top of the rigger's
    chains: int = Field(0, ge=0, le=1000)  # pairs of training tasks, mixed in


class TrainSettings(Strict):
    group: int = Field(8, ge=2, le=256)  # rollouts of one stack, compared with each other
    groups: int = Field(2, ge=1, le=256)  # in one step
    learning_rate: float = Field(3e-4, gt=0, le=1)
    rank: int = Field(8, ge=1, le=256)
    warm_start: int = Field(0, ge=0, le=100)  # passes over the winning episodes

    @property
    def episodes(self) -> int:
        """Of one step."""
        return self.group * self.groups
