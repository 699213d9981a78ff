"""How a policy does under stress. The field names are those of `--json`."""

from collections.abc import Sequence

from envlab import store
from envlab.core.groups import grouped
from envlab.harness.stack import Stack
from envlab.scoring.results import Figures, figures
from envlab.store import Arm, Database, Record
from envlab.store.arms import Played
from envlab.store.stresses import StressPart, StressResult

BARE = "bare"


class StressRow(Figures):
    name: str
    kind: str
    drop: float  # the bare tasks' success, minus its own
    stack: Stack | None  # on which the policy has lost
    losses: list[int]  # episodes. The first is of `stack`
    unproven: int  # losses that are not counted, since no win was found there
    advised: int  # losses that were played again with a line of advice
    advised_wins: int


class StressTable(Figures):
    """Its own figures are of the bare tasks, as they were first played."""

    arm: Arm | None  # None for the untaught policy
    round: int | None
    held_out: bool  # tasks and wordings
    rollouts: int
    played: list[Played]  # each task's first bare episode
    control: Figures  # the tasks that it had won, bare and on new seeds
    stress: list[StressRow]  # the worst first


class StressPair(Record):
    """Two tables' rows of one kind."""

    kind: str
    rows: tuple[StressRow | None, StressRow | None]


def stress_tables(db: Database) -> list[StressTable]:
    """Return all of a session's tables: those of training tasks first, and then by round."""
    by_table = grouped(store.stresses.every(db), lambda own: (own.held_out, own.round, own.arm))
    return [_table(db, results) for results in by_table.values()]


def foremost(every: Sequence[StressTable], held_out: bool) -> StressTable | None:
    """Return one side's table of the session's best model: `harnessed`, or else the newest."""
    own = [table for table in every if table.held_out == held_out]
    return max(own, key=lambda table: (table.round or 0, table.arm is Arm.HARNESSED), default=None)


def side_by_side(first: StressTable, second: StressTable) -> list[StressPair]:
    """Pair two tables' rows by kind, in the order of the first."""
    left = {row.kind: row for row in first.stress}
    right = {row.kind: row for row in second.stress}
    return [StressPair(kind=kind, rows=(left.get(kind), right.get(kind))) for kind in left | right]


def _table(db: Database, results: list[StressResult]) -> StressTable:
    parts = grouped(results, lambda result: result.part)
    measured = grouped(parts.get(StressPart.MEASURE, []), lambda result: result.name)
    advised = grouped(parts.get(StressPart.ADVICE, []), lambda result: result.name)
    control = _figures(measured.pop(BARE, []))
    rows = [_row(db, own, advised.get(name, []), control) for name, own in measured.items()]
    rows.sort(key=_worst_first)
    by_task = grouped(parts[StressPart.REFERENCE], lambda result: result.task)
    played = [_played(own[0]) for own in by_task.values()]
    return StressTable(
        arm=results[0].arm,
        round=results[0].round,
        held_out=results[0].held_out,
        rollouts=len(results),
        played=played,
        control=control,
        stress=rows,
        **dict(figures(played)),
    )


def _worst_first(row: StressRow) -> tuple[bool, float, float]:
    """Of rows that are as bad, one that advice mends is the clearer finding."""
    return row.success is None, row.success or 0.0, -row.advised_wins / max(1, row.advised)


def _row(
    db: Database, results: list[StressResult], advised: list[StressResult], control: Figures
) -> StressRow:
    counted = [own for own in results if own.proven or own.outcome in ("won", "error")]
    found = _figures(counted)
    mended = [own for own in advised if own.outcome == "won"]
    losses = [own for own in counted if own.outcome in ("lost", "truncated")]
    losses.sort(key=lambda loss: all(own.stack != loss.stack for own in mended))
    is_known = control.success is not None and found.success is not None
    return StressRow(
        name=results[0].name,
        kind=results[0].kind,
        drop=(control.success or 0.0) - (found.success or 0.0) if is_known else 0.0,
        stack=store.stacks.load(db, losses[0].stack) if losses else None,
        losses=[loss.episode for loss in losses],
        unproven=len(results) - len(counted),
        advised=sum(own.outcome != "error" for own in advised),
        advised_wins=len(mended),
        **dict(found),
    )


def _figures(results: Sequence[StressResult]) -> Figures:
    return figures(list(map(_played, results)))


def _played(result: StressResult) -> Played:
    return Played(
        kind="",
        seed=0,
        episode=result.episode,
        split=result.split,
        task=result.task,
        outcome=result.outcome,
        length=result.length,
    )
