"""Gives a session the tasks and attempts that its recipe asks for, and that it lacks."""

from collections.abc import Callable

from envlab import store
from envlab.recipe.recipe import Recipe
from envlab.recipe.resumption import SELECTION, refusal
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Database
from envlab.store.iterations import NewIteration

ONLY_GROWS = "A session can get more tasks and attempts, but not fewer. "


def require_no_less(db: Database, benchmarks: Benchmarks, old: Recipe, new: Recipe) -> None:
    """Raise `InputError` if a recipe takes tasks or attempts away from a session."""
    if not (own := _own_tasks(db)):
        return
    if new.rigger.attempts < old.rigger.attempts:
        raise refusal(db, ["rigger.attempts"], ONLY_GROWS)
    if keys := [key for key in old.differences(new) if key in SELECTION]:
        if new.tasks.per_round:
            raise refusal(db, keys, "With tasks.per_round, its rounds are dealt already. ")
        tasks = new.round_tasks(benchmarks, 1)
        still_there = own & set(benchmarks.tasks(new.benchmark.name))
        playable = benchmarks.sound(new.benchmark.name, sorted(still_there))
        if set(playable) - {task.id for task in tasks}:
            raise refusal(db, keys, ONLY_GROWS)
        benchmarks.require(map(new.bare, tasks))


def add_attempts(db: Database, attempts: int) -> None:
    """Give the first round's iterations more attempts. Later rounds rest on it."""
    store.versions.rewind(db)
    store.iterations.allow(db, attempts)


def add_tasks(
    db: Database,
    benchmarks: Benchmarks,
    recipe: Recipe,
    begin: Callable[[list[NewIteration]], object],
) -> None:
    """Give the first round the tasks that the session lacks, in each arm that has iterations."""
    own = _own_tasks(db)
    lacking = [task for task in recipe.round_tasks(benchmarks, 1) if task.id not in own]
    if not lacking:
        return
    store.versions.rewind(db)
    controls = [iteration.control for iteration in store.iterations.every(db)]
    for control in dict.fromkeys([None, *controls]):
        begin([NewIteration(base=recipe.bare(t), kind=t.kind, control=control) for t in lacking])


def _own_tasks(db: Database) -> set[str]:
    return {iteration.task for iteration in store.iterations.every(db) if not iteration.imported}
