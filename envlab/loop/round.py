"""What follows rigging in a round: each arm learns and is scored, and the next round begins."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.core.records import Task
from envlab.learn.arms import Arms
from envlab.learn.lesson import Learner
from envlab.learn.parallel import each
from envlab.learn.rounds import next_corrections, next_iterations
from envlab.learn.scoring import score, seeds_of
from envlab.recipe.recipe import Recipe
from envlab.session.standing import Standing
from envlab.store import Arm
from envlab.store.arms import Learned, Scored
from envlab.store.iterations import NewIteration


@dataclass
class Experiment:
    recipe: Recipe
    arms: Arms
    learner: Learner
    standing: Standing
    width: Callable[[], int]  # how many tasks may be played at once
    unload: Callable[[], None]  # frees the models

    def prepare(self, rounds: int) -> None:
        """Refuse what would fail hours later, and give each control its own iterations."""
        recipe, arms = self.recipe, self.arms
        if rounds > 1 and Arm.HARNESSED not in recipe.eval.named and not recipe.corrects:
            raise InputError("`evolve` needs harnessed among eval.arms.")
        if rounds > 1 and recipe.rigger.rounds > 1:
            raise InputError("`evolve` makes its own rounds. Leave rigger.rounds at 1.")
        if not recipe.learn.trains and (keys := _asked_keys(recipe, "train")):
            raise InputError(
                f'--set {keys[0]} can have no effect here, since learn.by is "skills".'
            )
        for arm in recipe.eval.named:
            if arm.control and arms.round == 1 and not arms.curriculum(arm).iterations:
                tasks = self._tasks(1)
                self.standing.begin([new.model_copy(update={"control": arm}) for new in tasks])
        self._drop_other_scores()

    def advance(self, rounds: int) -> bool:
        """Finish the round that has been rigged, and return whether another has begun."""
        arms, taking_part = self.arms, self._taking_part()
        self._score_earlier_rounds()
        budget, last = arms.budget(taking_part), arms.round >= rounds
        learned = [arms.teach(arm, self.learner, budget) for arm in taking_part]
        due = arms.round % self.recipe.eval.every == 0 or store.arms.is_scored(arms.db, arms.round)
        scores = self._scores(learned) if due or last else [[] for _ in learned]
        store.arms.save_round(arms.db, arms.round, list(zip(learned, scores, strict=True)))
        if not last:
            self._begin_round()
        return not last

    def _drop_other_scores(self) -> None:
        """A curve is of one set of tasks and seeds, so drop the scores that are of others."""
        db = self.arms.db
        settings = self.recipe.eval
        wanted = {
            (task.id, seed)
            for task in self._held_out()
            for seed in seeds_of(self.recipe.seed, task, settings.seeds, settings.max_steps)
        }
        for round in store.arms.rounds(db):
            if store.arms.scored_seeds(db, round) != wanted:
                store.arms.drop_scores(db, round)

    def _score_earlier_rounds(self) -> None:
        """Score those that are due and have no scores, unless a LoRA of theirs has been deleted."""
        db = self.arms.db
        for round in range(self.recipe.eval.every, self.arms.round, self.recipe.eval.every):
            if store.arms.is_scored(db, round):
                continue
            learned = store.arms.of_round(db, round)
            loras = [Path(arm.knowledge.lora) for arm in learned if arm.knowledge.lora]
            if learned and all(lora.exists() for lora in loras):
                scores = self._scores(learned)
                store.arms.save_round(db, round, list(zip(learned, scores, strict=True)))

    def _begin_round(self) -> None:
        arms, new = self.arms, list[NewIteration]()
        for old in (arms.curriculum(arm) for arm in self.recipe.eval.named if arm.rigged):
            if self.recipe.corrects:
                new += next_corrections(old, self._tasks(arms.round + 1))
            else:
                new += next_iterations(old, arms.sampler)
        with arms.db.transaction():
            self.standing.begin(new)
            store.meta.ROUND.set(arms.db, arms.round + 1)

    def _tasks(self, round: int) -> list[NewIteration]:
        tasks = self.recipe.round_tasks(self.arms.sampler.benchmarks, round)
        return [NewIteration(base=self.recipe.bare(task), kind=task.kind) for task in tasks]

    def _scores(self, learned: list[Learned]) -> list[list[Scored]]:
        if not self.recipe.learn.trains:  # they share a model, and much of a task's prompt
            return self._score(learned, "")
        scores = []
        for one in learned:  # each LoRA needs a cache of its own
            scores += self._score([one], f"{one.name}: ")
            self.unload()
        return scores

    def _held_out(self) -> list[Task]:
        return self.recipe.held_out_tasks(self.arms.sampler.benchmarks)

    def _taking_part(self) -> list[Arm]:
        """Return the recipe's arms, and those that the session calls for."""
        arms, named = self.arms, set(self.recipe.eval.named)
        earlier = store.arms.latest(arms.db, Arm.SOLUTIONS, arms.round - 1)
        if Arm.HARNESSED in named and (earlier or arms.curriculum(Arm.HARNESSED).helped):
            named.add(Arm.SOLUTIONS)
        if self.recipe.learn.by == "skills" and store.skills.every(arms.db, Arm.IMPORTED):
            named.add(Arm.IMPORTED)
        return [arm for arm in Arm if arm in named]

    def _score(self, learned: list[Learned], label: str) -> list[list[Scored]]:
        """Return each arm's episodes. The arms play a task together, and then the next."""
        job, tasks, name = self.arms.sampler.job, self._held_out(), self.recipe.benchmark.name
        samplers = [self.arms.sampler.knowing(one.knowledge) for one in learned]

        def play(task: Task) -> list[list[Scored]]:
            seeds, limit = self.recipe.eval.seeds, self.recipe.eval.max_steps
            return [score(sampler, name, task, seeds, limit) for sampler in samplers]

        by_task = each(play, tasks, self.width(), job, f"{label}{{}} held-out tasks scored")
        return [[one for task in arm for one in task] for arm in zip(*by_task, strict=True)]


def _asked_keys(recipe: Recipe, table: str) -> list[str]:
    return sorted(key for key in recipe.origin.asked if key.startswith(f"{table}."))
