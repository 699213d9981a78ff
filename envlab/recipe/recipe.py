"""The settings of an experiment."""

import random
from collections.abc import Iterator
from typing import Any

from pydantic import PrivateAttr, model_validator

from envlab.core.records import Task
from envlab.harness.files import Strict
from envlab.harness.stack import Stack
from envlab.learn.settings import ImitationSettings, LearnSettings, TrainSettings
from envlab.llm.model import ModelSettings
from envlab.recipe import idle_keys, trust
from envlab.recipe.origin import RecipeOrigin
from envlab.recipe.selection import Eval, Tasks
from envlab.rigger.settings import DesignerSettings, RiggerSettings, TeacherKind, TeacherSettings
from envlab.rollout.cluster import ClusterSettings
from envlab.rollout.policy import PolicySettings
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from envlab.store.knowledge import SkillSettings

# These say where and how fast a session runs, not what it measures, so a resume may change them.
PLACEMENT = {"description", "data", "runtime", "threads", "gpu_layers", "parallel", "timeout"}
PLACEMENT |= {"parallel_tasks", "url", "api_key_env", "cluster"}
# Rigging does not depend on these, and what does is stored under their hash.
LEARNING = {"learn", "skills", "train", "imitation", "eval"}
# A designer that names no model takes these from the policy.
SHARED = ("model", "template", "url", "api_key_env", "context", "threads", "gpu_layers", "timeout")


