"""Finds which of a server's tasks are tasks of their own. A server may ignore what picks one."""

from collections.abc import Callable

from envlab.core.groups import grouped
from envlab.core.records import Task

from .server import Declined

SAMPLE = 8  # tasks that show whether the choice of one has any effect
Start = Callable[[Task], str]  # resets the server, and returns the first observation


def of_seeds(tasks: list[Task], start: Start) -> dict[Task, str | None]:
    """Return the first task that has each start, with that start. Training tasks come first."""
    sample = _starts(tasks[:SAMPLE], start)
    if len(set(sample.values())) == 1:
        first = next(iter(sample))
        return {first: sample[first]}
    # In another order, so that a server which only counts its resets cannot repeat them.
    if _starts(list(reversed(sample)), start) != sample:
        return {tasks[0]: None}
    distinct: dict[Task, str | None] = {}
    for task in tasks:
        try:
            text = sample[task] if task in sample else start(task)
        except Declined:
            distinct[task] = None  # its episodes will record the server's words
        else:
            if text not in distinct.values():
                distinct[task] = text
    return distinct


def of_list(tasks: list[Task], start: Start) -> list[Task]:
    """Return the tasks that a server lists, or only one if each split's first few start alike."""
    splits = grouped(tasks, lambda task: task.split).values()
    sample = _starts([task for split in splits for task in split[:SAMPLE]], start)
    if len(sample) > 1 and len(set(sample.values())) == 1:
        return [min(tasks, key=lambda task: task.held_out)]
    return tasks


def _starts(tasks: list[Task], start: Start) -> dict[Task, str]:
    """Leave out the tasks that the server declines, unless it declines them all."""
    starts = {}
    for task in tasks:
        try:
            starts[task] = start(task)
        except Declined:
            if task == tasks[-1] and not starts:
                raise
    return starts
