"""The GRPO learner. torch is imported only when there is something to train."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from envlab.core.errors import InputError
from envlab.harness.game import Episode, begin
from envlab.learn.arms import loras
from envlab.learn.lesson import Lesson
from envlab.learn.settings import TrainSettings
from envlab.llm.files import Unquantised
from envlab.rigger.sampler import Sampler
from envlab.rollout.knowledge import NOTHING, Knowledge
from envlab.rollout.loop import turn_of
from envlab.rollout.policy import ModelPolicy, PolicySettings
from envlab.store.database import Database
from envlab.store.episodes import Trace, load_episode
from envlab.store.skills import require_training

SOLUTION_PASSES = 3  # where solutions are all that an arm has, unless `warm_start` says more


def require(policy: PolicySettings) -> None:
    if not all(map(find_spec, ("torch", "trl", "peft"))):
        raise InputError("Training is an extra. Run `make install`, or `pip install '.[train]'`.")
    if policy.url:
        raise InputError("A model behind a server cannot be trained. Leave policy.url out.")
    if not policy.temperature:
        raise InputError("At temperature 0 a group's rollouts are all alike. Raise it to train.")


@dataclass
class GrpoLearner:
    db: Database
    settings: TrainSettings
    policy: PolicySettings
    weights: Unquantised
    sampler: Callable[[Knowledge], Sampler]
    unload: Callable[[], None]
    say: Callable[[str], None]

    def learn(self, lesson: Lesson) -> tuple[Knowledge, int]:
        """As many whole steps as the budget holds."""
        steps = (lesson.budget - (scouts := self._scouts(lesson))) // self.settings.episodes
        if not lesson.stacks or not (steps or self._passes(lesson)):
            return lesson.before, 0
        return Knowledge(
            lora=str(self.train(lesson, steps))
        ), scouts + steps * self.settings.episodes

    def train(self, lesson: Lesson, steps: int) -> Path:
        scouting = replace(lesson, budget=self._scouts(lesson))
        lesson = replace(lesson, paid=lesson.paid or self._scout(scouting))
        require_training(self.db, lesson.paid)
        folder = self._folder(lesson)
        if self._done(folder) > steps and not (folder / f"step-{steps}.gguf").exists():
            folder = folder.with_name(f"{folder.name}-{steps}")  # a run cannot be wound back
        if (result := folder / f"step-{steps}.gguf").exists():
            return result
        from envlab.learn.grpo.course import Course
        from envlab.learn.grpo.student import Student

        def sampler(lora: Path) -> Sampler:
            return self.sampler(Knowledge(lora=str(lora), unquantised=str(self.weights.gguf)))

        if not (folder / f"checkpoint-{self._done(folder)}").is_dir():  # it was deleted: begin anew
            with self.db.transaction():
                self.db.rows("DELETE FROM gradient WHERE run = ?", folder.name)
        folder.mkdir(parents=True, exist_ok=True)
        student = Student(self.weights, self.policy, self.settings, self.sampler(NOTHING).seed)
        if (start := folder / "step-0.gguf").exists():
            student.load(start)
        else:
            if earlier := lesson.before.lora or self.policy.lora:
                student.load(Path(earlier))
            if passes := self._passes(lesson):
                student.imitate(self._wins(lesson), passes, self.say)
            student.save(start)
        if steps:
            course = Course(self.db, folder, lesson, student, sampler, self.unload, self.say)
            course.train(self._done(folder), steps)
        return student.save(result)

    def _folder(self, lesson: Lesson) -> Path:
        """Named for all that the training depends on, but for its length."""
        paid = lesson.paid if self._passes(lesson) else []
        stacks = [stack.hash for stack in lesson.stacks]
        policy = self.sampler(lesson.before).policy.hash
        parts = repr((self.db.get("id"), policy, self.settings, stacks, paid))
        name = f"{lesson.arm}-{lesson.round}-{hashlib.sha256(parts.encode()).hexdigest()[:8]}"
        return loras(self.db) / name

    def _done(self, folder: Path) -> int:
        sql = "SELECT coalesce(max(step), 0) AS n FROM gradient WHERE run = ?"
        return int(self.db.row(sql, folder.name)["n"])

    def _passes(self, lesson: Lesson) -> int:
        return max(self.settings.warm_start, SOLUTION_PASSES * (lesson.arm == "solutions"))

    def _scouts(self, lesson: Lesson) -> int:
        """An arm with no episodes to start from plays a group of each stack, on its own budget."""
        wanted = self.settings.group * len(lesson.stacks)
        return (
            min(wanted, lesson.budget // 2) if self.settings.warm_start and not lesson.paid else 0
        )

    def _scout(self, lesson: Lesson) -> list[int]:
        sampler = self.sampler(lesson.before)
        pairs = zip(lesson.stacks, lesson.quotas, strict=True)
        return [n for stack, quota in pairs for n in sampler.practise(stack, quota, lesson.round)]

    def _wins(self, lesson: Lesson) -> list[list[Trace]]:
        """Each distinct win, as the policy would have been asked for it."""
        sql = """SELECT min(id) AS id FROM episode WHERE outcome = 'won'
                 AND list_contains(?::INTEGER[], id) GROUP BY stack, legs ORDER BY id"""
        sampler = self.sampler(NOTHING)
        wins = [load_episode(self.db, row["id"]) for row in self.db.rows(sql, lesson.paid)]
        return [_traced(win, sampler) for win in wins]


def _traced(win: Episode, sampler: Sampler) -> list[Trace]:
    policy, source, traces = sampler.policy, sampler.benchmarks, []
    assert isinstance(policy, ModelPolicy)
    with begin(Episode(win.stack, win.seed), source, len(win.steps)) as game:
        for action in win.sent:
            traces.append(policy.trace(turn_of(game, source), action))
            game.step(action)
    return traces
