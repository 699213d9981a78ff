"""Stress in a session: of its trained model or its own policy, and of the arms after learning."""

from collections.abc import Sequence
from dataclasses import dataclass

from envlab import store
from envlab.core.errors import InputError
from envlab.rollout.job import Job
from envlab.scoring.stress import StressTable, foremost, stress_tables
from envlab.session.session import OpenSession
from envlab.stress.library import OwnKind
from envlab.stress.running import run_stress


@dataclass(frozen=True)
class StressRequest:
    held_out: bool
    own: Sequence[OwnKind] = ()


def require(session: OpenSession, request: StressRequest) -> None:
    """Raise `InputError` if a user's own stack is not of the tasks that are to be stressed."""
    session.tasks_to_score(request.held_out)
    for kind in request.own:
        if kind.task is None:
            continue
        if kind.task.benchmark != session.recipe.benchmark.name:
            raise InputError(f"{kind.name} is a stack of {kind.task.benchmark}.")
        if (
            session.benchmarks.task(kind.task.benchmark, kind.task.task).held_out
            != request.held_out
        ):
            cure = "Leave --held-out out" if request.held_out else "Add --held-out"
            raise InputError(f"{kind.name} is of a task of the other side. {cure}.")


def stress_policy(session: OpenSession, job: Job, request: StressRequest) -> StressTable:
    """Stress the model that the session has trained, or else the recipe's policy."""
    trained = store.loras.result(session.db)
    arm = store.arms.latest(session.db, trained.arm, trained.round) if trained else None
    _stress(session, job, request, arm)
    name = trained.arm if trained and arm else None
    own = [table for table in stress_tables(session.db) if table.arm is name]
    found = foremost(own, request.held_out)
    assert found
    return found


def stress_arms(session: OpenSession, job: Job, round: int) -> None:
    """Stress each arm of a round on the held-out tasks, with the held-out wordings."""
    said_before = job.part
    for learned in store.arms.of_round(session.db, round):
        job.part = f"{said_before}{learned.name}: "
        arm = store.arms.latest(session.db, learned.name, round)
        _stress(session, job, StressRequest(held_out=True), arm)
        session.models.unload()
    job.part = said_before


def _stress(session: OpenSession, job: Job, request: StressRequest, arm: int | None) -> None:
    tasks = session.tasks_to_score(request.held_out)
    bench = session.bench(job).knowing(store.arms.knowledge(session.db, arm))
    stacks = [session.recipe.bare(task) for task in tasks]
    episodes = run_stress(bench, stacks, request.held_out, request.own)
    store.stresses.save(session.db, arm, request.held_out, episodes)
