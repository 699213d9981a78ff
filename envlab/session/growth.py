"""Gives a session the tasks and attempts that its recipe asks for, and that it lacks."""

from collections.abc import Callable

from envlab import store
from envlab.recipe import resumption
from envlab.recipe.recipe import Recipe
from envlab.recipe.resumption import SELECTION, SIZE, refusal
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Database, meta
from envlab.store.iterations import NewIteration

ONLY_GROWS = "A session can get more tasks and attempts, but not fewer. "


def change_recipe(
    db: Database, old: Recipe, new: Recipe, benchmarks: Callable[[], Benchmarks]
) -> None:
    """Check and store a recipe that `resumption.settled` has passed.

    `benchmarks` is called only if a change needs them, so a session opens without its data.
    """
    changed = old.changes(new)
    if any(key.startswith("eval.") for key in [*changed, *new.origin.asked]):
        new.eval.require(benchmarks(), new.benchmark.name, new.seed)
    if not changed.keys().isdisjoint(SIZE):
        _require_no_less(db, benchmarks(), old, new)
        meta.FIRST_RECIPE.set(db, meta.FIRST_RECIPE.get(db) or old.model_dump(mode="json"))
    if "rigger.attempts" in changed:
        store.versions.rewind(db)  # later rounds rest on the first
        store.iterations.allow(db, new.rigger.attempts)
    resumption.save(db, new)


def _require_no_less(db: Database, benchmarks: Benchmarks, old: Recipe, new: Recipe) -> None:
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
