"""Deals a round's demonstrations into updates, most of them where the policy goes wrong."""

import random
from dataclasses import dataclass
from itertools import cycle, islice

from envlab.core.groups import grouped
from envlab.learners.imitation.demonstrations import Demonstration
from envlab.loop.lesson import deal

Batch = list[int]  # the episodes of one update
MOST_A_MISTAKE = 4  # demonstrations in a pass, for each stack with a mistake


@dataclass(frozen=True)
class Teachable:
    """A stack's demonstrations."""

    demonstrations: list[Demonstration]
    weight: float
    verbs: frozenset[str] = frozenset()  # of their labels
    is_known: bool = False  # whether the policy has played them just as they are labelled


def batches(
    stacks: list[Teachable], tasks: int, passes: int, size: int, rng: random.Random
) -> list[Batch]:
    """Return the updates. A pass has a demonstration for each task, or fewer if most are known.

    Known ones fill up to half of a pass. Without them, the model would unlearn one choice as it
    learns the other.
    """
    stacks = [stack for stack in stacks if stack.demonstrations]
    unknown = [stack for stack in stacks if not stack.is_known]
    known = [stack for stack in stacks if stack.is_known]
    total = min(tasks, MOST_A_MISTAKE * len(unknown)) if known else tasks
    contrasts = min(len(known), total // 2)
    quotas = deal(total - contrasts, [stack.weight for stack in unknown])
    streams = [cycle(stack.demonstrations) for stack in unknown]
    order: list[Demonstration] = []
    for _ in range(passes):
        dealt = [(stack, stack.demonstrations[0]) for stack in rng.sample(known, contrasts)]
        for stack, stream, quota in zip(unknown, streams, quotas, strict=True):
            dealt += [(stack, demonstration) for demonstration in islice(stream, quota)]
        order += _evenly_mixed(dealt, rng)
    return [
        [episode for demonstration in order[start : start + size] for episode in demonstration]
        for start in range(0, len(order), size)
    ]


def _evenly_mixed(
    dealt: list[tuple[Teachable, Demonstration]], rng: random.Random
) -> list[Demonstration]:
    """Shuffle them so that each update has each way of acting in about its share.

    An update with too much of one way mostly learns how common that is, and not when it is right.
    """
    placed = []
    for alike in grouped(rng.sample(dealt, len(dealt)), lambda pair: pair[0].verbs).values():
        offset = rng.random()
        placed += [((n + offset) / len(alike), own) for n, (_, own) in enumerate(alike)]
    return [demonstration for _, demonstration in sorted(placed)]
