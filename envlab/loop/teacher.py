"""The interface of a teacher."""

import copy
from dataclasses import dataclass
from typing import ClassVar, Self

from envlab.core.records import About, Action
from envlab.harness.game import Game
from envlab.harness.stack import Stack
from envlab.llm.models import Models
from envlab.loop.part import Part
from envlab.rollout.sampler import Sampler
from envlab.store import Arm


@dataclass(frozen=True)
class Permission:
    """Something that a teacher does only if the user agrees."""

    risk: str  # in a sentence or two
    change: str  # the `KEY=VALUE` that allows it


class Teacher(Part):
    """Finds a way to win from a state that the policy has reached. Write `plan`.

    A recipe lists its teachers in `teacher.kinds`. They are asked in that order, and the first
    with a plan answers. The first action of the plan becomes the label of the state: the action
    that the policy is to imitate there. A teacher is never asked about a held-out task.
    """

    # Whether it reads the adapter's answers, which takes `rigger.use_solutions = true`.
    reads_solutions: ClassVar[bool] = False

    sampler: Sampler  # plays the policy that is being taught, and holds the benchmarks
    models: Models
    control: Arm | None  # the control arm that it teaches, or None for any other arm

    def plan(self, game: Game) -> list[Action] | None:
        """Return actions that win the game's current task from here, or None if it knows none.

        `game` is in mid-episode. Read its `observation`, `state()`, `admissible()`, `tools` and
        `episode`, but do not step it. While the policy follows a plan, no new one is asked for.
        The plan's length tells whether a step has brought a win closer, so prefer short plans.
        """
        raise NotImplementedError

    def study(self, tasks: list[Stack]) -> list[str]:
        """Prepare for a round's tasks, if that helps, and return any warnings for the user.

        It may be called again for the same round, and `plan` must also work without it.
        """
        return []

    def permission(self, about: About) -> Permission | None:
        """Return what to ask a user at the terminal before it teaches on such a benchmark."""
        return None

    def teaching(self, sampler: Sampler, models: Models, control: Arm | None) -> Self:
        """Return a copy of it that teaches one arm's policy."""
        teacher = copy.copy(self)
        teacher.sampler = sampler
        teacher.models = models
        teacher.control = control
        return teacher
