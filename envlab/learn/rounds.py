"""Begins a round of co-evolution: old stacks are measured against the policy as it now is."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.learn.curriculum import MASTERED, Curriculum
from envlab.rigger.objective import Result
from envlab.rigger.sampler import Sampler, at_least
from envlab.store.episodes import load_stack

ROLLOUTS, MASTERY = 8, 7  # a stack is retired when it is won 7 times of 8


@dataclass(frozen=True)
class Opening:
    """An iteration to begin."""

    base: Stack
    kind: str
    closed: str | None = None


def openings(old: Curriculum, sampler: Sampler, say: Callable[[str], None]) -> list[Opening]:
    """Each task goes on from its stack, or starts afresh if it has none or has mastered it.

    Those that are sometimes won come first.
    """
    tasks = {row["task"]: row for row in old.iterations}
    stacks = {stack.task: stack for stack in old.stacks}
    ranked = []
    for task, row in tasks.items():
        bare, kind = load_stack(old.db, row["base"]).bare(), row["kind"]
        if row["closed"] == "skipped":
            ranked.append((0, [Opening(bare, kind, "skipped")]))
        elif not (results := _measured(sampler, stack := stacks.get(task))):
            ranked.append((0, [Opening(bare, kind)]))
        else:
            assert stack
            rate = Rate.of(result.outcome for result in results[:ROLLOUTS])
            say(f"{old.arm}: {task} now wins {rate}")
            afresh = [Opening(bare, kind)] * bool(stack.components)
            retired = [Opening(stack, kind, MASTERED), *afresh]
            spread = rate.wins * (rate.n - rate.wins)
            ranked.append((-spread, retired if rate.wins >= MASTERY else [Opening(stack, kind)]))
    return [opening for _, found in sorted(ranked, key=lambda pair: pair[0]) for opening in found]


def _measured(sampler: Sampler, stack: Stack | None) -> list[Result]:
    """Nothing, if the stack's own code fails."""
    with suppress(ComponentError):
        return sampler.sample(stack, at_least(ROLLOUTS), "baseline")[1] if stack else []
    return []
