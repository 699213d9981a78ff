"""What follows rigging in a round: each arm learns and is scored, and the next round begins."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from envlab import store
from envlab.core.errors import InputError
from envlab.core.records import Task
from envlab.learn.arms import Arms
from envlab.learn.lesson import Learner
from envlab.learn.rounds import next_iterations
from envlab.learn.scoring import score
from envlab.recipe.recipe import Recipe
from envlab.rigger.review import Review
from envlab.store import Arm
from envlab.store.arms import Learned, Scored
from envlab.store.iterations import NewIteration


@dataclass
class Experiment:
    recipe: Recipe
    arms: Arms
    learner: Learner
    review: Review
    width: Callable[[], int]  # how many tasks may be played at once
    unload: Callable[[], None]  # frees the models

    def prepare(self, rounds: int) -> None:
        """Refuse what would fail hours later, and give each control its own iterations."""
        recipe, benchmarks = self.recipe, self.arms.sampler.benchmarks
        if rounds > 1 and Arm.HARNESSED not in recipe.eval.named:
            raise InputError("`evolve` needs harnessed among eval.arms.")
        if rounds > 1 and recipe.rigger.rounds > 1:
            raise InputError("`evolve` makes its own rounds. Leave rigger.rounds at 1.")
        benchmarks.require(map(recipe.bare, self._held_out()))
        for arm in recipe.eval.named:
            if arm.control and not self.arms.curriculum(arm).iterations:
                if self.arms.round > 1:
                    raise InputError(f"The {arm} control cannot join after the first round.")
                tasks = recipe.training_tasks(benchmarks)
                new = [NewIteration(base=recipe.bare(t), kind=t.kind, control=arm) for t in tasks]
                self.review.begin(*new)

    def advance(self, rounds: int) -> bool:
        """Finish the round that has been rigged, and return whether another has begun."""
        arms, taking_part = self.arms, self._taking_part()
        budget = arms.budget(taking_part)
        learned = [arms.teach(arm, self.learner, budget) for arm in taking_part]
        if self.recipe.learn.by == "skills":  # they share a model, and much of a task's prompt
            scores = self._score(learned, "")
        else:  # each LoRA needs a cache of its own
            scores = []
            for one in learned:
                scores += self._score([one], f"{one.name}: ")
                self.unload()
        store.arms.save_round(arms.db, arms.round, list(zip(learned, scores, strict=True)))
        if arms.round >= rounds:
            return False
        rigged = [arms.curriculum(arm) for arm in self.recipe.eval.named if arm.rigged]
        self.review.begin(*(new for old in rigged for new in next_iterations(old, arms.sampler)))
        return True

    def _held_out(self) -> list[Task]:
        return self.recipe.eval.choose(self.arms.sampler.benchmarks, self.recipe.benchmark.name)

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
            return [score(sampler, name, task, self.recipe.eval.seeds) for sampler in samplers]

        by_task = []
        with ThreadPoolExecutor(self.width()) as pool:
            try:
                for played in pool.map(play, tasks):
                    by_task.append(played)
                    job.say(f"{label}{len(by_task)} of {len(tasks)} held-out tasks scored")
            except BaseException:
                job.cancelled.set()
                raise
        return [[one for task in arm for one in task] for arm in zip(*by_task, strict=True)]
