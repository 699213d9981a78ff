"""Stages that are the beginning of a win."""

from envlab.harness.stack import Stack, Stage
from envlab.loop.search import earlier, next_variant
from envlab.loop.task_run import TaskRun
from envlab.loop.variants import prefixes


def open_prefixes(task: TaskRun, wins: list[Stage]) -> list[Stack]:
    """Return the prefixes, longest first, of the first win that has one left to try."""
    for win in wins:
        variants = prefixes(task.base, win)
        if has_untried(task, variants, first=0):
            return variants
    return []


def has_untried(task: TaskRun, variants: list[Stack], first: int) -> bool:
    """Return whether a search from `first` would come to a variant that has no verdict."""
    known = earlier([stack.hash for stack in variants], task.tested)
    return next_variant(len(variants), first, known) is not None
