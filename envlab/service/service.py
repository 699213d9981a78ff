"""What messages act on in the process that owns a session."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.core.records import Tool
from envlab.core.text import clipped
from envlab.harness import scene
from envlab.harness.game import Episode, tools_before
from envlab.harness.scene import Scene
from envlab.harness.stack import Stack
from envlab.loop.review import dependents
from envlab.recipe import requirements, writing
from envlab.rollout.job import Job
from envlab.rollout.manual import GameView, ManualGame
from envlab.runtime.held_out import held_out_part
from envlab.service.scheduler import Scheduler
from envlab.service.status import Pace, RecipeView, Status
from envlab.session.session import LIVE
from envlab.store import Purpose, Rollout

DRAWN = 24  # episodes on one map
WINDOW = 10  # seconds over which tokens a second are measured


class SessionService:
    """Each message arrives on a thread of its own."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.session = scheduler.session
        self.db = self.session.db
        self.review = self.session.review
        self._game: ManualGame | None = None
        self._playing = threading.RLock()
        self._tokens: deque[tuple[float, int]] = deque()

    def status(self) -> Status:
        """Return what is being done now."""
        scheduler = self.scheduler
        models = self.session.models
        parts = self.session.recipe.parts()
        loaded = list(models.loaded.values())
        jobs = dict(self.session.jobs.active)
        names = [self.session.function, *(role.model.rpartition("/")[2] for role in models.roles)]
        return Status(
            pace=scheduler.pace,
            error=scheduler.error,
            jobs={iteration: job.view() for iteration, job in jobs.items()},
            evaluating=bool(scheduler.rounds),
            scoring=scheduler.scoring is not None,
            progress=scheduler.evaluation.progress,
            version=self.db.version,
            objective=str(parts.criterion),
            needs_antidote=parts.objective.needs_antidote,
            listens=parts.proposer.listens,
            model=" + ".join(dict.fromkeys(filter(None, names))),
            device=" + ".join(dict.fromkeys(m.device for m in loaded)) if models.roles else None,
            speed=self._speed(sum(model.tokens for model in loaded)),
            seconds_a_task=scheduler.seconds_a_task(),
        )

    def validate(self, candidate: int) -> int:
        """Have a candidate judged, even while paused, and return its id."""
        self.scheduler.judge(store.candidates.get(self.db, candidate).iteration)
        return candidate

    def require_policy(self) -> None:
        """Raise `InputError` if nothing can play, before a verdict is given up for a new one."""
        self.session.sampler(Job())

    def tools(self, stack: Stack) -> list[Tool]:
        """Return the tools of a stack's benchmark."""
        return tools_before(Episode(stack.bare(), 0), self.session.benchmarks)[0]

    def undo(self, candidates: list[int]) -> None:
        """Undo decisions, and stop the work that rested on them."""
        if self.scheduler.scoring is None:
            self.scheduler.evaluation.cancelled.set()  # what it has finished is kept
        for iteration in dependents(self.db, *candidates).iterations:
            self.session.jobs.cancel(iteration)
        self.review.undo_all(candidates)

    def grow(self, changes: list[str]) -> None:
        """Change the session's size, and stop the work that then has to be done again."""
        rounds = store.arms.rounds(self.db)
        self.session.grow(changes)
        if store.arms.rounds(self.db) != rounds and self.scheduler.scoring is None:
            self.scheduler.evaluation.cancelled.set()
        for iteration in store.iterations.outdated(self.db):
            self.session.jobs.cancel(iteration.id)

    def recipe_view(self) -> RecipeView:
        """Return the session's recipe, for a screen."""
        recipe = self.session.recipe
        values = {key: attrgetter(key)(recipe) for key in LIVE}
        sizes = {key: "" if v is None else json.dumps(v) for key, v in values.items()}
        return RecipeView(toml=writing.as_toml(recipe), sizes=sizes)

    def save_recipe(self, path: Path) -> None:
        """Write the session's recipe to a new file."""
        writing.save_recipe(self.session.recipe, path)

    def scene(self, episodes: list[int], key: str | None, step: int | None) -> Scene | None:
        """Return a map, or None if the adapter draws none or cannot run here."""
        with suppress(EnvlabError):
            source = self.session.benchmarks
            if not source.draws(self.session.recipe.benchmark.name):
                return None
            first = None if key else store.episodes.load(self.db, episodes[0])
            stack = first.stack if first else store.stacks.load(self.db, key or "")
            source.task(stack.benchmark, stack.task)  # an imported episode may be of none
            if first and step is not None:
                return scene.of_episode(first, step, source)
            return scene.of_stack(stack, store.episodes.losses(self.db, episodes[:DRAWN]), source)
        return None

    def absent_models(self) -> list[str]:
        """Return the models that learning and scoring would have to download."""
        return requirements.absent_models(self.session.playing, learning=True)

    def evaluate(self, further: int) -> None:
        """Learn and score in this round, and in `further` more."""
        if self.scheduler.rounds and not further:  # what was asked for earlier is still to be done
            self.scheduler.set_pace(Pace.RUN)
        else:
            self.require_policy()
            requirements.fetch_models(self.session.playing, lambda *progress: None, learning=True)
            rounds = store.iterations.current_round(self.db) + further
            self.scheduler.evolve(max(rounds, self.session.recipe.learn.rounds))

    def start_game(self, key: str) -> GameView:
        """Begin an episode that a person plays, after ending any earlier one."""
        with self._playing:
            self.act(None)
            stack = store.stacks.load(self.db, key)
            limit = self.session.recipe.tasks.max_steps
            seed = store.episodes.count(self.db, Purpose.MANUAL)
            self._game = ManualGame(stack, self.session.benchmarks, limit, seed)
            return GameView(**clipped(dict(self._game.view())))

    def act(self, text: str | None) -> GameView | None:
        """Play a person's action, or end the episode on None. A finished one is stored."""
        with self._playing:
            if (game := self._game) is None:
                return None
            game.act(text)
            if game.over:
                self._game = None
                stack = game.episode.stack
                if game.episode.steps:
                    task = self.session.benchmarks.task(stack.benchmark, stack.task)
                    if held_out_part(stack, self.session.benchmarks):  # so no export trains on it
                        task = replace(task, held_out=True)
                    store.episodes.save(self.db, Rollout(game.episode), task, Purpose.MANUAL)
            return GameView(**clipped(dict(game.view())))

    def _speed(self, tokens: int) -> float:
        self._tokens.append((now := time.monotonic(), tokens))
        while now - self._tokens[0][0] > WINDOW:
            self._tokens.popleft()
        then, before = self._tokens[0]
        return max(0, tokens - before) / (now - then) if now > then else 0.0
