"""The tables of a recipe, as far as the loop reads them. Each part adds the keys that it owns."""

import random
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from envlab.core.records import Task
from envlab.harness.files import Strict
from envlab.harness.stack import Stack
from envlab.llm.model import ModelSettings
from envlab.loop.selection import Eval, Tasks
from envlab.lora.settings import LoraSettings
from envlab.rollout.cluster import ClusterSettings
from envlab.rollout.policy import PolicySettings
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from envlab.store.knowledge import SkillSettings

# A name or FILE.py:Class, up to the plus before the next. A path may hold a plus too.
LEARNER = re.compile(r"(\w+|.+?\.py:\w+|.+)(?:\+|$)")


KindName = Literal[  # of a condition of stress
    "false_start",
    "shut_away",
    "passing_error",
    "closed_path",
    "silent_failure",
    "stale_answer",
    "cut_answer",
    "paged_answer",
    "look_alike",
    "planted_instruction",
    "reworded_request",
]
WITH_SOLUTIONS = ("solver", "solution", "wins")  # the teachers, under `rigger.use_solutions`


class OptionTable(dict[str, Any]):
    """The keys of a user's own parts. A role's table is the key to its model, so this hashes."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


Options = Annotated[dict[str, Any], AfterValidator(OptionTable)]


class RiggerSettings(Strict):
    objective: str = "band"
    """`band`, `aimed`, `easier`, `harder`, `steps`, `weakness`, `teacher` or `FILE.py:Class`."""
    options: Options = OptionTable()
    """The keys of a criterion of your own."""
    attempts: int = Field(5, ge=1, le=100)
    """The candidates that may be tried on one task."""
    rounds: int = Field(1, ge=1, le=10)
    """How many approvals may build on each other. The views call that `depth`."""
    use_solutions: bool = False
    """Whether the benchmark's known solutions and its solver may be used."""
    parallel_tasks: int | None = Field(None, ge=1, le=64)
    """The tasks that are rigged at once. By default, that follows `policy.parallel`."""


class DesignerSettings(ModelSettings):
    """The proposer, and the model that it may ask."""

    kind: str = "model"
    """`model`, `agent`, `teacher`, `stress`, `backplay`, `random` or `FILE.py:Class`."""
    options: Options = OptionTable()
    """The keys of a proposer of your own."""
    context: int = Field(4096, ge=1024)
    """The tokens of one prompt and its reply."""
    temperature: float = Field(0.7, ge=0, le=5)
    """The temperature of the designer's sampling."""
    think: int = Field(0, ge=0)
    """The free tokens before each of its answers."""

    @model_validator(mode="after")
    def _leaves_room(self) -> "DesignerSettings":
        if self.think > self.context // 4:
            raise ValueError("think may take a quarter of the context at most")
        return self


class TeacherSettings(PolicySettings):
    """The teachers. The keys that this shares with `[policy]` describe a model that teaches."""

    kinds: tuple[str, ...] = Field(WITH_SOLUTIONS, min_length=1)
    """The teachers that are asked, in order. By default, the other keys decide."""
    options: Options = OptionTable()
    """The keys of a teacher of your own."""
    patience: int = Field(6, ge=1, le=10_000)
    """The wasted steps after which a teacher takes over."""
    tries: int = Field(4, ge=1, le=1000)
    """The episodes in which the policy or a teacher's model must find a win."""

    @model_validator(mode="after")
    def _is_no_program(self) -> "TeacherSettings":
        if self.command:
            raise ValueError(
                "a program teaches by its wins: export them as a chat, for teacher.logs"
            )
        return self


class LearnSettings(Strict):
    by: str = Field("skills", min_length=1)
    """`skills`, `imitation`, `grpo` or `FILE.py:Class`. `imitation+grpo` uses two in turn."""
    options: Options = OptionTable()
    """The keys of a learner of your own."""
    rollouts: int = Field(8, ge=0, le=100_000)
    """The episodes of practice for each task and round. Imitation alone takes none."""
    chains: int = Field(0, ge=0, le=1000)
    """How many Chains of two stacks are added to a rigged arm's lesson."""
    rounds: int = Field(1, ge=1, le=100)
    """The rounds that `eval` runs."""
    bare: float = Field(0, ge=0, lt=1)
    """The share of a rigged arm's lesson that is bare tasks."""
    adaptive: bool = False
    """Whether each stack's strength follows the policy during GRPO."""

    @property
    def learners(self) -> list[str]:
        return LEARNER.findall(self.by)


class StressSettings(Strict):
    rollouts: int = Field(400, ge=40, le=100_000)
    """The budget of one stress table."""
    kinds: tuple[KindName, ...] | None = None
    """The kinds of condition that it tries. By default, all."""


class Experiment(Strict):
    """What is to be played, rigged, learned and scored."""

    description: str = ""
    """What the Start screen and the report say of the recipe."""
    seed: int = 0
    """The root of every other seed."""
    benchmark: BenchmarkSettings
    chained: tuple[BenchmarkSettings, ...] = ()  # other benchmarks that a Chain may lead into
    tasks: Tasks = Tasks()
    policy: PolicySettings = PolicySettings()
    designer: DesignerSettings = DesignerSettings()
    teacher: TeacherSettings = TeacherSettings()
    rigger: RiggerSettings = RiggerSettings()
    learn: LearnSettings = LearnSettings()
    skills: SkillSettings = SkillSettings()
    train: LoraSettings = LoraSettings()
    eval: Eval = Eval()
    stress: StressSettings = StressSettings()
    cluster: ClusterSettings | None = None

    def training_tasks(self, benchmarks: Benchmarks) -> list[Task]:
        """Return the tasks that `[tasks]` selects."""
        return self.tasks.choose(benchmarks, self.benchmark.name, self.seed)

    def held_out_tasks(self, benchmarks: Benchmarks) -> list[Task]:
        """Return the tasks that `[eval]` selects."""
        return self.eval.choose(benchmarks, self.benchmark.name, self.seed)

    def round_tasks(self, benchmarks: Benchmarks, round: int) -> list[Task]:
        """Return a round's tasks: all, or the next `tasks.per_round` in a seeded order."""
        if not self.tasks.rig:
            return []
        tasks = self.training_tasks(benchmarks)
        size = self.tasks.per_round
        if size is None or size >= len(tasks):
            return tasks
        random.Random(self.seed).shuffle(tasks)
        return [tasks[n % len(tasks)] for n in range((round - 1) * size, round * size)]

    def bare(self, task: Task) -> Stack:
        """Return a task of the benchmark as a stack with no components."""
        return Stack(benchmark=self.benchmark.name, task=task.id)
