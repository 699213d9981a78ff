"""Learning by skills: texts, mined from episodes, that go into the prompt."""

from envlab.learners.skills.mining import Mine
from envlab.llm import files
from envlab.llm.models import Models
from envlab.loop.learner import Learner
from envlab.loop.lesson import Lesson
from envlab.rollout.sampler import Sampler
from envlab.store import Knowledge
from envlab.store.knowledge import SkillSettings


class Skills(Learner):
    table = "skills"
    Settings = SkillSettings
    settings: SkillSettings
    reads_skills = True

    def learn(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        mine = Mine(lesson, sampler, self.settings)
        mine.work()
        skills = mine.usable()
        return Knowledge(skills=skills, lora=lesson.before.lora)

    @property
    def asks_designer(self) -> bool:
        return "note" in self.settings.forms

    def absent_models(self) -> list[str]:
        designer = self.experiment.designer
        absent = super().absent_models()
        if self.asks_designer and not designer.url and not files.on_disk(designer.model):
            absent.append(designer.model)
        return absent

    def require(self, models: Models) -> None:
        models.embed(self.settings.embedder, "It loads.")
