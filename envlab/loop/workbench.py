"""What a session lends to the parts for one job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from envlab.llm.models import Models
from envlab.loop.settings import Experiment
from envlab.loop.teacher import Teacher
from envlab.loop.teaching import Teachers
from envlab.rollout.sampler import Sampler
from envlab.store import Arm, Database, Knowledge


@dataclass(frozen=True)
class Workbench:
    experiment: Experiment
    models: Models
    sampler: Sampler
    recipe_teachers: Sequence[Teacher]
    teachers_hash: Callable[[], str]
    width: Callable[[], int]  # how many tasks may be played at once

    @property
    def db(self) -> Database:
        return self.sampler.db

    @property
    def max_steps(self) -> int | None:
        return self.experiment.tasks.max_steps

    def knowing(self, knowledge: Knowledge) -> "Workbench":
        """Return it with a sampler of the policy that has this knowledge."""
        return replace(self, sampler=self.sampler.knowing(knowledge))

    def teachers(self, control: Arm | None) -> Teachers:
        """Return the teachers of an arm. They remember no plan yet, so they see the newest wins."""
        teachers = [
            teacher.teaching(self.sampler, self.models, control) for teacher in self.recipe_teachers
        ]
        return Teachers(teachers, self.sampler, self.max_steps, self.teachers_hash())
