"""The iterations with which a round begins, for the policy as it has become."""

from dataclasses import dataclass

from envlab import store
from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.loop.arms import Arms
from envlab.loop.curriculum import Curriculum
from envlab.loop.workbench import Workbench
from envlab.rollout.sampler import Sampler
from envlab.store import Arm, Closure, Iteration, Purpose
from envlab.store.iterations import NewIteration

ROLLOUTS = 8
MASTERY = 7  # wins among those, from which a stack is retired


@dataclass(frozen=True)
class Continuation:
    """How one task goes on."""

    iterations: list[NewIteration]
    spread: int = 0  # wins times losses, which is greatest where there is most to learn


def iterations(arms: Arms) -> list[NewIteration]:
    """Return those of all rigged arms, for the round after this one."""
    found = []
    for arm in arms.bench.experiment.eval.named:
        if not arm.rigged:
            continue
        taught = store.arms.latest(arms.db, arm, arms.round)
        if arms.parts.proposer.builds_on_stacks:
            sampler = arms.bench.sampler.knowing(store.arms.knowledge(arms.db, taught))
            own = _from_stacks(arms.curriculum(arm), sampler)
        else:
            own = _from_bare_tasks(arms, arm)
        shared = {"round": arms.round + 1, "control": arm.control, "taught": taught}
        found += [new.model_copy(update=shared) for new in own]
    return found


def bare_tasks(bench: Workbench, round: int) -> list[NewIteration]:
    """Return an iteration for each of a round's tasks."""
    experiment = bench.experiment
    tasks = experiment.round_tasks(bench.sampler.benchmarks, round)
    return [NewIteration(base=experiment.bare(task), kind=task.kind) for task in tasks]


def _from_bare_tasks(arms: Arms, arm: Arm) -> list[NewIteration]:
    skipped = {
        iteration.task
        for iteration in store.iterations.every(arms.db)
        if iteration.control is arm.control and iteration.closed is Closure.SKIPPED
    }
    return [new for new in bare_tasks(arms.bench, arms.round + 1) if new.base.task not in skipped]


def _from_stacks(curriculum: Curriculum, sampler: Sampler) -> list[NewIteration]:
    """Measure each task's stack again. The tasks that are sometimes won come first."""
    stacks = {stack.task: stack for stack in curriculum.stacks}
    latest = {iteration.task: iteration for iteration in curriculum.iterations}
    tasks = []
    for done, iteration in enumerate(latest.values()):
        sampler.job.count(f"{curriculum.arm}: {{}} stacks measured again", done, len(latest))
        tasks.append(_continuation(iteration, stacks.get(iteration.task), sampler))
    tasks.sort(key=lambda task: -task.spread)
    return [new for task in tasks for new in task.iterations]


def _continuation(iteration: Iteration, stack: Stack | None, sampler: Sampler) -> Continuation:
    """A task goes on from its stack, or starts bare if it has none or has mastered it."""

    def begun(base: Stack, closed: Closure | None = None) -> NewIteration:
        return NewIteration(base=base, kind=iteration.kind, closed=closed)

    bare = store.stacks.load(sampler.db, iteration.base).bare()
    if iteration.closed is Closure.SKIPPED:
        return Continuation([begun(bare, Closure.SKIPPED)])
    rate = _measured(sampler, stack) if stack else None
    if stack is None or rate is None:
        return Continuation([begun(bare)])
    spread = rate.wins * (rate.n - rate.wins)
    if rate.wins < MASTERY:
        return Continuation([begun(stack)], spread)
    if stack.components:
        return Continuation([begun(stack, Closure.MASTERED), begun(bare)], spread)
    return Continuation([begun(stack, Closure.MASTERED)], spread)


def _measured(sampler: Sampler, stack: Stack) -> Rate | None:
    """Return the policy's rate on a stack, or None if the stack's own code fails."""
    try:
        results = sampler.at_least(stack, ROLLOUTS, Purpose.BASELINE)
    except ComponentError:
        return None
    return Rate.of(result.outcome for result in results[:ROLLOUTS])
