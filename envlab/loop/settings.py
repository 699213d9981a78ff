"""A recipe's `[rigger]`, `[designer]` and `[teacher]` tables."""

from typing import Literal

from pydantic import Field, model_validator

from envlab.harness.files import Strict
from envlab.llm.model import ModelSettings
from envlab.rollout.policy import PolicySettings

TeacherKind = Literal["solver", "solution", "wins", "model"]
Way = Literal["prefix", "explore", "library", "python", "chain", "reuse"]


class RiggerSettings(Strict):
    objective: Literal["band", "aimed", "easier", "harder", "steps", "weakness"] = "band"
    band: tuple[float, float] = (0.2, 0.8)
    steps: tuple[int, int] | None = None
    weakness: str | None = Field(None, max_length=500)
    attempts: int = Field(5, ge=1, le=100)
    max_rollouts: int = Field(24, ge=4, le=1000)  # for one verdict; under `aimed`, with each hint
    rounds: int = Field(1, ge=1, le=10)  # each builds on the stack approved in the one before
    use_solutions: bool = False
    parallel_tasks: int | None = Field(None, ge=1, le=64)

    @model_validator(mode="after")
    def _complete(self) -> "RiggerSettings":
        if not 0 <= self.band[0] < self.band[1] <= 1:
            raise ValueError("band must be [low, high] with 0 <= low < high <= 1")
        if (self.objective == "steps") != bool(self.steps):
            raise ValueError('objective = "steps" and steps = [low, high] go together')
        if self.steps and not 1 <= self.steps[0] <= self.steps[1]:
            raise ValueError("steps must be [low, high] with 1 <= low <= high")
        if self.objective != "aimed" and (self.objective == "weakness") != bool(self.weakness):
            raise ValueError('objective = "weakness" and weakness = "a sentence" go together')
        return self


class DesignerSettings(ModelSettings):
    kind: Literal["model", "agent", "backplay", "random", "teacher"] = "model"
    ways: tuple[Way, ...] = Field(("prefix", "explore", "library", "python", "reuse"), min_length=1)
    contract: str | None = Field(None, pattern=r"\.py$")  # the only one that `random` proposes
    context: int = Field(4096, ge=1024)
    temperature: float = Field(0.7, ge=0, le=5)
    think: int = Field(0, ge=0)
    repairs: int = Field(2, ge=0, le=5)  # of free Python, from the checker's messages
    avoid_chance: bool = True  # whether random Contracts are offered only after the others
    calls: int = Field(30, ge=1, le=1000)  # this and the next two are an agent's, for one attempt
    probes: int = Field(8, ge=0, le=1000)  # rollouts
    max_tokens: int = Field(2048, ge=64)  # of one call

    @property
    def uses_model(self) -> bool:
        return self.kind in ("model", "agent")

    @model_validator(mode="after")
    def _consistent(self) -> "DesignerSettings":
        if self.think > self.context // 4:
            raise ValueError("think may take a quarter of the context at most")
        if self.kind == "agent" and self.context < 4096:
            raise ValueError("an agent needs a context of 4096 at least")
        if self.contract and self.kind != "random":
            raise ValueError('contract needs kind = "random"')
        return self


class TeacherSettings(PolicySettings):
    """The keys that it shares with `[policy]` describe the teacher `model`."""

    kinds: tuple[TeacherKind, ...] = Field(("solver", "solution", "wins"), min_length=1)
    function: None = None
    patience: int = Field(6, ge=1, le=10_000)  # wasted steps, after which the teacher takes over
    tries: int = Field(4, ge=1, le=1000)  # episodes in which the policy or the model must win
