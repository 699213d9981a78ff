"""How often a designer's free Python passes the checks, at once and after repairs."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envlab import store
from envlab.harness.stack import Stack
from envlab.llm.engine import Engine
from envlab.loop.round import stored_evidence
from envlab.loop.task_run import TaskRun
from envlab.proposers._request import DesignRequest
from envlab.proposers.model.conversation import Conversation
from envlab.proposers.model.ways import Writer
from envlab.recipe.loading import load_recipe
from envlab.recipe.recipe import Recipe
from envlab.recipe.writing import amended
from envlab.rollout.job import Job
from envlab.session.session import OpenSession
from envlab.store import Report


@dataclass
class NotingChecks(TaskRun):
    reports: list[Report] = field(default_factory=list)

    def check(self, stack: Stack, *args: Any, **kwargs: Any) -> Report:
        self.reports.append(super().check(stack, *args, **kwargs))
        return self.reports[-1]


def run(
    data: Path | None,
    say: Callable[[str], None],
    tries: int = 8,
    repairs: int = 1,
    threads: int | None = None,
    models: Sequence[str] = ("smollm2-360m", "smollm2-1.7b"),
) -> dict[str, float]:
    """Count each model's tries that pass the checks."""
    figures: dict[str, float] = {"tries": tries}
    for model in models:
        changes = [f"policy.model={model}", f"designer.repairs={repairs}", "tasks.limit=1"]
        changes += [f"policy.threads={threads}"] if threads else []
        recipe = load_recipe("demo", changes)
        passed = _write(recipe, tries, say)
        figures[f"{model}_at_once"] = sum(checks[0] for checks in passed)
        figures[f"{model}_after_repairs"] = sum(checks[-1] for checks in passed)
    return figures


def _write(recipe: Recipe, tries: int, say: Callable[[str], None]) -> list[list[bool]]:
    """Return whether each check of each try passed. All models get the same diagnosis."""
    with (
        tempfile.TemporaryDirectory() as folder,
        OpenSession(
            Path(folder, "s.duckdb"),
            amended(recipe, ["designer.kind=backplay"]),
            policy=lambda turn: (turn.admissible or [])[0],
        ) as session,
        closing(Engine(recipe.designer)) as model,
    ):
        session.jobs.advance(1)  # a policy that only ever goes left, into the wall
        session.jobs.advance(1)
        task = session.task_run(store.iterations.get(session.db, 1), Job())
        evidence = stored_evidence(task)

        def attempt(seed: int) -> list[bool]:
            noting = NotingChecks(task.bench, task.iteration)
            request = DesignRequest(noting, evidence, session.parts.criterion, recipe.designer.ways)
            chat = Conversation(model, recipe.designer, seed, model.complete)
            Writer(request, chat, recipe.designer).python()
            for report in noting.reports:
                said = report.problems[0].message if report.problems else "passes"
                say(f"{recipe.designer.model}, try {seed}: {said}")
            return [not report.problems for report in noting.reports]

        with ThreadPoolExecutor(model.parallel) as pool:
            return list(pool.map(attempt, range(tries)))
