"""Learners that teach some arms something, and the others nothing. They keep their lessons."""

from envlab import Knowledge, Learner, Settings, Skill


class PlantedSettings(Settings):
    arms: tuple[str, ...] = ()


class Planted(Learner):
    Settings = PlantedSettings

    def __init__(self, *args):
        super().__init__(*args)
        self.lessons = []

    def learn(self, lesson, sampler):
        self.lessons.append(lesson)
        lesson.spent.further += lesson.budget
        if lesson.arm in self.settings.arms:
            return Knowledge(skills=[Skill("note", "Ice", "lakes", "Keep to the ice.")])
        return Knowledge()


class PlantedImitation(Planted):
    practises = False
    covers_every_task = True
