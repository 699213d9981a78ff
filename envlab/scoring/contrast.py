"""Two sessions' scores, paired by task. The field names are those of `--json`."""

from enum import StrEnum
from typing import Any

from envlab import store
from envlab.core.errors import InputError
from envlab.scoring.pairs import paired
from envlab.scoring.results import (
    Conclusion,
    Difference,
    Disagreement,
    Figures,
    by_part,
    difference,
    figures,
    won_unequally,
)
from envlab.scoring.stress import StressPair, StressTable, foremost, side_by_side, stress_tables
from envlab.store import Arm, Database, Record
from envlab.store.arms import Played


class Basis(StrEnum):
    """What is compared. The first that both sessions have is the default."""

    HARNESSED = "harnessed"  # that arm after its last round, on held-out tasks
    HELD_OUT = "held-out"  # this and the next are of the policy before it learns
    TRAINING = "training"
    STRESS = "stress"  # the bare episodes of the stress tables


class Scores(Record):
    """All that one session has scored."""

    path: str
    played: dict[Basis, list[Played]]
    stressed: list[StressTable]


class Contrast(Record):
    """Every difference is the first session's figure minus the second's."""

    sessions: tuple[str, str]
    on: Basis
    difference: float
    low: float
    high: float
    tasks: int
    differing: int
    pairs: int  # of episodes, that are counted
    errors: int  # pairs that an error on either side took out
    finding: Conclusion
    steps: float | None
    sides: tuple[Figures, Figures]  # on the counted pairs, each with its own errors
    kinds: dict[str, Difference]
    recipes: dict[str, tuple[Any, Any]]  # the keys that differ
    parting: list[Disagreement]
    stress: list[StressPair]  # if both were stressed on the same side


def scores(db: Database) -> Scores:
    """Return a session's scores on each basis."""
    arms = store.arms.scores(db)
    last = [score for score in arms if score.round == arms[-1].round]
    harnessed, untaught = ([s for s in last if s.arm is arm] for arm in (Arm.HARNESSED, Arm.NONE))
    stressed = stress_tables(db)
    sides = filter(None, (foremost(stressed, held_out) for held_out in (True, False)))
    played = {
        Basis.HARNESSED: list[Played](harnessed),
        Basis.HELD_OUT: store.measurements.played(db, True) or list[Played](untaught),
        Basis.TRAINING: store.measurements.played(db, False),
        Basis.STRESS: [played for table in sides for played in table.played],
    }
    return Scores(path=str(db.path), played=played, stressed=stressed)


def contrast(
    left: Scores, right: Scores, on: Basis | None, recipes: dict[str, tuple[Any, Any]]
) -> Contrast:
    """Compare two sessions, or raise `InputError` if they share no scored task."""
    for basis in [on] if on else Basis:
        pairs = paired(left.played[basis], right.played[basis])
        if pairs:
            break
    else:
        raise InputError(_nothing_shared(left, right, on))
    first = [pair.first for pair in pairs]
    second = [pair.second for pair in pairs]
    if all(pair.failed for pair in pairs):
        raise InputError(_only_errors({left.path: first, right.path: second}))
    # A side keeps its own errors, to count them, and loses the partners of the other's.
    first_side = [pair.first for pair in pairs if not pair.failed or _failed(pair.first)]
    second_side = [pair.second for pair in pairs if not pair.failed or _failed(pair.second)]
    gap = by_part(difference, first, second)
    return Contrast(
        sessions=(left.path, right.path),
        on=basis,
        difference=gap["success"],
        low=gap["success_low"],
        high=gap["success_high"],
        tasks=gap["tasks"],
        differing=gap["differing"],
        pairs=gap["pairs"],
        errors=gap["errors"],
        finding=gap["finding"],
        steps=gap["steps"],
        sides=(figures(first_side), figures(second_side)),
        kinds=gap["kinds"],
        recipes=recipes,
        parting=won_unequally(first, second),
        stress=_stress_pairs(left, right, held_out_first=basis is not Basis.TRAINING),
    )


def _stress_pairs(left: Scores, right: Scores, held_out_first: bool) -> list[StressPair]:
    for held_out in (held_out_first, not held_out_first):
        first = foremost(left.stressed, held_out)
        second = foremost(right.stressed, held_out)
        if first and second:
            return side_by_side(first, second)
    return []


def _failed(episode: Played) -> bool:
    return episode.outcome == "error"


def _only_errors(sessions: dict[str, list[Played]]) -> str:
    counts = [f"{sum(map(_failed, played))} in {path}" for path, played in sessions.items()]
    return (
        f"Errors took out every episode that the two sessions share: {' and '.join(counts)}. "
        "Mend the cause, and score them again."
    )


def _nothing_shared(left: Scores, right: Scores, on: Basis | None) -> str:
    wanted = on or next((b for b in Basis if left.played[b] or right.played[b]), Basis.TRAINING)
    if not on and wanted is Basis.HARNESSED:
        wanted = Basis.HELD_OUT
    command = "eval" if wanted is Basis.HARNESSED else "score"
    flag = {Basis.HELD_OUT: " --held-out", Basis.STRESS: " --stress"}.get(wanted, "")
    if lacking := [scored.path for scored in (left, right) if not scored.played[wanted]]:
        cures = " and ".join(f"`envlab {command} {path}{flag}`" for path in lacking)
        return f"The two sessions share no scored task. Run {cures}."
    table = "[tasks]" if wanted in (Basis.TRAINING, Basis.STRESS) else "[eval]"
    return f"The two sessions have scored different tasks. Give both the same {table}."
