"""Begins a round of co-evolution: old stacks are measured against the policy as it now is."""

from contextlib import suppress

from envlab import store
from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.learn.curriculum import Curriculum
from envlab.rollout.sampler import Sampler
from envlab.store import Closure, Purpose
from envlab.store.iterations import NewIteration

ROLLOUTS, MASTERY = 8, 7  # a stack is retired when it is won 7 times of 8


def next_iterations(old: Curriculum, sampler: Sampler) -> list[NewIteration]:
    """Return an arm's iterations for the next round, first those that are sometimes won.

    A task goes on from its stack, or starts bare if it has none or has mastered it.
    """
    taught = store.arms.latest(old.db, old.arm, old.round)
    sampler = sampler.knowing(store.arms.knowledge(old.db, taught))
    stacks, ranked = {stack.task: stack for stack in old.stacks}, []
    latest = {iteration.task: iteration for iteration in old.iterations}
    for done, (task, iteration) in enumerate(latest.items()):
        sampler.job.count(f"{old.arm}: {{}} stacks measured again", done, len(latest))
        bare, stack, spread = store.stacks.load(old.db, iteration.base).bare(), stacks.get(task), 0
        bases: list[tuple[Stack, Closure | None]] = [(bare, None)]
        if iteration.closed is Closure.SKIPPED:
            bases = [(bare, Closure.SKIPPED)]
        elif stack and (rate := _measured(sampler, stack)):
            spread = rate.wins * (rate.n - rate.wins)
            if rate.wins < MASTERY:
                bases = [(stack, None)]
            else:
                bases = [(stack, Closure.MASTERED), *(bases if stack.components else [])]
        ranked += [(-spread, base, iteration.kind, closed) for base, closed in bases]
    ordinal, control = old.round + 1, old.arm.control
    return [
        NewIteration(base=b, kind=k, closed=c, ordinal=ordinal, control=control, taught=taught)
        for _, b, k, c in sorted(ranked, key=lambda entry: entry[0])
    ]


def next_corrections(old: Curriculum, tasks: list[NewIteration]) -> list[NewIteration]:
    """Return an arm's iterations for a teacher's next round. Every task starts bare."""
    own = [one for one in store.iterations.every(old.db) if one.control is old.arm.control]
    skipped = {one.task for one in own if one.closed is Closure.SKIPPED}
    taught = store.arms.latest(old.db, old.arm, old.round)
    shared = {"ordinal": old.round + 1, "control": old.arm.control, "taught": taught}
    return [new.model_copy(update=shared) for new in tasks if new.base.task not in skipped]


def _measured(sampler: Sampler, stack: Stack) -> Rate | None:
    """Return the policy's rate on a stack, or None if the stack's own code fails."""
    with suppress(ComponentError):
        results = sampler.at_least(stack, ROLLOUTS, Purpose.BASELINE)
        return Rate.of(result.outcome for result in results[:ROLLOUTS])
    return None
