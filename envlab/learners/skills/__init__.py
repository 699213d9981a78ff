"""The skill learner: plays a lesson's stacks, and mines each for an example and for notes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from envlab import store
from envlab.core.errors import ModelError
from envlab.harness.game import Episode
from envlab.learn.lesson import Lesson
from envlab.learn.skills import examples, notes
from envlab.llm.model import Embed
from envlab.rigger.designers.conversation import DesignerModel
from envlab.rollout.job import Job
from envlab.rollout.sampler import Results, Sampler
from envlab.store import NOTHING, Arm, Database, Knowledge, Skill
from envlab.store.knowledge import SkillSettings
from envlab.store.skills import Form, Origin

SAME = 0.92  # the cosine above which two notes say one thing


@dataclass
class SkillLearner:
    db: Database
    settings: SkillSettings
    writer: Callable[[Job], DesignerModel]  # of notes
    embed: Embed

    def learn(self, lesson: Lesson, sampler: Sampler) -> tuple[Knowledge, int]:
        """Practise on each stack, and return the arm's skills and the episodes that it played."""
        store.episodes.require_training(self.db, lesson.paid)
        sampler, played, fresh = sampler.knowing(lesson.before), 0, list[int]()
        for number, (stack, quota) in enumerate(zip(lesson.stacks, lesson.quotas, strict=True)):
            sampler.job.count(f"{lesson.arm}: {{}} stacks learned", number, len(lesson.stacks))
            practised = sampler.practise(stack, quota, lesson.round)
            results = store.episodes.by_length(self.db, stack.hash, lesson.paid + practised)
            played += len(practised)
            for form in get_args(Form):
                fresh += self._mine(lesson, sampler, form, results)
        hashes = [stack.hash for stack in lesson.stacks]
        store.skills.mark_stale(self.db, lesson.arm, lesson.round, fresh, hashes)
        return self._knowledge(lesson.arm), played

    def _mine(self, lesson: Lesson, sampler: Sampler, form: Form, results: Results) -> list[int]:
        """Return the ids of the skills from the shortest win and, for notes, the longest loss."""
        wins = [one.id for one in results if one.outcome == "won"]
        losses = [one.id for one in results if one.outcome != "won"]
        used = tuple(wins[:1] + (losses[-1:] if form == "note" else []))
        mined = store.skills.mined(self.db, lesson.arm, form, used) if used else []
        if mined or not used or form not in self.settings.forms:
            return mined
        episodes = [store.episodes.load(self.db, number) for number in used]
        if form == "note":
            skills = self._notes(episodes, sampler)
        else:
            skills = [examples.from_win(episodes[0], sampler.benchmarks)]
        origin = Origin(arm=lesson.arm, round=lesson.round, stack=results[0].stack, episodes=used)
        with self.db.transaction():
            return [
                store.skills.save(self.db, s, origin, self._same(lesson.arm, s)) for s in skills
            ]

    def _notes(self, episodes: list[Episode], sampler: Sampler) -> list[Skill]:
        writer = self.writer(sampler.job)
        request = notes.request(episodes, sampler.benchmarks, writer.model, writer.settings)
        try:
            return notes.read(writer.complete(request).text)
        except ModelError as error:  # a small model can ramble past its limit
            sampler.job.say(f"No notes from {episodes[0].stack.task}: {error}")
            return []

    def _same(self, arm: Arm, skill: Skill) -> int | None:
        """Return the id of a skill that says the same. One that is switched off counts too."""
        for old in (
            s.skill for s in store.skills.every(self.db, arm) if s.skill.form == skill.form
        ):
            alike = skill.form == "note" and self.embed(old.text) @ self.embed(skill.text) > SAME
            if alike or old.text == skill.text:
                return old.id
        return None

    def _knowledge(self, arm: Arm) -> Knowledge:
        usable = [one for one in store.skills.every(self.db, arm) if one.enabled and not one.stale]
        skills = tuple(
            s.skill for s in usable if not s.stack or s.skill.form in self.settings.forms
        )
        return Knowledge(skills=skills, settings=self.settings) if skills else NOTHING
