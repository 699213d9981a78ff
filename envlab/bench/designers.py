"""How often a designer's free Python passes the checks, at once and after repairs."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from envlab import store
from envlab.harness.stack import Stack
from envlab.llm.engine import Engine
from envlab.recipe.loading import load_recipe
from envlab.recipe.recipe import Recipe
from envlab.rigger.designers import strategies
from envlab.rigger.designers.conversation import Conversation
from envlab.rigger.rigger import Rigger
from envlab.rollout.job import Job
from envlab.session.session import Session
from envlab.store import Report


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
        changes = [f"policy.model={model}", f"designer.repairs={repairs}"]
        changes += [f"policy.threads={threads}"] if threads else []
        recipe = load_recipe("demo", ["tasks.limit=1", "designer.kind=backplay", *changes])
        passed = _write(recipe, tries, say)
        figures[f"{model}_at_once"] = sum(checks[0] for checks in passed)
        figures[f"{model}_after_repairs"] = sum(checks[-1] for checks in passed)
    return figures


def _write(recipe: Recipe, tries: int, say: Callable[[str], None]) -> list[list[bool]]:
    """Return whether each check of each try passed. All models get the same diagnosis."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Session(
            Path(folder, "s.duckdb"), recipe, policy=lambda turn: (turn.admissible or [])[0]
        ) as session,
        closing(Engine(recipe.designer)) as model,
    ):
        session.jobs.advance(1)  # a policy that only ever goes left, into the wall
        session.jobs.advance(1)
        rigger = session.rigger(store.iterations.get(session.db, 1), Job())
        assert isinstance(rigger, Rigger)
        request = rigger.request()

        def attempt(seed: int) -> list[bool]:
            passed = []

            def check(stack: Stack, paths: object = (), tried: object = None) -> Report:
                report = request.check(stack)
                passed.append(not report.problems)
                said = report.problems[0].message if report.problems else "passes"
                say(f"{recipe.designer.model}, try {seed}: {said}")
                return report

            chat = Conversation(model, recipe.designer, seed, model.complete)
            strategies.python(replace(request, check=check), chat)
            return passed

        with ThreadPoolExecutor(model.parallel) as pool:
            return list(pool.map(attempt, range(tries)))
