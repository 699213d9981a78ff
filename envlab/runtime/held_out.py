"""Whether a stack reaches a held-out task, as its own or behind a Chain."""

from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.runtime.benchmarks import Benchmarks


def held_out_part(stack: Stack, benchmarks: Benchmarks) -> Stack | None:
    """Return the first part of a stack whose task is held out, if there is one."""
    for part in stack.walk():
        if benchmarks.task(part.benchmark, part.task).held_out:
            return part
    return None


def require_training(stack: Stack, benchmarks: Benchmarks) -> None:
    """Raise `InputError` unless every task of a stack is a training task."""
    part = held_out_part(stack, benchmarks)
    if part is stack:
        raise InputError(f"{part.task} is held out, so it is only scored. Choose a training task.")
    if part is not None:
        raise InputError(
            f"{part.task} is held out, so a Chain may not lead to it. Choose a training task."
        )
