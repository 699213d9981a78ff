"""A recipe's `[learn]`, `[train]` and `[imitation]` tables."""

from typing import Literal

from pydantic import Field

from envlab.harness.files import Strict


class LearnSettings(Strict):
    by: Literal["skills", "grpo", "imitation", "imitation+grpo"] = "skills"
    rollouts: int = Field(8, ge=0, le=100_000)  # a task and round, on top of the rigger's
    chains: int = Field(0, ge=0, le=1000)  # pairs of training tasks, mixed in
    rounds: int = Field(1, ge=1, le=100)  # that `eval` runs
    bare: float = Field(0, ge=0, lt=1)  # the share of a rigged arm's lesson that is bare tasks
    adaptive: bool = False  # whether each stack's strength follows the policy during GRPO

    @property
    def imitates(self) -> bool:
        return self.by in ("imitation", "imitation+grpo")

    @property
    def trains(self) -> bool:
        """Whether the learner trains a LoRA."""
        return self.by != "skills"


class TrainSettings(Strict):
    group: int = Field(8, ge=2, le=256)  # rollouts of one stack, compared with each other
    groups: int = Field(2, ge=1, le=256)  # in one step
    learning_rate: float = Field(3e-4, gt=0, le=1)
    rank: int = Field(8, ge=1, le=256)
    warm_start: int = Field(0, ge=0, le=100)  # passes over the winning episodes
    layers: int | None = Field(None, ge=1)  # the top ones that get a LoRA; or all
    advantage: Literal["episode", "step"] | None = None

    @property
    def episodes(self) -> int:
        """Of one step."""
        return self.group * self.groups


class ImitationSettings(Strict):
    learning_rate: float = Field(7e-4, gt=0, le=1)
    passes: int = Field(1, ge=1, le=1000)  # over a round's tasks
    batch: int = Field(1, ge=1, le=256)  # tasks in one update
    warm_start: int = Field(1, ge=0, le=1000)  # passes over the known solutions, before round 1
