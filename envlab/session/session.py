"""One experiment in one file: opens or begins it, and holds the parts that work on it."""

import logging
import platform
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self
from warnings import warn

from envlab import store
from envlab.core.errors import InputError
from envlab.core.log import path_of, to_file
from envlab.core.paths import expanded
from envlab.core.records import REPLY, Task
from envlab.llm.messages import declaration, declared
from envlab.llm.models import Models
from envlab.loop import round
from envlab.loop.arms import Arms
from envlab.loop.parts import Parts
from envlab.loop.review import Approver, Decision, Review, auto
from envlab.loop.task_run import TaskRun
from envlab.loop.workbench import Workbench
from envlab.recipe import resumption, trust, writing
from envlab.recipe.own_parts import OwnParts
from envlab.recipe.recipe import Recipe
from envlab.rollout import command, function_identity
from envlab.rollout.job import Job
from envlab.rollout.prompt import preamble
from envlab.rollout.runner import Runner
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import PolicyFunction
from envlab.runtime.benchmarks import Benchmarks
from envlab.scoring import playing
from envlab.scoring.measuring import measure
from envlab.session import growth, runners
from envlab.session.announcer import Announcer
from envlab.session.function_hash import FunctionHash
from envlab.session.ideas import Brought, ideas
from envlab.session.jobs import RiggerJobs
from envlab.session.readiness import Readiness
from envlab.session.standing import Standing
from envlab.session.versions import Versions
from envlab.store import Database, Iteration, Phase, Record, meta
from envlab.store.arms import Scored
from envlab.store.iterations import NewIteration

log = logging.getLogger(__name__)
LIVE = (*resumption.GROWING, "eval.limit", "eval.seeds", "learn.rounds")  # of an open session
PlainApprover = Callable[[dict[str, Any]], Decision | None]


