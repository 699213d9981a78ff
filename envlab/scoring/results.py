"""The comparison of the arms on held-out tasks. The field names are those of `--json`."""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from itertools import product
from statistics import fmean
from typing import Any

from envlab import store
from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.scoring.general import Retention, kept
from envlab.scoring.intervals import Estimate, mean_difference, mean_success
from envlab.scoring.pairs import counted_by_task, paired
from envlab.store import Arm, Database, Record, error_counts
from envlab.store.arms import Played, Score, Totals
from envlab.store.gradients import Gradient
from envlab.store.imitations import ImitationRun
from envlab.store.overview import WeaknessShare

# Below either, an interval that holds zero is put down to a lack of evidence.
FEWEST_TASKS = 10
FEWEST_DIFFERING = 6


class Conclusion(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"
    TOO_LITTLE = "too little evidence"


class Figures(Record):
    tasks: int
    episodes: int
    errors: int
    wins: int
    success: float | None
    low: float
    high: float
    steps: float | None
    steps_to_win: float | None
    wins_by_seed: list[int]


class ArmFigures(Totals, Figures):
    # Only the arm whose model is exported has these two.
    unconstrained: Figures | None = None
    general: Retention | None = None
    splits: dict[str, Figures]
    kinds: dict[str, Figures]


class CurvePoint(Figures):
    arm: Arm
    round: int
    lora: str | None
    # What the arm has cost up to here.
    rollouts: int
    updates: int  # of imitation


class Difference(Record):
    tasks: int
    differing: int
    pairs: int  # of episodes, that are counted
    errors: int  # pairs that an error on either side took out
    success: float | None
    success_low: float | None
    success_high: float | None
    steps: float | None
    steps_low: float | None
    steps_high: float | None
    finding: Conclusion


class ArmDifference(Difference):
    arm: Arm
    against: Arm
    splits: dict[str, Difference]
    kinds: dict[str, Difference]


class Comparison(Record):
    round: int
    arms: dict[Arm, ArmFigures]
    differences: list[ArmDifference]
    curves: list[CurvePoint]
    training: list[Gradient]
    imitation: list[ImitationRun]
    weaknesses: list[WeaknessShare]
    training_errors: int = 0  # episodes, of all arms and rounds


class Disagreement(Record):
    task: str
    wins: tuple[int, int]
    n: int
    episodes: tuple[int, int]  # of one seed on which the two arms differ


def comparison(db: Database) -> Comparison:
    """Compare the arms in the newest round that is scored, with a curve through all rounds."""
    scores = sorted(store.arms.scores(db), key=lambda s: (s.round, list(Arm).index(s.arm)))
    last = max((score.round for score in scores), default=0)
    now = grouped((score for score in scores if score.round == last), lambda score: score.arm)
    others = [arm for arm in now if arm is not Arm.HARNESSED]
    pairs = [*product([Arm.HARNESSED], others), *product(others, [Arm.NONE])]
    imitation = store.imitations.current(db)
    return Comparison(
        round=last,
        arms={arm: _arm_figures(db, arm, last, own) for arm, own in now.items()},
        differences=[
            ArmDifference(arm=arm, against=other, **by_part(difference, now[arm], now[other]))
            for arm, other in pairs
            if arm is not other and arm in now and other in now
        ],
        curves=[
            _curve_point(db, arm, round, own, imitation)
            for (round, arm), own in grouped(scores, lambda s: (s.round, s.arm)).items()
        ],
        training=store.gradients.current(db),
        imitation=imitation,
        weaknesses=store.overview.weaknesses_by_round(db),
        training_errors=error_counts.in_training(db),
    )


def _curve_point(
    db: Database, arm: Arm, round: int, scores: Sequence[Score], imitation: list[ImitationRun]
) -> CurvePoint:
    totals = store.arms.totals(db, arm, round)
    return CurvePoint(
        arm=arm,
        round=round,
        lora=scores[0].lora,
        rollouts=totals.rigging + totals.training,
        updates=sum(run.updates for run in imitation if run.arm is arm and run.round <= round),
        **dict(figures(scores)),
    )


def _arm_figures(db: Database, arm: Arm, round: int, scores: Sequence[Played]) -> ArmFigures:
    unconstrained = store.outside.unconstrained(db, arm, round)
    answers = store.outside.answers(db, arm, round)
    return ArmFigures(
        **by_part(figures, scores),
        **dict(store.arms.totals(db, arm, round)),
        unconstrained=figures(unconstrained) if unconstrained else None,
        general=kept(answers) if answers else None,
    )


def figures(episodes: Sequence[Played]) -> Figures:
    """Summarise one policy's episodes. Each task weighs the same."""
    counted = [episode for episode in episodes if episode.outcome != "error"]
    tasks = grouped(counted, lambda episode: episode.task).values()
    rates = [Rate.of(episode.outcome for episode in task) for task in tasks]
    wins = [episode for episode in counted if episode.outcome == "won"]
    seeds = sorted({episode.seed for episode in episodes})
    details = {
        "steps": _mean(fmean(episode.length for episode in task) for task in tasks),
        "steps_to_win": _mean(win.length for win in wins),
        "wins_by_seed": [sum(win.seed == seed for win in wins) for seed in seeds],
    }
    return rate_figures(rates, errors=len(episodes) - len(counted)).model_copy(update=details)


def rate_figures(tasks: Sequence[Rate], errors: int) -> Figures:
    """Summarise tasks of which only the wins are known."""
    success = mean_success(tasks)
    total = Rate.pooled(tasks)
    return Figures(
        tasks=sum(task.n > 0 for task in tasks),
        episodes=total.n,
        errors=errors,
        wins=total.wins,
        success=success.mean if success else None,
        low=success.low if success else 0.0,
        high=success.high if success else 1.0,
        steps=None,
        steps_to_win=None,
        wins_by_seed=[],
    )


def difference(first: Sequence[Played], second: Sequence[Played]) -> Difference:
    """Return how much more `first` wins than `second`, and how many more steps it takes."""
    pairs = paired(first, second)
    counted = [pair for pair in pairs if not pair.failed]
    tasks = counted_by_task(pairs).values()
    leads = [fmean(pair.lead for pair in task) for task in tasks]
    success = mean_difference(leads, widest=1.0)
    differing = sum(lead != 0 for lead in leads)

    more_steps = [fmean(pair.first.length - pair.second.length for pair in task) for task in tasks]
    lengths = [max(pair.first.length, pair.second.length) for pair in counted]
    steps = mean_difference(more_steps, widest=max([1, *lengths]))
    return Difference(
        tasks=len(tasks),
        differing=differing,
        pairs=len(counted),
        errors=len(pairs) - len(counted),
        success=success.mean if success else None,
        success_low=success.low if success else None,
        success_high=success.high if success else None,
        steps=steps.mean if steps else None,
        steps_low=steps.low if steps else None,
        steps_high=steps.high if steps else None,
        finding=_finding(success, tasks=len(tasks), differing=differing),
    )


def _finding(success: Estimate | None, tasks: int, differing: int) -> Conclusion:
    """The interval alone says whether one side is better."""
    if success and success.low > 0:
        return Conclusion.BETTER
    if success and success.high < 0:
        return Conclusion.WORSE
    if tasks < FEWEST_TASKS or differing < FEWEST_DIFFERING:
        return Conclusion.TOO_LITTLE
    return Conclusion.UNCLEAR


def disagreements(db: Database, arm: Arm, other: Arm) -> list[Disagreement]:
    """Return the tasks that two arms win unequally in the newest round."""
    scores = store.arms.scores(db)
    mine, theirs = (
        [s for s in scores if (s.arm, s.round) == (a, scores[-1].round)] for a in (arm, other)
    )
    return won_unequally(mine, theirs)


def won_unequally(first: Sequence[Played], second: Sequence[Played]) -> list[Disagreement]:
    """Return the tasks that two policies win unequally, best for the first one first."""
    found = []
    for task, pairs in counted_by_task(paired(first, second)).items():
        first_wins = sum(pair.first.outcome == "won" for pair in pairs)
        second_wins = sum(pair.second.outcome == "won" for pair in pairs)
        if first_wins == second_wins:
            continue
        lead = 1 if first_wins > second_wins else -1
        shown = next(pair for pair in pairs if pair.lead == lead)
        found.append(
            Disagreement(
                task=task,
                wins=(first_wins, second_wins),
                n=len(pairs),
                episodes=(shown.first.episode, shown.second.episode),
            )
        )
    return sorted(found, key=lambda task: task.wins[1] - task.wins[0])


def by_part(measure: Callable[..., Record], *arms: Sequence[Played]) -> dict[str, Any]:
    """Return a measure's fields for all tasks, and the measure for each split and each kind."""

    def by(part: Callable[[Played], str]) -> dict[str, Record]:
        names = sorted(set(map(part, arms[0])) - {""})
        return {n: measure(*([s for s in arm if part(s) == n] for arm in arms)) for n in names}

    return {**dict(measure(*arms)), "splits": by(lambda s: s.split), "kinds": by(lambda s: s.kind)}


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None
