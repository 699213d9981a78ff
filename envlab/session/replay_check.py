"""Tells from a task's stored episodes whether it is still the task that they were played on."""

from envlab import store
from envlab.harness.game import Episode, play
from envlab.harness.stack import Stack
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Database


def has_changed(db: Database, task: Stack, benchmarks: Benchmarks) -> bool:
    """Return whether a bare task now answers otherwise to the actions of an unrecorded episode.

    Only a deterministic benchmark can show that.
    """
    if not benchmarks.about(task.benchmark).deterministic:
        return False
    for number in store.versions.distinct_unrecorded(db, task.hash):
        then = store.episodes.load(db, number)
        ran = [step.ran for step in then.steps if step.ran]
        now = play(task, ran, benchmarks, max_steps=len(ran) + 1)
        if _course(now) != _course(then):
            return True
    return False


def _course(episode: Episode) -> tuple[list[str], bool]:
    """Return what the benchmark itself has shown, and its verdict."""
    answers = [step.made.text for step in episode.steps if step.ran]
    return [episode.start.made.text, *answers], episode.outcome == "won"
