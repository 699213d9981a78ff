"""One experiment in one file: opens or begins it, and holds the parts that work on it."""

import logging
import platform
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from envlab import store
from envlab.core.errors import InputError
from envlab.core.log import to_file
from envlab.core.paths import expanded
from envlab.core.records import Task
from envlab.learn import scoring
from envlab.learn.arms import Arms
from envlab.learn.lesson import Learner
from envlab.learn.measuring import measure
from envlab.learn.weights.grpo import GrpoLearner, ImitationThenGrpo
from envlab.learn.weights.imitation import ImitationLearner
from envlab.llm.messages import declaration
from envlab.llm.models import Models
from envlab.recipe import resumption, writing
from envlab.recipe.recipe import Recipe
from envlab.rigger.correction import Correction
from envlab.rigger.review import Decision, Review
from envlab.rigger.rigger import Rigger
from envlab.rollout.job import Job
from envlab.rollout.prompt import preamble
from envlab.rollout.runner import Runner
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import FunctionPolicy, PolicyFunction
from envlab.session import growth, parts
from envlab.session.announcer import Announcer
from envlab.session.experiment import Experiment
from envlab.session.ideas import Brought, ideas
from envlab.session.jobs import Approver, RiggerJobs, auto
from envlab.session.readiness import Readiness
from envlab.store import Database, Iteration, Record, meta
from envlab.store.arms import Scored

log = logging.getLogger(__name__)
LIVE = (*resumption.GROWING, "eval.limit", "eval.seeds", "learn.rounds")  # of an open session
PlainApprover = Callable[[dict[str, Any]], Decision | None]


