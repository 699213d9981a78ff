"""The interface of a learner."""

from typing import ClassVar

from envlab.core.environment import Progress
from envlab.llm import files, pull
from envlab.llm.models import Models
from envlab.loop.lesson import Lesson
from envlab.loop.part import Part
from envlab.rollout.sampler import Sampler
from envlab.store import Knowledge


class Learner(Part):
    """Turns an arm's lesson into what its policy knows: skills, or a LoRA. Write `learn`.

    A recipe names its learner in `learn.by`, or several with a plus between them. Each of those
    starts from what the one before has learned. All arms have the same learners, so a difference
    between two arms comes from their lessons.
    """

    # Whether each task's `learn.rollouts` are added to the budget for it.
    practises: ClassVar[bool] = True
    # Whether it learns on all of a round's tasks, even where the rigger has played none of them.
    covers_every_task: ClassVar[bool] = False
    # Whether it reads the session's stored skills, so that an imported bank is an arm of its own.
    reads_skills: ClassVar[bool] = False
    # Whether it trains the policy's weights.
    trains: ClassVar[bool] = False

    def learn(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        """Return all that the arm knows now, with whatever it keeps of `lesson.before`.

        `sampler` plays the policy as it was before. Get episodes with
        `lesson.episodes(stack, sampler)`, which keeps to the budget and reuses stored ones. Return
        `Knowledge(skills=...)`, or `Knowledge(lora=...)` with a GGUF inside `lesson.folder`. It is
        called again with the same lesson when a run is resumed.
        """
        raise NotImplementedError

    def absent_models(self) -> list[str]:
        """Return the models that it needs and that are not on disk. By default, the embedder."""
        embedder = self.experiment.skills.embedder
        return [] if files.on_disk(embedder) else [embedder]

    def fetch(self, progress: Progress) -> None:
        """Download the absent models."""
        for name in self.absent_models():
            pull.pull(name, progress)

    def require(self, models: Models) -> None:
        """Raise `InputError` if it cannot learn here. That is asked before the rigging."""
