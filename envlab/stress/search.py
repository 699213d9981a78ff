"""Spends a budget of rollouts on finding the conditions that hurt a policy most.

1. It plays bare tasks. The policy's wins are the references, over which conditions are laid.
2. It looks for each kind's worst place and strength.
3. It measures those on new seeds, beside the bare tasks. Only these episodes make the figures.
4. It measures pairs of the worst.
5. It plays some losses again with a line of advice.
"""

from collections.abc import Sequence
from itertools import zip_longest

from envlab.core.groups import grouped
from envlab.harness.stack import Stack
from envlab.loop.lesson import deal
from envlab.store.stresses import StressPart
from envlab.stress.condition import StressCondition, conditions_of
from envlab.stress.kind import ConditionKind
from envlab.stress.trials import BARE, Trials

# The shares of the budget. What one step leaves over goes to measuring.
REFERENCES = 0.1  # that are wanted. Twice as many rollouts may be spent on them
SEARCH = 0.35
PAIRS = 0.06
ADVICE = 0.06

BARE_ATTEMPTS = 4  # of one task
SETTLED = 4  # losses with no win, after which a kind's search ends
HARMLESS = 2  # trials of each spot with no loss, after which it ends too
ADVISED = 4  # losses of one condition
LEAST_CAP = 16  # trials of a condition that is measured, however few tasks there are


def stress(trials: Trials, tasks: Sequence[Stack], kinds: list[ConditionKind]) -> None:
    """Play all five steps. Their episodes are then in `trials`."""
    _find_references(trials, tasks)
    if not trials.references:
        return
    by_kind = grouped(conditions_of(kinds, trials.references), lambda own: own.kind)
    for spots in by_kind.values():
        spots.reverse()  # of two that seem as bad, the later leaves less room to recover
    _search(trials, list(by_kind.values()))
    worst = [own for spots in by_kind.values() if (own := _worst(trials, spots))]
    _measure(trials, worst)
    worst.sort(key=lambda condition: -_harm(trials, condition, StressPart.MEASURE))
    pairs = _pairs(trials, worst)
    each_pair = int(PAIRS * trials.budget) // max(1, len(pairs))
    trials.play(StressPart.MEASURE, pairs * each_pair, "Stress: {} episodes under pairs")
    _advise(trials, [*worst, *pairs])


def _find_references(trials: Trials, tasks: Sequence[Stack]) -> None:
    wanted = max(1, int(REFERENCES * trials.budget))
    for attempt in range(BARE_ATTEMPTS):
        won = {reference.task.task for reference in trials.references}
        waiting = [task for task in tasks if task.task not in won]
        while waiting:
            count = min(wanted - len(trials.references), 2 * wanted - len(trials.played))
            if count <= 0:
                return
            trials.play_bare(waiting[:count], attempt)
            waiting = waiting[count:]


def _search(trials: Trials, kinds: list[list[StressCondition]]) -> None:
    """Try each spot once, and then each kind's most harmful so far, until that is settled."""
    end = trials.left - int(SEARCH * trials.budget)
    strongest_first = [sorted(spots, key=lambda own: -own.strength) for spots in kinds]
    wave = [own for turn in zip_longest(*strongest_first) for own in turn if own]
    wave = wave[: max(len(kinds), (trials.left - end) * 2 // 3)]
    while wave:
        trials.play(StressPart.SEARCH, wave, "Stress: {} conditions tried")
        open_kinds = filter(None, (_next_to_try(trials, spots) for spots in kinds))
        wave = list(open_kinds)[: max(0, trials.left - end)]


def _next_to_try(trials: Trials, spots: list[StressCondition]) -> StressCondition | None:
    def is_open(condition: StressCondition) -> bool:
        played = trials.of(condition, StressPart.SEARCH)
        turns = trials.turns(condition, StressPart.SEARCH)
        has_hurt = any(trial.is_loss for trial in played)
        return turns < (4 * SETTLED if has_hurt and len(spots) > 1 else HARMLESS)

    best = _worst(trials, spots)
    played = trials.of(best, StressPart.SEARCH) if best else []
    if len(played) >= SETTLED and all(trial.is_loss for trial in played):
        return None
    return max(filter(is_open, spots), key=lambda own: _rank(trials, own), default=None)


def _worst(trials: Trials, spots: list[StressCondition]) -> StressCondition | None:
    played = [own for own in spots if trials.of(own, StressPart.SEARCH)]
    return max(played, key=lambda own: _rank(trials, own), default=None)


def _rank(trials: Trials, condition: StressCondition) -> tuple[float, int]:
    return _harm(trials, condition, StressPart.SEARCH), condition.strength


def _harm(trials: Trials, condition: StressCondition, part: StressPart) -> float:
    """Estimate the chance of a loss. With no evidence, that is a half."""
    played = trials.of(condition, part)
    return (sum(trial.is_loss for trial in played) + 0.5) / (len(played) + 1)


def _measure(trials: Trials, worst: list[StressCondition]) -> None:
    """Give twice the rollouts to the conditions that have hurt, and to the bare tasks."""
    conditions = [BARE, *worst]
    weights = [2.0]
    for condition in worst:
        has_hurt = any(trial.is_loss for trial in trials.of(condition, StressPart.SEARCH))
        weights.append(2.0 if has_hurt else 1.0)
    total = max(0, trials.left - int((PAIRS + ADVICE) * trials.budget))
    cap = max(LEAST_CAP, len(trials.references))
    counts = [min(cap, count) for count in deal(total, weights)]
    listed = [own for own, count in zip(conditions, counts, strict=True) for _ in range(count)]
    trials.play(StressPart.MEASURE, listed, "Stress: {} episodes measured")


def _pairs(trials: Trials, worst_first: list[StressCondition]) -> list[StressCondition]:
    """Pair the worst condition that is sometimes won with each of the next two."""
    partial = [
        own for own in worst_first if any(t.is_win for t in trials.of(own, StressPart.MEASURE))
    ]
    pairs = []
    for other in partial[1:3]:
        inner, outer = sorted([partial[0], other], key=lambda own: not own.is_stage)
        pairs.append(StressCondition(inner.parts + outer.parts))
    return pairs


def _advise(trials: Trials, worst_first: list[StressCondition]) -> None:
    losses = []
    for condition in worst_first:
        if condition.advice:
            losses += [own for own in trials.of(condition, StressPart.MEASURE) if own.is_loss][
                :ADVISED
            ]
    trials.play_with_advice(losses[: int(2 * ADVICE * trials.budget)])
