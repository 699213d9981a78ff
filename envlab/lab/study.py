"""The work on a session that follows rigging: learn, score on held-out tasks, and begin again."""

import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

from envlab.core.errors import InputError, ModelError
from envlab.core.records import Task
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.lab.workshop import Workshop
from envlab.learn import notes, training
from envlab.learn.arms import Arms, Taught, known
from envlab.learn.curriculum import CONTROLS, RIGGED, control_of, current_round
from envlab.learn.lesson import Learner
from envlab.learn.mining import SkillLearner
from envlab.learn.results import ORDER
from envlab.learn.rounds import openings
from envlab.learn.scoring import score
from envlab.learn.training import GrpoLearner
from envlab.llm import files
from envlab.rigger.review import Review
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.skills import Skill


class Study:
    def __init__(self, db: Database, workshop: Workshop, review: Review) -> None:
        self.db, self.workshop, self.review = db, workshop, review
        self.recipe, self.say = workshop.recipe, workshop.live.say
        self.sampler = partial(workshop.sampler, db)

    @property
    def arms(self) -> Arms:
        round, bases = current_round(self.db), self.workshop.bases
        return Arms(self.db, round, self.recipe.learn, bases, self.sampler)

    @cached_property
    def held_out(self) -> list[Task]:
        return self.recipe.eval.choose(self.workshop.benchmarks, self.recipe.benchmark.name)

    @cached_property
    def learner(self) -> Learner:
        recipe, workshop = self.recipe, self.workshop
        if recipe.learn.by == "grpo":
            return self.grpo
        workshop.embed("It loads.")
        return SkillLearner(
            self.db, recipe.skills, self.sampler, self._distil, workshop.embed, self.say
        )

    @cached_property
    def grpo(self) -> GrpoLearner:
        recipe, workshop = self.recipe, self.workshop
        if recipe.cluster or workshop.act:
            raise InputError("GRPO samples from the recipe's model here. Leave [cluster] out.")
        training.require(recipe.policy)
        weights = files.unquantised(recipe.policy.model, lambda *progress: None)
        unload = workshop.models.unload
        return GrpoLearner(
            self.db, recipe.train, recipe.policy, weights, self.sampler, unload, self.say
        )

    def prepare(self, rounds: int) -> None:
        """Refuse what would fail hours later, and give each control its own iterations."""
        if rounds > 1 and "harnessed" not in self.recipe.eval.arms:
            raise InputError("`evolve` needs harnessed among eval.arms.")
        if rounds > 1 and self.recipe.rigger.rounds > 1:
            raise InputError("`evolve` makes its own rounds. Leave rigger.rounds at 1.")
        name, _ = self.recipe.benchmark.name, self.learner
        self.workshop.benchmarks.require(Stack(benchmark=name, task=t.id) for t in self.held_out)
        arms = self.arms
        for arm in (name for name in self.recipe.eval.arms if name in CONTROLS):
            if not arms.curriculum(arm).iterations:
                if arms.round > 1:
                    raise InputError(f"The {arm} control cannot join after the first round.")
                with self.db.transaction():
                    for task, base in zip(self.workshop.tasks, arms.bases, strict=True):
                        self.review.begin(base, task.kind, control=arm)

    def names(self) -> list[str]:
        """The recipe's arms, and those that the session calls for."""
        names: set[str] = set(self.recipe.eval.arms)
        skilled = {row["arm"] for row in self.db.rows("SELECT DISTINCT arm FROM skill")}
        earlier = self.db.rows("FROM arm WHERE name = 'solutions' AND round < ?", self.arms.round)
        if "harnessed" in names and (earlier or self.arms.curriculum("harnessed").helped):
            names.add("solutions")
        if "imported" in skilled and self.recipe.learn.by == "skills":
            names.add("imported")
        return sorted(names, key=ORDER.index)

    def advance(self, rounds: int) -> bool:
        """Finish the round that has been rigged. True if another has begun."""
        self.evaluate()
        if more := current_round(self.db) < rounds:
            self._begin_round()
        return more

    def evaluate(self) -> None:
        """The round's arms and scores change in one write, so none is ever shown half done."""
        arms, names = self.arms, self.names()
        budget, scores = arms.budget(names), defaultdict[str, list[Row]](list)
        taught = [arms.teach(name, self.learner, budget) for name in names]
        # Arms with skills share a model, and much of a task's prompt. Each LoRA needs a cache.
        together = self.recipe.learn.by == "skills"
        for group in [taught] if together else [[arm] for arm in taught]:
            who = "" if together else f"{group[0].lesson.arm}: "
            with ThreadPoolExecutor(self.workshop.width) as pool:
                scored = pool.map(partial(self._score, group), self.held_out)
                try:
                    for number, rows in enumerate(scored, 1):
                        for arm, played in zip(group, rows, strict=True):
                            scores[arm.lesson.arm] += played
                        self.say(f"{who}{number} of {len(self.held_out)} held-out tasks scored")
                except BaseException:
                    self.workshop.live.cancel()
                    raise
            if not together:
                self.workshop.models.unload()
        old = "DELETE FROM score WHERE arm IN (SELECT id FROM arm WHERE round = ?)"
        with self.db.transaction():
            self.db.rows(old, arms.round)
            for arm in taught:
                number = arms.save(arm)
                self.db.extend("score", [{"arm": number, **row} for row in scores[arm.lesson.arm]])

    def train(self, arm: str, steps: int) -> Path:
        """The LoRA after `steps` of GRPO on one arm's lesson."""
        lesson, _ = self.arms.lesson(arm, sys.maxsize)
        if not lesson.stacks:
            raise InputError("No stack is approved, so there is nothing to train on.")
        return self.grpo.train(lesson, steps)

    def _begin_round(self) -> None:
        arms, planned = self.arms, []
        for name in (name for name in self.recipe.eval.arms if name in RIGGED):
            arm = self.db.row("SELECT id FROM arms WHERE name = ? AND round = ?", name, arms.round)
            sampler = self.sampler(known(self.db, arm["id"]))
            columns = {"control": control_of(name), "taught": arm["id"]}
            planned += [
                (one, columns) for one in openings(arms.curriculum(name), sampler, self.say)
            ]
        with self.db.transaction():
            for one, columns in planned:
                self.review.begin(one.base, one.kind, arms.round + 1, closed=one.closed, **columns)

    def _score(self, arms: list[Taught], task: Task) -> list[list[Row]]:
        benchmark, seeds = self.recipe.benchmark.name, self.recipe.eval.seeds
        played = (score(self.sampler(arm.knowledge), benchmark, task, seeds) for arm in arms)
        return [
            [{"kind": task.kind, "seed": n, "episode": episode} for n, episode in enumerate(ids)]
            for ids in played
        ]

    def _distil(self, episodes: list[Episode]) -> list[Skill]:
        settings = self.recipe.designer
        model = self.workshop.models.get(settings)
        request = notes.request(episodes, self.workshop.benchmarks, model, settings)
        try:
            return notes.read(self.workshop.ask(self.db, request).text)
        except ModelError as error:  # a small model can ramble past its limit
            self.say(f"No notes from {episodes[0].stack.task}: {error}")
            return []
