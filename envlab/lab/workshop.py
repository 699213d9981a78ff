"""Wires a recipe into a rigger: its benchmarks, models, policy and designer."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

from envlab.core.errors import InputError
from envlab.core.records import Action, Task
from envlab.harness.stack import Stack
from envlab.lab.live import Live
from envlab.lab.recipe import Recipe
from envlab.llm import files
from envlab.llm.model import ModelSettings, Request, Vector
from envlab.llm.models import Models, digest
from envlab.rigger.case import Designer
from envlab.rigger.controls import Backplay, Random
from envlab.rigger.designer import ModelDesigner
from envlab.rigger.objective import Objective
from envlab.rigger.rigger import Rigger
from envlab.rigger.sampler import Sampler
from envlab.rigger.talk import Talk
from envlab.rollout.bank import Bank, Skilled
from envlab.rollout.cores import Cores
from envlab.rollout.examples import Examples
from envlab.rollout.knowledge import Knowledge
from envlab.rollout.loop import Runner, Threads
from envlab.rollout.policy import ModelPolicy
from envlab.rollout.prompt import preamble
from envlab.rollout.turn import FunctionPolicy, Policy, Turn
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import Reply

if TYPE_CHECKING:
    from envlab.llm.embedder import Embedder

SKILLS_SHARE = 0.4  # of the context, at most
MAX_PARTNERS = 200  # for each benchmark
TASK_WIDTH = 4  # rollouts that one task typically has in flight


class Workshop:
    """Starts nothing before it is needed, so a session can be read without its model or data."""

    def __init__(self, recipe: Recipe, act: Callable[[Turn], Action] | None = None) -> None:
        self.recipe, self.act = recipe, act
        self.benchmarks = Benchmarks(recipe.benchmark, *recipe.chained)
        self.objective, self.live = Objective(recipe.rigger), Live()
        self.policy_for = lru_cache(32)(self._policy_for)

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
    def examples(self) -> Examples:
        avoided = {task.id for task in self.tasks}
        return Examples(self.benchmarks, self.recipe.policy.examples, avoided)

    @cached_property
    def embedder(self) -> "Embedder":
        from envlab.llm.embedder import Embedder  # loads llama.cpp

        return Embedder(files.locate(self.recipe.skills.embedder))

    def embed(self, text: str) -> Vector:
        return self.embedder.embed(text)

    @cached_property
    def runner(self) -> Runner:
        if self.recipe.cluster and not self.act:
            from envlab.lab.cluster import RayRunner

            limit = self.benchmarks.about(self.recipe.benchmark.name).parallel
            return RayRunner(self.recipe, self.policy_for, limit)
        return Threads(self.policy_for, self.benchmarks, self.recipe.tasks.max_steps, self.cores)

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

    def record(self, db: Database) -> None:
        """What a session must know of its models and its benchmark, to be read without them."""
        hashes = self.models.hashes()
        earlier = db.get("models") if db.rows("SELECT 1 FROM episode LIMIT 1") else None
        for name, known in (earlier or {}).items():
            if hashes.get(name, known) != known:
                raise InputError(f"{name} has changed since this session began. Use a new --db.")
        db.set("models", hashes)
        with self.benchmarks.lease(self.recipe.benchmark.name) as env:
            said, tools = env.about.instructions, tuple(env.tools())
        db.set("briefing", {"plain": said, "with_tools": preamble(said, tools, (), (), False)})

    def sampler(self, db: Database, knowledge: Knowledge) -> Sampler:
        policy, seed, watch = self.policy_for(knowledge), self.recipe.seed, self.live.watch
        return Sampler(db, self.benchmarks, policy, self.runner, seed, watch, knowledge)

    def rigger(self, db: Database, knowledge: Knowledge) -> Rigger:
        sampler, designer = self.sampler(db, knowledge), partial(self._designer, db)
        return Rigger(
            db, sampler, self.objective, designer, self._partners, self.recipe.tasks.max_steps
        )

    def ask(self, db: Database, request: Request, **links: int) -> Reply:
        """The designer model's reply, which the session keeps."""
        settings = self.recipe.designer
        reply = self.models.get(settings).complete(replace(request, on_text=self.live.writing))
        costs = {key: getattr(reply, key) for key in ("prompt_tokens", "reply_tokens", "seconds")}
        texts = {"model": digest(settings), "prompt": reply.prompt, "reply": reply.raw}
        db.insert("call", seed=request.seed, **texts, **links, **costs)
        self.live.wrote(reply.raw)
        return reply

    def close(self) -> None:
        self.live.cancel()
        for part in ("runner", "models", "embedder", "benchmarks"):
            if part in vars(self):  # only what was started
                getattr(self, part).close()

    def _policy_for(self, knowledge: Knowledge) -> Policy:
        settings = self.recipe.policy
        policy: Policy
        if self.act:
            policy = FunctionPolicy(self.act)
        else:
            files_of = {"model": knowledge.unquantised, "lora": knowledge.lora}
            settings = settings.model_copy(update={k: v for k, v in files_of.items() if v})
            policy = ModelPolicy(settings, self.models, self.examples, bool(knowledge.unquantised))
        if not knowledge.skills:
            return policy
        embedder = files.digest(files.locate(self.recipe.skills.embedder))
        room = int(SKILLS_SHARE * (settings.context - settings.think))
        return Skilled(policy, Bank(knowledge, self.embed, self._count, room), embedder)

    def _count(self, text: str) -> int:
        return len(text) // 4 if self.act else self.models.get(self.recipe.policy).count(text)

    def _designer(self, db: Database, iteration: Row) -> Designer:
        settings = self.recipe.designer
        if (kind := iteration["control"] or settings.kind) != "model":
            return Backplay() if kind == "backplay" else Random()
        attempt = iteration["attempts"] + (iteration["phase"] == "write")
        ask = partial(self.ask, db, iteration=iteration["id"], attempt=attempt)
        return ModelDesigner(lambda seed: Talk(self.models.get(settings), settings, seed, ask))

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
