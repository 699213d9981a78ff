"""Stress tables as rows and sentences."""

from collections.abc import Sequence

from envlab.core.text import counted
from envlab.scoring.stress import StressPair, StressRow, StressTable
from envlab.store import Arm
from envlab.views.formatting import spaced
from envlab.views.tables import Table, figure_cells, success, won_of


def title(table: StressTable) -> str:
    """Say whose table it is."""
    who = f"{table.arm} after round {table.round}" if table.arm else "the policy"
    side = "held-out tasks and wordings" if table.held_out else "training tasks"
    return f"Stress of {who}, on {side}"


def headline(table: StressTable) -> str:
    """Say what the bare tasks have shown, and what hurts most."""
    said = [f"{title(table)}, in {counted(table.rollouts, 'rollout')}."]
    if not table.episodes:
        return f"{said[0]} Errors took out all of its {counted(table.errors, 'bare episode')}."
    said.append(f"It won {won_of(table)} of its bare episodes.")
    if not table.wins and not table.stress:
        said.append("So there is nothing to break yet. Teach it first, with `envlab eval`.")
    elif table.control.episodes:
        said.append(f"On new seeds of those tasks, it won {won_of(table.control)}.")
    if table.stress and (worst := table.stress[0]).drop > 0:
        said.append(f"The worst condition is {spaced(worst.name)}, at {success(worst)}.")
    elif table.stress:
        said.append("No condition did worse.")
    return " ".join(said)


def rows(table: StressTable) -> Table:
    """Return a row for each condition, the worst first."""
    return [
        {
            "Condition": spaced(row.name),
            "Won": figure_cells(row)["Won"] + _unproven(row),
            "Success (95%)": success(row),
            "Drop": f"{100 * row.drop:.0f}",
            "Advice mends": f"{row.advised_wins} of {row.advised}" if row.advised else "",
            "A loss": f"episode {row.losses[0]}" if row.losses else "",
        }
        for row in table.stress
    ]


def of_arms(every: Sequence[StressTable], round: int) -> dict[str, Table]:
    """Return the arms' table after a round by its title, if they were stressed."""
    tables = [table for table in every if table.held_out and table.round == round]
    tables.sort(key=lambda table: list(Arm).index(table.arm or Arm.NONE))
    said = "Under each arm's worst condition of each kind, on held-out tasks and wordings"
    return {said: by_arm} if (by_arm := _by_arm(tables)) else {}


def _by_arm(tables: Sequence[StressTable]) -> Table:
    kinds = dict.fromkeys(
        row.kind for table in tables for row in table.stress if "+" not in row.kind
    )
    found = [{"Condition": "bare", **{str(table.arm): success(table.control) for table in tables}}]
    for kind in kinds:
        cells = {
            str(table.arm): next((success(row) for row in table.stress if row.kind == kind), "")
            for table in tables
        }
        found.append({"Condition": spaced(kind), **cells})
    return found if kinds else []


def side_by_side(pairs: Sequence[StressPair], names: tuple[str, str]) -> Table:
    """Return two sessions' successes under each kind."""
    return [
        {
            "Condition": spaced(pair.kind),
            **{
                f"In {name}": won_of(row) + _unproven(row) if row else ""
                for name, row in zip(names, pair.rows, strict=True)
            },
        }
        for pair in pairs
    ]


def _unproven(row: StressRow) -> str:
    return f", {row.unproven} not shown winnable" if row.unproven else ""