class Session:
    """Opens the session at `path`, or begins one there from `recipe`.

    Reading a session needs neither models nor data. With `rigs=False` it is opened only to be
    scored, which needs no designer and no objective.
    """

    def __init__(
        self,
        path: str | Path,
        recipe: Recipe | None = None,
        *,
        policy: PolicyFunction | None = None,
        rigs: bool = True,
    ) -> None:
        self.path, self.policy, db = expanded(path).resolve(), policy, None
        given = recipe is not None
        with ExitStack() as files, ExitStack() as running:
            if self.path.exists() or recipe is None:
                db = files.enter_context(closing(Database(self.path)))
            self.recipe = recipe = resumption.settled(db, recipe)
            self.function = self._function(db)
            self.benchmarks = running.enter_context(recipe.benchmarks())
            roles = recipe.roles(bool(self.function), rigs)
            self.models = running.enter_context(closing(Models(*roles)))
            self._ready = Readiness(
                recipe, self.benchmarks, self.models, self.function, bool(policy)
            )
            if new := given and not (db and store.iterations.every(db)):
                self._ready.to_begin(rigs and recipe.tasks.rig)
            self.db = db or files.enter_context(closing(Database(self.path, create=True)))
            files.enter_context(to_file(self.path))
            attempts = 0 if recipe.corrects else recipe.rigger.attempts
            self.review = Review(self.db, attempts, recipe.rigger.rounds)
            self.jobs = RiggerJobs(self.db, self.review, self.rigger, self._width, recipe.corrects)
            self.announcer = Announcer(self.db, self.benchmarks, rigs)
            if not self.db.read_only:  # it can still be browsed
                self._begin(given)
                self.retry()
                if new:  # so that the lab shows them before anything is started
                    self.announcer.store(self.playing, held_out=False)
            files.push(running.pop_all())
            self._held = files.pop_all()

    def run(
        self,
        approver: PlainApprover | None = auto,
        *,
        wanted: Callable[[int], bool] = lambda iteration: True,
        report: Callable[[dict[str, Any]], None] = lambda iteration: None,
    ) -> dict[str, Any]:
        """Rig until all that is left waits for a person, and return the summary."""
        self.jobs.run(typed(approver), wanted, lambda iteration: report(as_dict(iteration)))
        return self.summary()

    def summary(self) -> dict[str, Any]:
        """Return the counts of tasks, candidates and episodes, and what errors stopped."""
        return as_dict(store.overview.summary(self.db))

    def close(self) -> None:
        """Cancel all jobs, and release the models, the benchmarks and the file."""
        self.jobs.cancel()
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def retry(self) -> None:
        """Take up the iterations that an error stopped, with the models loaded afresh."""
        stopped = [one.id for one in store.iterations.every(self.db) if one.error is not None]
        if stopped and not self.jobs.active:
            self.models.unload()
        for number in stopped:
            store.iterations.update(self.db, number, error=None)

    def grow(self, changes: Sequence[str]) -> None:
        """Change how many tasks, attempts or seeds there are, also while jobs run."""
        if fixed := [text for text in changes if text.partition("=")[0].strip(" -") not in LIVE]:
            raise InputError(f"{fixed[0]} cannot be set here. These can: {', '.join(LIVE)}.")
        recipe = writing.amended(self.recipe, changes)
        growth.grow(self.review, self.benchmarks, recipe)
        self.recipe = recipe
        if "runner" in vars(self):  # or else its first use does it
            self.announcer.announce(self.playing, held_out=False)

    def bring(self, brought: Brought, antidote: str | None) -> list[int]:
        """Put stacks up for a verdict and a review, and return the new candidates."""
        return self.review.bring(ideas(brought, self.recipe, self.benchmarks, antidote))

    def score(self, job: Job, held_out: bool) -> None:
        """Play the bare tasks of `[tasks]` or of `[eval]` with the untaught policy."""
        recipe, name, sampler = self.recipe, self.recipe.benchmark.name, self.sampler(job)
        tasks = (recipe.held_out_tasks if held_out else recipe.training_tasks)(self.benchmarks)
        self.benchmarks.require(map(recipe.bare, tasks))
        if held_out:  # the runner has seen to the training tasks
            self.announcer.announce(self.playing, held_out=True)
        seeds = recipe.eval.seeds if held_out else recipe.tasks.seeds
        first = {one.task: one.id for one in reversed(store.iterations.every(self.db))}

        def play(task: Task) -> list[Scored]:
            if held_out:
                return scoring.score(sampler, name, task, seeds, recipe.eval.max_steps)
            return scoring.score_training(sampler, name, task, seeds, first.get(task.id))

        measure(tasks, play, sampler, self._scored_at_once(seeds))

    def sampler(self, job: Job) -> Sampler:
        """Return a sampler of the untaught policy, which reports to `job`."""
        return Sampler(self.db, self.benchmarks, self.runner, self.recipe.seed, job)

    def rigger(self, iteration: Iteration, job: Job) -> Rigger | Correction:
        """Return the rigger for an iteration's current phase."""
        self._ready.to_rig(self.db, designs=not iteration.imported)
        sampler = self.sampler(job).knowing(store.arms.knowledge(self.db, iteration.taught))
        return parts.rigger(self.recipe, self.models, iteration, sampler)

    def arms(self, job: Job) -> Arms:
        """Return the arms of the current round."""
        tasks = self.recipe.round_tasks(self.benchmarks, store.iterations.current_round(self.db))
        bases = {base.hash: base for base in map(self.recipe.bare, tasks)}
        for one in store.iterations.every(self.db):  # every arm gets an imported stack's task
            if one.imported and one.approved and one.base not in bases:
                bases[one.base] = store.stacks.load(self.db, one.base)
        return Arms(self.recipe.learn, list(bases.values()), self.sampler(job))

    def experiment(self, job: Job) -> Experiment:
        """Return the learning and scoring of the current round."""
        arms, unload = self.arms(job), self.models.unload
        width = partial(self._scored_at_once, self.recipe.eval.seeds)
        return Experiment(self.recipe, arms, self.learner, self.review, width, unload)

    @property
    def playing(self) -> Recipe:
        """The recipe with a program's function as its policy, to ask what must be downloaded."""
        policy = self.recipe.policy.model_copy(update={"function": self.function})
        return self.recipe.model_copy(update={"policy": policy})

    @cached_property
    def runner(self) -> Runner:
        """Its first use checks the policy and the data, and records what exports need of them."""
        self._ready.to_play(self.db)
        self.announcer.announce(self.playing, held_out=False)
        with self.benchmarks.lease(self.recipe.benchmark.name) as env:
            said, tools = env.about.instructions, tuple(env.tools())
        with_tools = preamble(said, tools, (), (), "transcript")
        declared = list(map(declaration, tools)) if self.recipe.policy.style == "tools" else []
        meta.BRIEFING.set(self.db, meta.Briefing(plain=said, with_tools=with_tools, tools=declared))
        runner = parts.runner(self.recipe, self.benchmarks, self.models, self.policy)
        return self._held.enter_context(closing(runner))

    @cached_property
    def learner(self) -> Learner:
        learn = self.recipe.learn
        if not learn.trains:
            return parts.skill_learner(self.recipe, self.models, self.db)
        imitation, grpo = self.weight_learners()
        if learn.by == "imitation+grpo":
            return ImitationThenGrpo(imitation, grpo, learn.rollouts)
        return imitation if learn.imitates else grpo

    def weight_learners(self) -> tuple[ImitationLearner, GrpoLearner]:
        """Return the learners of a LoRA, or raise `InputError` if this policy cannot be trained."""
        if self.recipe.cluster:
            raise InputError("Training plays the recipe's model here. Leave [cluster] out.")
        return parts.weight_learners(self.playing, self.models, self._width)

    def _width(self) -> int:
        return parts.tasks_at_once(self.recipe, self.models, self.benchmarks, self.runner)

    def _scored_at_once(self, seeds: int) -> int:
        """Return how many tasks fill the model's batch, so that no long episode runs alone."""
        return max(1, self.runner.parallel // seeds)

    def _function(self, db: Database | None) -> str | None:
        """Return the name of the function that is the policy, if it is no model."""
        if self.policy:
            return FunctionPolicy(self.policy).hash
        if named := self.recipe.policy.function:
            return named.rpartition(":")[2]
        return player.function if db and (player := store.episodes.player(db)) else None

    def _begin(self, given: bool) -> None:
        recipe, system = self.recipe, f"Python {platform.python_version()}, {platform.platform()}"
        log.info("envlab %s on %s", version("envlab"), system)
        policy = self.function or recipe.policy.model
        log.info("Opened %s: %s with %s", self.path, recipe.benchmark.name, policy)
        with self.db.transaction():
            if not meta.ID.get(self.db):
                meta.ID.set(self.db, uuid.uuid4().hex)
            if given:
                growth.grow(self.review, self.benchmarks, recipe)


def as_dict(record: Record) -> dict[str, Any]:
    """Return a record as the public API gives it: plain data, under the views' names."""
    return record.model_dump(mode="json", by_alias=True)


def typed(approver: PlainApprover | None) -> Approver | None:
    """Return a user's approver as one that takes a `Card`."""
    if approver is None or approver is auto:
        return approver and auto
    return lambda card: approver(as_dict(card))
