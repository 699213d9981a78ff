"""Wires a recipe into a rigger: its benchmarks, models, policy and designer."""

import os
from collections.abc import Callable
from functools import cached_property, partial

from envlab.core.errors import InputError
from envlab.core.records import Action, Task
from envlab.harness.stack import Stack
from envlab.lab.live import Live
from envlab.lab.recipe import Recipe
from envlab.llm.model import ModelSettings, Request
from envlab.llm.models import Models, digest
from envlab.rigger.case import Designer
from envlab.rigger.controls import Backplay, Random
from envlab.rigger.designer import ModelDesigner
from envlab.rigger.objective import Objective
from envlab.rigger.rigger import Rigger
from envlab.rigger.sampler import Sampler
from envlab.rigger.talk import Talk
from envlab.rollout.cores import Cores
from envlab.rollout.examples import Examples
from envlab.rollout.loop import Runner, Threads
from envlab.rollout.policy import ModelPolicy
from envlab.rollout.turn import FunctionPolicy, Policy, Turn
from envlab.runtime.benchmarks import Benchmarks
from envlab.store.database import Database, Row
from envlab.store.episodes import Reply

MAX_PARTNERS = 200  # for each benchmark
TASK_WIDTH = 4  # rollouts that one task typically has in flight


class Workshop:
    """Starts nothing before it is needed, so a session can be read without its model or data."""

    def __init__(self, recipe: Recipe, act: Callable[[Turn], Action] | None = None) -> None:
        self.recipe, self.act = recipe, act
        self.benchmarks = Benchmarks(recipe.benchmark, *recipe.chained)
        self.objective, self.live = Objective(recipe.rigger), Live()

    @property
    def roles(self) -> dict[str, ModelSettings]:
        recipe = self.recipe
        used = {"policy": self.act is None, "designer": recipe.designer.kind == "model"}
        return {role: getattr(recipe, role) for role in used if used[role]}

    @cached_property
    def tasks(self) -> list[Task]:
        return self.recipe.tasks.choose(self.benchmarks, self.recipe.benchmark.name)

    @cached_property
    def bases(self) -> list[Stack]:
        return [Stack(benchmark=self.recipe.benchmark.name, task=task.id) for task in self.tasks]

    @cached_property
    def models(self) -> Models:
        return Models(*self.roles.values(), stop=self.live.cancelled)

    @cached_property
    def policy(self) -> Policy:
        if self.act:
            return FunctionPolicy(self.act)
        settings = self.recipe.policy
        examples = Examples(self.benchmarks, settings.examples, {task.id for task in self.tasks})
        return ModelPolicy(settings, self.models, examples)

    @cached_property
    def runner(self) -> Runner:
        if self.recipe.cluster and not self.act:
            from envlab.lab.cluster import RayRunner

            limit = self.benchmarks.about(self.recipe.benchmark.name).parallel
            return RayRunner(self.recipe, self.policy.hash, limit)
        return Threads(self.policy, self.benchmarks, self.recipe.tasks.max_steps, self.cores)

    @cached_property
    def cores(self) -> Cores:
        policy = self.recipe.policy
        if self.act or policy.url:
            return Cores(total := os.cpu_count() or 1, total)
        from envlab.llm import devices  # loads llama.cpp

        used = 0 if devices.gpus() else policy.threads or devices.default_threads()
        return Cores(devices.cores(), devices.cores() - used)

    @property
    def width(self) -> int:
        """Tasks to rig at once. On a CPU more would only delay the first review."""
        if self.models.swaps:
            return 1
        wide = self.runner.parallel > 2 * TASK_WIDTH
        return self.recipe.rigger.parallel_tasks or (
            self.runner.parallel // TASK_WIDTH if wide else 1
        )

    def require(self) -> None:
        """Everything that can be found wrong before any work starts."""
        self.models.hashes()
        self.require_tasks()

    def require_tasks(self) -> None:
        recipe = self.recipe
        limit = recipe.tasks.max_steps or self.benchmarks.about(recipe.benchmark.name).max_steps
        self.objective.require(1.0 if self.act else recipe.policy.temperature, limit)
        self.benchmarks.require(self.bases)

    def rigger(self, db: Database) -> Rigger:
        hashes = self.models.hashes()
        earlier = db.get("models") if db.rows("SELECT 1 FROM episode LIMIT 1") else None
        for name, known in (earlier or {}).items():
            if hashes.get(name, known) != known:
                raise InputError(f"{name} has changed since this session began. Use a new --db.")
        db.set("models", hashes)
        seed, watch = self.recipe.seed, self.live.watch
        sampler = Sampler(db, self.benchmarks, self.policy, self.runner, seed, watch)
        designer = partial(self._designer, db)
        return Rigger(
            db, sampler, self.objective, designer, self._partners, self.recipe.tasks.max_steps
        )

    def close(self) -> None:
        self.live.cancel()
        for part in ("runner", "models", "benchmarks"):
            if part in vars(self):  # only what was started
                getattr(self, part).close()

    def _designer(self, db: Database, iteration: Row) -> Designer:
        settings = self.recipe.designer
        if settings.kind != "model":
            return Backplay() if settings.kind == "backplay" else Random()
        model = self.models.get(settings)

        def keep(request: Request, reply: Reply) -> None:
            attempt = iteration["attempts"] + (iteration["phase"] == "write")
            costs = {k: getattr(reply, k) for k in ("prompt_tokens", "reply_tokens", "seconds")}
            links = {"iteration": iteration["id"], "attempt": attempt, "model": digest(settings)}
            db.insert(
                "call", seed=request.seed, prompt=reply.prompt, reply=reply.raw, **links, **costs
            )
            self.live.wrote(reply.raw)

        return ModelDesigner(lambda seed: Talk(model, settings, seed, self.live.writing, keep))

    def _partners(self) -> list[Stack]:
        if "chain" not in self.recipe.designer.ways:
            return []
        others = [
            Stack(benchmark=other.name, task=task.id)
            for other in self.recipe.chained
            for task in [t for t in self.benchmarks.tasks(other.name).values() if not t.held_out][
                :MAX_PARTNERS
            ]
        ]
        return self.bases + others
