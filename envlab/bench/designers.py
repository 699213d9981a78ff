"""How often a designer's free Python passes the checks, at once and after repairs."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from envlab.harness.stack import Stack
from envlab.lab.recipe import Recipe, load_recipe
from envlab.lab.session import Session
from envlab.llm.engine import Engine
from envlab.rigger import ways
from envlab.rigger.checks import Report
from envlab.rigger.dossier import Dossier
from envlab.rigger.talk import Talk


def run(
    data: Path | None,
    say: Callable[[str], None],
    tries: int = 8,
    repairs: int = 1,
    threads: int | None = None,
    models: Sequence[str] = ("smollm2-360m", "smollm2-1.7b"),
) -> dict[str, float]:
    figures: dict[str, float] = {"tries": tries}
    for model in models:
        changes = [f"policy.model={model}", f"designer.repairs={repairs}"]
        changes += [f"policy.threads={threads}"] * bool(threads)
        recipe = load_recipe("demo", ["tasks.limit=1", "designer.kind=backplay", *changes])
        passed = _write(recipe, tries, say)
        figures[f"{model}_at_once"] = sum(checks[0] for checks in passed)
        figures[f"{model}_after_repairs"] = sum(checks[-1] for checks in passed)
    return figures


def _write(recipe: Recipe, tries: int, say: Callable[[str], None]) -> list[list[bool]]:
    """Each try's results, check by check. Every model gets the same FrozenLake diagnosis."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Session(
            Path(folder, "s.duckdb"), recipe, policy=lambda turn: (turn.admissible or [])[0]
        ) as session,
        closing(Engine(recipe.designer)) as model,
    ):
        session.advance(1)  # a policy that only ever goes left, into the wall
        session.advance(1)
        iteration = session.db.row("FROM iterations")
        rigger = session.rigger()
        case = rigger.case(Dossier(session.db, iteration, rigger.sampler.policy.hash))

        def attempt(seed: int) -> list[bool]:
            passed = []

            def check(stack: Stack) -> Report:
                report = case.check(stack)
                passed.append(not report.problems)
                said = report.problems[0].message if report.problems else "passes"
                say(f"{recipe.designer.model}, try {seed}: {said}")
                return report

            talk = Talk(model, recipe.designer, seed, model.complete)
            ways.python(replace(case, check=check), talk)
            return passed

        with ThreadPoolExecutor(model.parallel) as pool:
            return list(pool.map(attempt, range(tries)))