class OpenSession:
    """Opens the session at `path`, or begins one there from `recipe`.

    Reading a session needs neither models nor data. With `rigs=False` it is opened only to be
    scored, which needs no designer and no objective. `prepare` holds a command's own checks: if
    it raises, the file stays as it was. `listener` hears the warnings.
    """

    def __init__(
        self,
        path: str | Path,
        recipe: Recipe | None = None,
        *,
        policy: PolicyFunction | None = None,
        rigs: bool = True,
        prepare: Callable[["OpenSession"], object] = lambda session: None,
        listener: Callable[[str], None] = warn,
    ) -> None:
        self.path = expanded(path).resolve()
        self.policy = policy
        is_new_file = not self.path.exists()
        with ExitStack() as on_refusal, ExitStack() as files, ExitStack() as running:
            db = None
            if recipe is None or not is_new_file:
                db = files.enter_context(closing(Database(self.path)))
            self.recipe = resumption.settled(db, recipe)
            self.function = self._function(db)
            self._pool = running.enter_context(ExitStack())
            roles = self.recipe.roles(bool(self.function), rigs)
            self.models = running.enter_context(closing(Models(*roles)))
            self._runners = running.enter_context(ExitStack())
            is_unbegun = recipe is not None and not (db and store.iterations.every(db))
            if is_unbegun:
                self._ready.to_begin(self.parts, rigs and self.recipe.tasks.rig)
            if db is None:
                for folder in reversed(self.path.parents):
                    if not folder.exists():
                        on_refusal.callback(_remove_if_empty, folder)
                db = files.enter_context(closing(Database(self.path, create=True)))
                on_refusal.callback(remove, self.path)
            self.db = db
            self._function_hash = FunctionHash(db)
            files.enter_context(to_file(self.path))
            self.review = Review(db, self.recipe.rigger.attempts, self.recipe.rigger.rounds)
            self.jobs = RiggerJobs(db, self.review, self._step, self._width)
            self.announcer = Announcer(db, rigs, listener)
            with nullcontext() if db.read_only else db.transaction():  # it can still be browsed
                if not db.read_only:
                    self._open(recipe, is_unbegun)
                prepare(self)
            on_refusal.pop_all()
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
        self.resume_for_review()
        self.study(Job())
        self.jobs.run(typed(approver), wanted, lambda iteration: report(as_dict(iteration)))
        return self.summary()

    def study(self, job: Job) -> None:
        """Let the teachers prepare for the tasks that are still to be played before them."""
        waiting = [
            iteration.base
            for iteration in store.iterations.ready(self.db)
            if iteration.phase is Phase.OBSERVE and not iteration.imported
        ]
        if waiting and self.parts.proposer.asks_teachers:
            self._ready.to_rig(self.parts, designs=True)
            tasks = [store.stacks.load(self.db, key).bare() for key in dict.fromkeys(waiting)]
            self.announcer.tell("teachers", self.bench(job).teachers(None).study(tasks))

    def resume(self) -> None:
        """See that all which counts here is of the benchmark and the policy as they are now."""
        self.standing.versions.require_unchanged()

    def resume_for_review(self) -> None:
        """Resume, unless the policy is not to be had. A review does not need it."""
        if self._ready.has_policy:
            self.resume()

    def summary(self) -> dict[str, Any]:
        """Return the counts of tasks, candidates and episodes, and what errors stopped."""
        return as_dict(store.overview.summary(self.db))

    def close(self) -> None:
        """Cancel all jobs, and release the models, the benchmarks and the file."""
        self.jobs.cancel()
        with self._held:
            self.give_up_more()
            if self.policy:
                self._function_hash.note_state(self.policy)

    def give_up_more(self) -> None:
        """Let each candidate for which more rollouts were asked keep the verdict that it had."""
        if not self.db.read_only:
            store.candidates.restore_verdicts(self.db)

    def close_benchmarks(self) -> None:
        """End the benchmarks' processes and containers, without waiting for the models."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def retry(self) -> None:
        """Take up the iterations that an error stopped, with the models loaded afresh."""
        stopped = [own.id for own in store.iterations.every(self.db) if own.error is not None]
        if stopped and not self.jobs.active:
            self.models.unload()
        for number in stopped:
            store.iterations.update(self.db, number, error=None)

    def grow(self, changes: Sequence[str]) -> None:
        """Change how many tasks, attempts or seeds there are, also while jobs run."""
        if fixed := [text for text in changes if text.partition("=")[0].strip(" -") not in LIVE]:
            raise InputError(f"{fixed[0]} cannot be set here. These can: {', '.join(LIVE)}.")
        recipe = writing.amended(self.recipe, changes)
        with self.db.transaction():
            growth.change_recipe(self.db, self.recipe, recipe, lambda: self.benchmarks)
            self.review.attempts = recipe.rigger.attempts
            if "standing" in vars(self):
                self.standing.settle(recipe)
            else:
                growth.add_tasks(self.db, self.benchmarks, recipe, self._begin_iterations)
        self.recipe = recipe
        vars(self).pop("parts", None)  # they hold the recipe
        if "runner" in vars(self):  # or else its first use does it
            self.announcer.announce(self.playing, self.benchmarks, held_out=False)

    def bring(self, brought: Brought, antidote: str | None) -> list[int]:
        """Put stacks up for a verdict and a review, and return the new candidates."""
        return self.review.bring(ideas(brought, self.recipe, self.benchmarks, antidote))

    def tasks_to_score(self, held_out: bool) -> list[Task]:
        """Return the tasks of `[tasks]` or of `[eval]`, after all checks on them."""
        recipe = self.recipe
        tasks = (recipe.held_out_tasks if held_out else recipe.training_tasks)(self.benchmarks)
        self.benchmarks.require(map(recipe.bare, tasks))
        self.resume()
        self.standing.versions.record([recipe.bare(task) for task in tasks])
        return tasks

    def score(self, job: Job, held_out: bool) -> None:
        """Play the bare tasks of `[tasks]` or of `[eval]` with the untaught policy."""
        tasks = self.tasks_to_score(held_out)
        recipe = self.recipe
        sampler = self.sampler(job)
        if held_out:  # the runner has seen to the training tasks
            self.announcer.announce(self.playing, self.benchmarks, held_out=True)
        store.measurements.keep_only(self.db, held_out, [task.id for task in tasks])
        seeds = recipe.eval.seeds if held_out else recipe.tasks.seeds
        first = {old.task: old.id for old in reversed(store.iterations.every(self.db))}

        def play(task: Task) -> list[Scored]:
            stack = recipe.bare(task)
            if held_out:
                return playing.held_out(sampler, stack, task, seeds, recipe.eval.max_steps)
            return playing.training(sampler, stack, task, seeds, first.get(task.id))

        measure(tasks, play, sampler, playing.tasks_at_once(sampler, seeds))

    def sampler(self, job: Job) -> Sampler:
        """Return a sampler of the untaught policy, which reports to `job`."""
        self.resume()
        version = self.standing.versions.of_played
        return Sampler(
            self.db, self.benchmarks, self.runner, self.recipe.seed, job, version=version
        )

    def bench(self, job: Job) -> Workbench:
        """Return what the parts work with, for the untaught policy."""
        return Workbench(
            experiment=self.playing,
            models=self.models,
            sampler=self.sampler(job),
            recipe_teachers=self.parts.teachers,
            teachers_hash=lambda: self.standing.versions.teachers,
            width=self._width,
        )

    def task_run(self, iteration: Iteration, job: Job) -> TaskRun:
        """Return an iteration as its proposer and its criterion see it."""
        self._ready.to_rig(self.parts, designs=not iteration.imported)
        if iteration.version is None:  # it was added since the session was resumed
            self.standing.give_versions()
        knowledge = store.arms.knowledge(self.db, iteration.taught)
        return TaskRun(self.bench(job).knowing(knowledge), iteration)

    def arms(self, job: Job) -> Arms:
        """Return the arms of the current round."""
        return Arms(self.bench(job), self.parts)

    @cached_property
    def own_parts(self) -> OwnParts:
        """Its first use runs the files of the user's own parts."""
        return OwnParts(self.recipe)

    @cached_property
    def parts(self) -> Parts:
        return self.own_parts.parts(self.playing)

    @cached_property
    def benchmarks(self) -> Benchmarks:
        """Its first use refuses a stored recipe that the user does not trust."""
        benchmarks = self._pool.enter_context(self.recipe.benchmarks())
        trust.grant(self.recipe.model_dump())
        return benchmarks

    @cached_property
    def standing(self) -> Standing:
        """Its first use sets aside what was played on another benchmark or policy."""
        with self.db.transaction():
            versions = Versions(
                self.db, self.recipe, self.benchmarks, self.runner.policies, self.own_parts
            )
            standing = Standing(self.db, self.review, versions)
            self.announcer.tell("changes", standing.settle(self.recipe))
        return standing

    @property
    def playing(self) -> Recipe:
        """The recipe with a program's function as its policy, to ask what must be downloaded."""
        if self.recipe.policy.command:
            return self.recipe
        policy = self.recipe.policy.model_copy(update={"function": self.function})
        return self.recipe.model_copy(update={"policy": policy})

    @cached_property
    def runner(self) -> Runner:
        """Its first use checks the policy and the data, and records what exports need of them."""
        self._ready.to_play(self.path)
        self.announcer.announce(self.playing, self.benchmarks, held_out=False)
        with self.benchmarks.lease(self.recipe.benchmark.name) as env:
            said = env.about.instructions
            tools = tuple(env.tools())
        with_tools = preamble(said, tools, (), (), "transcript")
        words = REPLY in tools
        style = self.recipe.policy.style
        calls = style == "tools" or (words and style == "chat")
        briefing = meta.Briefing(
            plain=said,
            with_tools=with_tools,
            tools=list(map(declaration, declared(tools))) if calls else [],
            words=words,
        )
        meta.BRIEFING.set(self.db, briefing)
        runner = runners.runner(
            self.recipe, self.benchmarks, self.models, self.policy, self._function_hash.of
        )
        return self._runners.enter_context(closing(runner))

    @cached_property
    def _ready(self) -> Readiness:
        return Readiness(
            self.recipe, self.benchmarks, self.models, self.function, bool(self.policy)
        )

    def _step(self, iteration: Iteration, job: Job) -> Callable[[], None]:
        return partial(round.step, self.task_run(iteration, job), self.parts)

    def _width(self) -> int:
        """Return how many tasks to work on together."""
        if self.models.swaps:
            return 1
        if self.recipe.rigger.parallel_tasks:
            return self.recipe.rigger.parallel_tasks
        room = self.runner.parallel
        each = self.parts.proposer.episodes_at_once
        if each == 1:
            return min(room, self.benchmarks.about(self.recipe.benchmark.name).parallel)
        return room // each if room > 2 * each else 1  # on a CPU, more would delay the first review

    def _function(self, db: Database | None) -> str | None:
        """Return the name of the function that is the policy, if it is no model."""
        if self.policy:
            return function_identity.name_of(self.policy)
        if named := self.recipe.policy.function:
            return named.rpartition(":")[2]
        if self.recipe.policy.command:
            return command.name_of(self.recipe.policy.command)
        return player.function if db and (player := store.episodes.player(db)) else None

    def _open(self, given: Recipe | None, is_unbegun: bool) -> None:
        """Store the recipe with all that follows from it, and take up what errors have stopped."""
        recipe = self.recipe
        system = f"Python {platform.python_version()}, {platform.platform()}"
        log.info("envlab %s on %s", version("envlab"), system)
        policy = self.function or recipe.policy.model
        log.info("Opened %s: %s with %s", self.path, recipe.benchmark.name, policy)
        if not meta.ID.get(self.db):
            meta.ID.set(self.db, uuid.uuid4().hex)
        before = resumption.stored_recipe(self.db) or recipe
        growth.change_recipe(self.db, before, recipe, lambda: self.benchmarks)
        self.retry()
        self.give_up_more()  # its last owner may have been killed
        if given is None:
            return
        self.announcer.say(resumption.kept_values(given, recipe))
        changed = before.changes(recipe)
        if "designer.context" in changed:
            store.overview.warn(self.db, meta.OF_DESIGNER, [])
        if store.episodes.player(self.db) and any(map(resumption.is_known_by_content, changed)):
            self.resume()  # or the session would show the old figures under the new recipe
            if changed.keys() & {"policy.model", "policy.lora"} and not self.function:
                self.models.get(recipe.policy)  # one that does not load is refused
        elif is_unbegun or not changed.keys().isdisjoint(resumption.SELECTION):
            growth.add_tasks(self.db, self.benchmarks, recipe, self._begin_iterations)
        if is_unbegun:  # so that the lab shows them before anything is started
            self.announcer.store(self.playing, self.benchmarks, held_out=False)

    def _begin_iterations(self, wanted: list[NewIteration]) -> None:
        self.review.begin(*wanted)


def remove(session: Path) -> None:
    """Remove a session that was refused as it began."""
    for path in (session, Path(f"{session}.wal"), path_of(session)):
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def as_dict(record: Record) -> dict[str, Any]:
    """Return a record as the public API gives it: plain data, under the views' names."""
    return record.model_dump(mode="json")


def typed(approver: PlainApprover | None) -> Approver | None:
    """Return a user's approver as one that takes a `Card`."""
    if approver is None or approver is auto:
        return approver and auto
    return lambda card: approver(as_dict(card))
