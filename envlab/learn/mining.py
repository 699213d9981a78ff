"""The skill learner: plays a lesson's stacks, and mines each for an example and for notes."""

from collections.abc import Callable
from dataclasses import dataclass

from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.learn.cutting import example
from envlab.learn.lesson import Lesson
from envlab.llm.model import Embed
from envlab.rigger.sampler import Sampler
from envlab.rollout.knowledge import NOTHING, Knowledge, SkillSettings
from envlab.store.database import Database, Row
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
        sampler, quotas = self.sampler(lesson.before), lesson.quotas
        for number, (stack, quota) in enumerate(zip(lesson.stacks, quotas, strict=True), 1):
            if wanted := [f for f in self.settings.forms if not self._mined(lesson, stack, f)]:
                self.say(f"{lesson.arm}: learning from stack {number} of {len(lesson.stacks)}")
            sql = """SELECT id, outcome FROM episode WHERE stack = ?
                     AND list_contains(?::INTEGER[], id) ORDER BY length, seed"""
            episodes = self.db.rows(sql, stack.hash, lesson.paid + sampler.practise(stack, quota))
            for form in wanted:
                self._mine(lesson, sampler, stack, form, episodes)
        return self._knowledge(lesson), sum(quotas)

    def _mined(self, lesson: Lesson, stack: Stack, form: Form) -> bool:
        sql = "SELECT 1 FROM skill WHERE arm = ? AND round = ? AND stack = ? AND form = ?"
        return bool(self.db.rows(sql, lesson.arm, lesson.round, stack.hash, form))

    def _mine(
        self, lesson: Lesson, sampler: Sampler, stack: Stack, form: Form, rows: list[Row]
    ) -> None:
        """From the shortest win, and for notes the longest loss too."""
        wins = [row["id"] for row in rows if row["outcome"] == "won"]
        losses = [row["id"] for row in rows if row["outcome"] != "won"]
        if not (used := wins[:1] + (losses[-1:] if form == "note" else [])):
            return
        episodes = [load_episode(self.db, number) for number in used]
        if form == "note":
            skills = self.distil(episodes)
        else:
            skills = [example(episodes[0], sampler.benchmarks)]
        with self.db.transaction():
            for skill in skills:
                twin = self._twin(lesson, skill)
                save_skill(self.db, skill, lesson.arm, lesson.round, stack.hash, used, twin)

    def _twin(self, lesson: Lesson, skill: Skill) -> int | None:
        """Also among those switched off, which must not come back by another door."""
        for row in self._bank(lesson):
            if row["form"] == skill.form and (
                row["text"] == skill.text
                or (
                    skill.form == "note" and self.embed(row["text"]) @ self.embed(skill.text) > SAME
                )
            ):
                return int(row["id"])
        return None

    def _bank(self, lesson: Lesson) -> list[Row]:
        """Earlier rounds' skills, and this round's while their stack is still in the lesson."""
        sql = """FROM skill WHERE id IN (
                     SELECT coalesce(duplicate_of, id) FROM skill WHERE arm = $1 AND (round < $2
                     OR round = $2 AND (stack IS NULL OR list_contains($3::VARCHAR[], stack)))
                 ) ORDER BY id"""
        return self.db.rows(sql, lesson.arm, lesson.round, [s.hash for s in lesson.stacks])

    def _knowledge(self, lesson: Lesson) -> Knowledge:
        skills = tuple(
            Skill(*(row[key] for key in ("form", "title", "applies", "text", "id")))
            for row in self._bank(lesson)
            if row["enabled"] and (row["form"] in self.settings.forms or not row["stack"])
        )
        return Knowledge(skills=skills, settings=self.settings) if skills else NOTHING
