"""An episode's steps, cut to the room that a prompt has for them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate

from envlab.core.records import Action

Count = Callable[[str], int]
REFILL = 0.75  # of the room is left in use after a cut, so that the prompt's start stays cached
LEFT_OUT = "[left out]"


@dataclass(frozen=True)
class PromptStep:
    """`menu` lists the actions that were offered before it."""

    action: Action
    written: str  # the action as the model writes it
    seen: str
    menu: str = ""
    thought: str = ""
    said: str = ""


def cost(step: PromptStep, count: Count, marks: int) -> int:
    """Return a step's tokens, with `marks` for what stands around it."""
    texts = step.written, step.seen, step.menu, step.thought, step.said
    return marks + sum(count(text) for text in texts if text)


def shorten(steps: list[PromptStep], room: int, count: Count, marks: int) -> list[PromptStep]:
    """Return the steps that fit. Old menus and thoughts go first, then observations, then actions.

    The cuts of earlier turns are made again, so a prompt only grows until the room is full.
    """
    plain = [replace(step, menu="", thought="") for step in steps]
    brief = [min(step, replace(step, seen=LEFT_OUT), key=lambda s: len(s.seen)) for step in plain]
    full, fewer, least = (
        [0, *accumulate(cost(step, count, marks) for step in form)]
        for form in (steps, plain, brief)
    )
    # How many of the oldest steps have lost everything, their observation, their menu.
    dropped = unseen = stripped = 0

    def used(n: int) -> int:
        kept = least[unseen] - least[dropped] + fewer[stripped] - fewer[unseen]
        return kept + full[n] - full[stripped]

    for n in range(1, len(steps) + 1):
        if used(n) > room:
            stripped = n
            while used(n) > REFILL * room and unseen < n - 1:
                unseen += 1
            target = REFILL * room if used(n) > room else room
            while used(n) > target and dropped < unseen:
                dropped += 1
    return [*brief[dropped:unseen], *plain[unseen:stripped], *steps[stripped:]]
