"""Plays a lesson's stacks, and mines each for an example and for notes."""

from typing import get_args

from envlab import store
from envlab.core.errors import ModelError
from envlab.harness.game import Episode
from envlab.learners.skills import examples, notes
from envlab.llm.model import Vector
from envlab.loop.designer_model import DesignerModel
from envlab.loop.lesson import Lesson
from envlab.rollout.sampler import Results, Sampler
from envlab.store import Skill
from envlab.store.knowledge import SkillSettings
from envlab.store.skills import Form, Origin

SAME = 0.92  # the cosine above which two notes say one thing


class Mine:
    def __init__(self, lesson: Lesson, sampler: Sampler, settings: SkillSettings) -> None:
        self.lesson = lesson
        self.sampler = sampler
        self.settings = settings
        self.db = sampler.db

    def work(self) -> None:
        """Store the skills of all stacks, and mark those as stale that have left the lesson."""
        lesson = self.lesson
        store.episodes.require_training(self.db, lesson.paid)
        current = []
        for done, stack in enumerate(lesson.stacks):
            self.sampler.job.count(f"{lesson.arm}: {{}} stacks learned", done, len(lesson.stacks))
            ids = lesson.practise(stack, self.sampler)
            shortest_first = store.episodes.by_length(self.db, stack.hash, ids)
            for form in get_args(Form):
                current += self._mine(form, shortest_first)
        hashes = [stack.hash for stack in lesson.stacks]
        store.skills.mark_stale(self.db, lesson.arm, lesson.round, current, hashes)

    def usable(self) -> tuple[Skill, ...]:
        """Return the arm's skills that are in use. An imported one counts whatever its form."""
        return tuple(
            stored.skill
            for stored in store.skills.every(self.db, self.lesson.arm)
            if stored.enabled
            and not stored.stale
            and (not stored.stack or stored.skill.form in self.settings.forms)
        )

    def _mine(self, form: Form, shortest_first: Results) -> list[int]:
        """Return the ids of the skills from the shortest win and, for notes, the longest loss."""
        arm = self.lesson.arm
        wins = [episode.id for episode in shortest_first if episode.outcome == "won"]
        losses = [episode.id for episode in shortest_first if episode.outcome != "won"]
        used = tuple(wins[:1] + losses[-1:] if form == "note" else wins[:1])
        if not used:
            return []
        mined = store.skills.mined(self.db, arm, form, used)
        if mined or form not in self.settings.forms:
            return mined

        episodes = [store.episodes.load(self.db, number) for number in used]
        if form == "note":
            skills = self._notes(episodes)
        else:
            skills = [examples.from_win(episodes[0], self.sampler.benchmarks)]
        stack = shortest_first[0].stack
        origin = Origin(arm=arm, round=self.lesson.round, stack=stack, episodes=used)
        with self.db.transaction():
            return [
                store.skills.save(self.db, skill, origin, self._same(skill)) for skill in skills
            ]

    def _notes(self, episodes: list[Episode]) -> list[Skill]:
        writer = DesignerModel(self.lesson.bench)
        request = notes.request(episodes, self.sampler.benchmarks, writer.model, writer.settings)
        try:
            return notes.read(writer.complete(request).text)
        except ModelError as error:  # a small model can ramble past its limit
            self.sampler.job.say(f"No notes from {episodes[0].stack.task}: {error}")
            return []

    def _same(self, skill: Skill) -> int | None:
        """Return the id of a skill that says the same. One that is switched off counts too."""
        for stored in store.skills.every(self.db, self.lesson.arm):
            old = stored.skill
            if old.form != skill.form:
                continue
            if old.text == skill.text:
                return old.id
            if skill.form == "note" and self._vector(old) @ self._vector(skill) > SAME:
                return old.id
        return None

    def _vector(self, skill: Skill) -> Vector:
        return self.lesson.bench.models.embed(self.settings.embedder, skill.text)