class Recipe(Strict):
    description: str = ""
    seed: int = 0
    benchmark: BenchmarkSettings
    chained: tuple[BenchmarkSettings, ...] = ()  # other benchmarks that a Chain may lead into
    tasks: Tasks = Tasks()
    policy: PolicySettings = PolicySettings()
    designer: DesignerSettings = DesignerSettings()
    teacher: TeacherSettings = TeacherSettings()
    rigger: RiggerSettings = RiggerSettings()
    learn: LearnSettings = LearnSettings()
    skills: SkillSettings = SkillSettings()
    train: TrainSettings = TrainSettings()
    imitation: ImitationSettings = ImitationSettings()
    eval: Eval = Eval()
    cluster: ClusterSettings | None = None
    _origin: RecipeOrigin = PrivateAttr(RecipeOrigin())

    @model_validator(mode="before")
    @classmethod
    def _designer_defaults_to_policy(cls, data: Any) -> Any:
        if isinstance(data, dict):
            policy, designer = data.get("policy", {}), data.get("designer", {})
            if isinstance(policy, dict) and isinstance(designer, dict) and "model" not in designer:
                shared = {key: policy[key] for key in SHARED if key in policy}
                if designer.get("url", policy.get("url")) != policy.get("url"):
                    for key in ("api_key_env", "template", "gpu_layers"):  # of the policy's place
                        shared.pop(key, None)
                if isinstance(shared.get("context"), int):
                    shared["context"] = max(shared["context"], 1024)
                return {**data, "designer": shared | designer}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> "Recipe":
        if self.rigger.weakness and not self.designer.uses_model:
            raise ValueError('only designer.kind = "model" or "agent" can read rigger.weakness')
        if self.tasks.per_round and not self.corrects:
            raise ValueError('tasks.per_round needs designer.kind = "teacher"')
        if self.eval.max_steps and self.cluster:
            raise ValueError("eval.max_steps goes without [cluster]")
        if self.corrects:
            if self.rigger.objective == "aimed":
                raise ValueError("a teacher's Stages have no test of aim")
            if self.cluster or self.rigger.rounds > 1 or "backplay" in self.eval.arms:
                raise ValueError("a teacher goes without [cluster], rigger.rounds and backplay")
            if not self.teachers:
                raise ValueError("a solver or a known solution needs rigger.use_solutions = true")
        return self

    @property
    def origin(self) -> RecipeOrigin:
        return self._origin

    def with_origin(self, origin: RecipeOrigin) -> "Recipe":
        """Return an equal recipe that has come from elsewhere."""
        copy = self.model_copy()
        copy._origin = origin
        return copy

    @property
    def corrects(self) -> bool:
        """Whether Stages are cut from the policy's mistakes, in place of being designed."""
        return self.designer.kind == "teacher"

    @property
    def attempts(self) -> int:
        """The candidates that a designer may write for one task."""
        return 0 if self.corrects else self.rigger.attempts

    @property
    def teachers(self) -> tuple[TeacherKind, ...]:
        """The teachers to ask, in order. A solver and a known solution need permission."""
        allowed = self.rigger.use_solutions
        return tuple(kind for kind in self.teacher.kinds if allowed or kind in ("wins", "model"))

    def roles(self, own_policy: bool = False, rigs: bool = True) -> list[ModelSettings]:
        """Return the models that rigging uses, or else scoring. `own_policy` is a function."""
        roles: list[ModelSettings] = [] if own_policy or self.policy.function else [self.policy]
        if not rigs:
            return roles
        if "model" in self.teachers:
            roles.append(self.teacher)
        return [*roles, self.designer] if self.designer.uses_model else roles

    def benchmarks(self) -> Benchmarks:
        """Return a new pool of the recipe's benchmarks, which the caller closes.

        All play begins here, so here a session's recipe is refused unless the user trusts it.
        """
        trust.require(self.model_dump(), self.origin)
        return Benchmarks(self.benchmark, *self.chained)

    def training_tasks(self, benchmarks: Benchmarks) -> list[Task]:
        """Return the tasks that `[tasks]` selects."""
        return self.tasks.choose(benchmarks, self.benchmark.name, self.seed)

    def held_out_tasks(self, benchmarks: Benchmarks) -> list[Task]:
        """Return the tasks that `[eval]` selects."""
        return self.eval.choose(benchmarks, self.benchmark.name, self.seed)

    def round_tasks(self, benchmarks: Benchmarks, round: int) -> list[Task]:
        """Return a round's tasks: all, or the next `tasks.per_round` in a seeded order."""
        tasks = self.training_tasks(benchmarks) if self.tasks.rig else []
        if (size := self.tasks.per_round or len(tasks)) >= len(tasks):
            return tasks
        random.Random(self.seed).shuffle(tasks)
        return [tasks[n % len(tasks)] for n in range((round - 1) * size, round * size)]

    def bare(self, task: Task) -> Stack:
        """Return a task of the benchmark as a stack with no components."""
        return Stack(benchmark=self.benchmark.name, task=task.id)

    def differences(self, other: "Recipe") -> list[str]:
        """Return the keys that make `other` a different experiment."""
        return [key for key in self.contrast(other) if key.partition(".")[0] not in LEARNING]

    def contrast(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """Return both values of each key that differs, but for where and how fast they run."""
        changes = self.changes(other)
        return {key: values for key, values in changes.items() if not is_placement(key)}

    def changes(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """Return both values of each key that differs, and has an effect in both recipes."""
        mine = self.flat()
        theirs = other.flat()
        idle = {*self.idle_keys(), *other.idle_keys()}
        return {
            key: (mine.get(key), theirs.get(key))
            for key in sorted(mine | theirs)
            if mine.get(key) != theirs.get(key) and key not in idle
        }

    def idle_keys(self) -> dict[str, str]:
        """Return why, for each key that can have no effect here."""
        return idle_keys.of(self.model_dump())

    def flat(self) -> dict[str, Any]:
        """Return each value under its whole key, such as `policy.model`."""
        return dict(_flat(self.model_dump()))


def _flat(data: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flat(value, f"{prefix}{key}.")
    elif prefix == "chained.":
        yield from _flat(dict(enumerate(data)), prefix)
    else:
        yield prefix[:-1], data


def is_placement(key: str) -> bool:
    """Return whether a key says where or how fast a session runs."""
    return ".options." not in key and not PLACEMENT.isdisjoint(key.split("."))
