"""A policy's score, and the contrast of two sessions, as tables and sentences."""

from collections.abc import Sequence
from pathlib import Path

from envlab.core.text import cell, counted
from envlab.scoring.contrast import Basis, Contrast
from envlab.scoring.measuring import Measurement
from envlab.scoring.results import Conclusion
from envlab.views.formatting import spaced
from envlab.views.stress import side_by_side
from envlab.views.tables import Table, figure_cells, gap_cells, lost_pairs, span, success

BASES = {
    Basis.HARNESSED: "the harnessed arms, on held-out tasks",
    Basis.HELD_OUT: "the policies before learning, on held-out tasks",
    Basis.TRAINING: "the policies before learning, on training tasks",
    Basis.STRESS: "the bare episodes of their stress tables",
}
REASONS = 10  # the commonest, in a table
CITED = 3  # episodes of a weakness, in a table


def headline(found: Measurement) -> str:
    """Say how often the policy wins, on how much evidence, and in how many steps."""
    if not found.episodes:
        cause = f" Errors took out {counted(found.errors, 'episode')}, such as: {found.error}"
        return "There is no score." + (cause if found.errors else " No episode was played.")
    side = counted(found.tasks, "held-out task" if found.held_out else "training task")
    said = f"Success {success(found)}: won {found.wins} of {found.episodes} episodes of {side}."
    if found.steps is not None:
        won = "" if found.steps_to_win is None else f", and a win {found.steps_to_win:.1f}"
        said += f" An episode takes {found.steps:.1f} steps{won}."
    if found.errors:
        said += f" Not counted: {counted(found.errors, 'error')}, such as: {found.error}"
    return said


def sections(found: Measurement) -> dict[str, Table]:
    """Return each table of a score that has rows, by its title."""
    lost = found.episodes - found.wins
    tables = {
        "By task type": [{"Task type": k, **figure_cells(own)} for k, own in found.kinds.items()],
        "Why the verifier failed them": [
            {"Reason": reason.name, "Episodes": f"{reason.count} of {lost}"}
            for reason in found.reasons[:REASONS]
        ],
        "Weaknesses, in the episodes that were not won": [
            {
                "Weakness": spaced(weakness.name),
                "Shown by": f"{weakness.count} of {lost}",
                "Meaning": weakness.fact,
                "Episodes": " ".join(str(episode) for episode, _ in weakness.cites[:CITED]),
            }
            for weakness in found.weaknesses
        ],
    }
    return {title: rows for title, rows in tables.items() if rows}


def names(found: Contrast) -> tuple[str, str]:
    """Return short names for the two sessions."""
    one, other = (Path(path).stem for path in found.sessions)
    return (one, other) if one != other else ("A", "B")


def verdict(found: Contrast) -> str:
    """Say which session is better, if the evidence tells."""
    first, second = names(found)
    finding = {
        Conclusion.BETTER: f"{first} does better than {second}.",
        Conclusion.WORSE: f"{second} does better than {first}.",
        Conclusion.UNCLEAR: "There is no clear difference: the interval holds zero.",
        Conclusion.TOO_LITTLE: "There is too little evidence to tell them apart.",
    }
    said = [finding[found.finding]]
    if found.errors:
        first_side, second_side = found.sides
        said.append(lost_pairs(counted_pairs=found.pairs, errors=found.errors))
        errors = counted(first_side.errors, "error")
        said.append(f"{first} had {errors}, and {second} had {second_side.errors}.")
    points = span(found.difference, found.low, found.high, scale=100)
    said.append(f"In points, {first} minus {second} is {points}.")
    said.append(f"They differ on {found.differing} of {counted(found.tasks, 'shared task')}.")
    said.append(f"This compares {BASES[found.on]}.")
    return " ".join(said)


def contrast_sections(found: Contrast) -> dict[str, Table]:
    """Return each table of a contrast that has rows, but for the tasks on which they part."""
    both = names(found)
    tables = {
        "On the shared tasks and seeds": [
            {"Session": name, **figure_cells(own)}
            for name, own in zip(both, found.sides, strict=True)
        ],
        "Difference by task type": [
            {"Task type": kind, "Tasks": str(gap.tasks), **gap_cells(gap)}
            for kind, gap in found.kinds.items()
        ],
        "Under each one's worst condition of each kind": side_by_side(found.stress, both),
        "What differs in the recipes": [
            {"Key": key, **_by_name(both, [cell(value) or "none" for value in values])}
            for key, values in found.recipes.items()
        ],
    }
    return {title: rows for title, rows in tables.items() if rows}


def parting(found: Contrast) -> Table:
    """Return the tasks that the two win unequally, with an episode of each on one seed."""
    rows = []
    for disagreement in found.parting:
        pairs = zip(disagreement.wins, disagreement.episodes, strict=True)
        cells = [f"{wins}/{disagreement.n}, episode {episode}" for wins, episode in pairs]
        rows.append({"Task": disagreement.task, **_by_name(names(found), cells)})
    return rows


def _by_name(both: tuple[str, str], cells: Sequence[str]) -> dict[str, str]:
    return {f"In {name}": text for name, text in zip(both, cells, strict=True)}
