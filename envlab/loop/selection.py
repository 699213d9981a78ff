"""A recipe's `[tasks]` and `[eval]` tables: the tasks to rig, and those to be scored on."""

import random
from itertools import zip_longest
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from envlab.core.errors import InputError
from envlab.core.groups import grouped
from envlab.core.records import Task
from envlab.harness.files import Strict
from envlab.runtime.benchmarks import Benchmarks
from envlab.scoring.general import QUESTIONS
from envlab.store import Arm

ArmName = Literal[
    "none", "original", "harnessed", "mixed", "solutions", "backplay", "random", "unstaged"
]
TaskId = Annotated[str, Field(coerce_numbers_to_str=True)]  # some benchmarks number their tasks


class Selection(Strict):
    held_out: ClassVar[bool]
    table: ClassVar[str]
    split: str | None = None
    """Takes only the tasks of this split."""
    ids: tuple[TaskId, ...] = ()
    """Takes only these tasks."""
    kinds: tuple[str, ...] = ()
    """Takes only the tasks of these kinds."""
    exclude: tuple[TaskId, ...] = ()
    """Leaves out these ids, before `limit` counts."""
    limit: int | None = Field(None, ge=1)
    """Takes only so many tasks, dealt evenly over the kinds."""
    sample: bool = False
    """Whether `limit` draws its tasks by `seed`. A larger sample holds the smaller."""

    def choose(self, benchmarks: Benchmarks, name: str, seed: int) -> list[Task]:
        """Return the selected tasks of a benchmark, or raise `InputError` if there are none."""
        named = self._named(benchmarks, name, seed)
        aside = self._aside(benchmarks, name, named)
        if kept := [task for task in named if task.id not in aside]:
            return kept
        task, why = next(iter(aside.items()))
        raise InputError(f"No task of [{self.table}] can be played. {task}: {why}")

    def require(self, benchmarks: Benchmarks, name: str, seed: int) -> None:
        """Raise `InputError` if it names what the benchmark lacks. No task's data is read."""
        self._named(benchmarks, name, seed)

    def set_aside(self, benchmarks: Benchmarks, name: str, seed: int) -> dict[str, str]:
        """Return why, for each task that is broken or that its data excludes.

        No other takes its place, so mending it later adds a task and displaces none.
        """
        return self._aside(benchmarks, name, self._named(benchmarks, name, seed))

    def _aside(self, benchmarks: Benchmarks, name: str, named: list[Task]) -> dict[str, str]:
        excluded = {} if self.ids else {task.id: task.excluded for task in named if task.excluded}
        return excluded | benchmarks.broken(name, [t.id for t in named if t.id not in excluded])

    def _named(self, benchmarks: Benchmarks, name: str, seed: int) -> list[Task]:
        every = list(benchmarks.tasks(name).values())
        unwanted = {benchmarks.task(name, task) for task in self.exclude}
        for key, wanted in (("split", [self.split] if self.split else []), ("kind", self.kinds)):
            known = sorted({getattr(task, key) for task in every})
            if unknown := [value for value in wanted if value not in known]:
                raise InputError(f"{name} has no {key} {unknown[0]!r}. It has: {', '.join(known)}.")
        if self.sample:
            random.Random(seed).shuffle(every)
        if self.ids:
            chosen = [benchmarks.task(name, task) for task in dict.fromkeys(self.ids)]
            if self.sample:
                chosen.sort(key=every.index)
        else:
            if self.split:
                own = [task for task in every if task.split == self.split]
            else:
                own = [task for task in every if task.held_out == self.held_out]
            if self.kinds:
                own = [task for task in own if task.kind in self.kinds]
            kinds = grouped(own, lambda task: task.kind)
            chosen = [task for turn in zip_longest(*kinds.values()) for task in turn if task]
        chosen = [task for task in chosen if task not in unwanted]
        side = "held-out" if self.held_out else "training"
        for task in chosen:
            if task.held_out != self.held_out:
                said = "held out" if task.held_out else "for training"
                raise InputError(f"{task.id} is {said} ({task.split}). Choose {side} tasks.")
        if not chosen:
            raise InputError(f"{name} has no {side} task that fits [{self.table}].")
        return chosen[: self.limit]


class Tasks(Selection):
    held_out = False
    table = "tasks"
    max_steps: int | None = Field(None, ge=1, le=10_000)
    """The step limit of an episode. By default the benchmark's, and for a Chain the sum."""
    per_round: int | None = Field(None, ge=1)
    """With a teacher, how many of the tasks one round takes. By default, all."""
    seeds: int = Field(3, ge=1, le=1000)
    """The episodes of each task in a score."""
    rig: bool = True
    """If false, only imported candidates are judged."""


class Eval(Selection):
    held_out = True
    table = "eval"
    seeds: int = Field(3, ge=1, le=1000)
    """The episodes of each arm on each task."""
    max_steps: int | None = Field(None, ge=1, le=10_000)
    """The step limit of a held-out episode. By default, that of `[tasks]`."""
    every: int = Field(1, ge=1)
    """The rounds between two scores. The last round is always scored."""
    unconstrained: bool = True
    """Whether the trained model is also scored with no constraint on its tokens."""
    stress: bool | None = None
    """Whether each arm is stressed after the last round. By default, only when hardening."""
    questions: int = Field(QUESTIONS, ge=0, le=QUESTIONS)
    """How many general questions the trained model is asked."""
    arms: tuple[ArmName, ...] = Field(("none", "original", "harnessed"), min_length=1)
    """Some of `none`, `original`, `harnessed`, `mixed`, `solutions`, `backplay`, `random`,
    `unstaged`."""

    @property
    def named(self) -> list[Arm]:
        return [Arm(name) for name in dict.fromkeys(self.arms)]
