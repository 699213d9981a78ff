"""Deals a round's demonstrations into updates, most of them where the policy goes wrong."""

import math
import random
from collections import Counter
from dataclasses import dataclass
from itertools import cycle, islice

from envlab.core.groups import grouped
from envlab.learners.imitation.demonstrations import Demonstration
from envlab.loop.lesson import deal

Batch = list[int]  # the episodes of one update
MOST_A_MISTAKE = 5  # demonstrations in a pass, for each stack with a mistake
KNOWN = 0.6  # of a pass, at most
RIVALS = 2 / 3  # of the known stacks in a pass, at most. The rest keep the other lessons alive
MOST_A_RIVAL = 2  # times in a pass


@dataclass(frozen=True)
class Teachable:
    """A stack's demonstrations."""

    demonstrations: list[Demonstration]
    weight: float
    verbs: frozenset[str] = frozenset()  # of their labels
    mistaken: frozenset[str] = frozenset()  # verbs that the policy took in place of a label's
    words: frozenset[str] = frozenset()  # that were shown
    is_known: bool = False  # whether the policy has played them just as they are labelled


def batches(
    stacks: list[Teachable], tasks: int, passes: int, size: int, rng: random.Random
) -> list[Batch]:
    """Return the updates. A pass has a demonstration for each task, or fewer if most are known.

    Known ones fill part of a pass. Without them, the model would unlearn one choice as it learns
    the other.
    """
    stacks = [stack for stack in stacks if stack.demonstrations]
    unknown = [stack for stack in stacks if not stack.is_known]
    known = [stack for stack in stacks if stack.is_known]
    total = min(tasks, MOST_A_MISTAKE * len(unknown)) if known else tasks
    contrasts = min(len(known), round(KNOWN * total))
    quotas = deal(total - contrasts, [stack.weight for stack in unknown])
    streams = [cycle(stack.demonstrations) for stack in unknown]
    order: list[Demonstration] = []
    for _ in range(passes):
        dealt = []
        for stack, stream, quota in zip(unknown, streams, quotas, strict=True):
            dealt += [(stack, demonstration) for demonstration in islice(stream, quota)]
        chosen = _contrasts([stack for stack, _ in dealt], known, contrasts, rng)
        dealt = [(stack, stack.demonstrations[0]) for stack in chosen] + dealt
        order += _evenly_mixed(dealt, rng)
    return [
        [episode for demonstration in order[start : start + size] for episode in demonstration]
        for start in range(0, len(order), size)
    ]


def rate_share(updates: int, tasks: int, passes: int, size: int) -> float:
    """Return the share of the learning rate for a round with so many updates.

    Muon's steps do not shrink with the loss. A few of full length break more than they mend.
    """
    most = math.ceil(passes * tasks / size)
    return math.sqrt(updates / max(1, most))


def _contrasts(
    mistakes: list[Teachable], known: list[Teachable], count: int, rng: random.Random
) -> list[Teachable]:
    """Return known stacks: first a rival for each mistake, and then any.

    In a rival, what the policy did by mistake is right. With one for each mistake, a model gains
    nothing by shifting the odds of the two choices, and has to find what tells them apart.
    """
    uses = Counter[int]()
    for mistake in rng.sample(mistakes, len(mistakes)):
        wrong = mistake.mistaken - mistake.verbs
        rivals = [n for n, own in enumerate(known) if own.verbs & wrong and uses[n] < MOST_A_RIVAL]
        if rivals and uses.total() < RIVALS * count:
            uses[max(rivals, key=lambda n: _likeness(mistake.words, known[n].words))] += 1
    others = [number for number in range(len(known)) if not uses[number]]
    uses.update(rng.sample(others, count - uses.total()))
    return [known[number] for number in uses.elements()]


def _likeness(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(1, len(first | second))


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
