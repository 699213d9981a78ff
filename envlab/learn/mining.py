"""The skill learner: plays a lesson's stacks, and mines each for an example and for notes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.learn.cutting import example
from envlab.learn.lesson import Lesson
from envlab.llm.model import Embed
from envlab.rigger.sampler import Sampler
from envlab.rollout.knowledge import NOTHING, Knowledge, SkillSettings
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import load_episode
from envlab.store.skills import Form, Skill, require_training, save_skill

SAME = 0.92  # the cosine above which two notes say one thing


@dataclass
class SkillLearner:
    db: Database
    settings: SkillSettings
    sampler: Callable[[Knowledge], Sampler]
    distil: Callable[[list[Episode]], list[Skill]]
    embed: Embed
    say: Callable[[str], None]

    def learn(self, lesson: Lesson) -> tuple[Knowledge, int]:
        require_training(self.db, lesson.paid)
        sampler, played, fresh = self.sampler(lesson.before), 0, list[int]()
        sql = """SELECT id, outcome FROM episode WHERE stack = ?
                 AND list_contains(?::INTEGER[], id) ORDER BY length, seed"""
        for number, (stack, quota) in enumerate(zip(lesson.stacks, lesson.quotas, strict=True), 1):
            self.say(f"{lesson.arm}: learning from stack {number} of {len(lesson.stacks)}")
            practised = sampler.practise(stack, quota, lesson.round)
            episodes = self.db.rows(sql, stack.hash, lesson.paid + practised)
            played += len(practised)
            for form in get_args(Form):
                fresh += self._mine(lesson, sampler, stack, form, episodes)
        with self.db.transaction():  # what a person has edited stays as long as its stack does
            self.db.rows(
                """UPDATE skill SET stale = NOT (list_contains(?::INTEGER[], id)
                                                 OR edited AND list_contains(?::VARCHAR[], stack))
                   WHERE arm = ? AND round = ? AND stack IS NOT NULL""",
                *(fresh, [stack.hash for stack in lesson.stacks], lesson.arm, lesson.round),
            )
        return self._knowledge(lesson), played

    def _mine(
        self, lesson: Lesson, sampler: Sampler, stack: Stack, form: Form, rows: list[Row]
    ) -> list[int]:
        """The skills of the shortest win, and for notes of the longest loss too. Mined once."""
        wins = [row["id"] for row in rows if row["outcome"] == "won"]
        losses = [row["id"] for row in rows if row["outcome"] != "won"]
        used = wins[:1] + (losses[-1:] if form == "note" else [])
        sql = "SELECT id FROM skill WHERE arm = ? AND form = ? AND episodes::INTEGER[] = ?"
        mined = [row["id"] for row in self.db.rows(sql, lesson.arm, form, used)] if used else []
        if mined or not used or form not in self.settings.forms:
            return mined
        episodes = [load_episode(self.db, number) for number in used]
        if form == "note":
            skills = self.distil(episodes)
        else:
            skills = [example(episodes[0], sampler.benchmarks)]
        links = lesson.arm, lesson.round, stack.hash, used
        with self.db.transaction():
            return [save_skill(self.db, one, *links, self._twin(lesson, one)) for one in skills]

    def _twin(self, lesson: Lesson, skill: Skill) -> int | None:
        """Also among those switched off, which must not come back by another door."""
        sql = "FROM skill WHERE arm = ? AND form = ? AND duplicate_of IS NULL ORDER BY id"
        for row in self.db.rows(sql, lesson.arm, skill.form):
            alike = skill.form == "note" and self.embed(row["text"]) @ self.embed(skill.text) > SAME
            if alike or row["text"] == skill.text:
                return int(row["id"])
        return None

    def _knowledge(self, lesson: Lesson) -> Knowledge:
        sql = """SELECT form, title, applies, text, id FROM skills
                 WHERE arm = ? AND enabled AND NOT stale
                 AND (stack IS NULL OR list_contains(?, form)) ORDER BY id"""
        rows = self.db.rows(sql, lesson.arm, list(self.settings.forms))
        skills = tuple(Skill(**row) for row in rows)
        return Knowledge(skills=skills, settings=self.settings) if skills else NOTHING
