"""The comparison of the arms as tables and sentences."""

from collections.abc import Callable
from typing import Literal

from envlab.core.groups import grouped
from envlab.core.rate import Rate, decimals_apart, percentage
from envlab.core.text import counted
from envlab.scoring.results import (
    ArmDifference,
    ArmFigures,
    Comparison,
    Conclusion,
    CurvePoint,
    Difference,
    Figures,
    rate_figures,
)
from envlab.store import Arm
from envlab.views.formatting import with_errors
from envlab.views.plots import commonest_weaknesses

Table = list[dict[str, str]]  # each row's cells, by the column's title
ROUNDS = 10  # the last ones, as columns


def sections(found: Comparison) -> dict[str, Table]:
    """Return each table that has rows, by its title."""
    tables = {
        f"Held-out tasks after round {found.round}": _arms(found),
        "Differences, paired by task": [
            {"Paired": f"{gap.arm} – {gap.against}", **gap_cells(gap)} for gap in found.differences
        ],
        "By round": _rounds(found),
        "Cost by round, as rollouts + updates so far": _costs(found),
        "Tasks with each weakness, as each round began": _weaknesses(found),
        "Imitation": _imitation(found),
        "GRPO": _grpo(found),
        "LoRAs that were scored": [
            {"Round": str(p.round), "Arm": p.arm, "Won": _won(p), "LoRA": p.lora}
            for p in found.curves
            if p.lora
        ],
        "By split": _parts(found, "splits", "Split"),
        "By task type": _parts(found, "kinds", "Task type"),
    }
    return {title: rows for title, rows in tables.items() if rows}


def sentences(found: Comparison) -> list[str]:
    """Say what the evidence shows, and what limits it."""
    said = [_sentence(gap) for gap in found.differences if gap.arm is Arm.HARNESSED]
    for name, arm in found.arms.items():
        if name is not Arm.NONE and not (arm.skills or arm.lora):
            said.append(f"{name} found nothing to learn from, so it plays as none does.")
        said += outside(name, arm)
    for point in found.curves:
        if point.errors:
            errors = counted(point.errors, "held-out episode")
            said.append(f"{point.arm}, round {point.round}: errors took out {errors}.")
    if found.training_errors:
        said.append(f"Errors took out {counted(found.training_errors, 'training episode')}.")
    return said


def outside(name: str, arm: ArmFigures) -> list[str]:
    """Say how an arm's model does outside of envlab, if that was measured."""
    said = []
    if free := arm.unconstrained:
        said.append(f"With no constraint on its tokens, {name} wins {won_of(free)}.")
    if (general := arm.general) and general.base:
        questions = counted(general.questions, "general question")
        said.append(
            f"Its base model answers {general.base} of {questions}. "
            f"Of those, {name} still answers {Rate(general.kept, general.base)}."
        )
    elif general:
        said.append(f"Its base model answers no general question, so {name} had none to keep.")
    return said


def _arms(found: Comparison) -> Table:
    return [
        {
            "Arm": name,
            **figure_cells(arm),
            "Wins by seed": " ".join(map(str, arm.wins_by_seed)),
            "Rollouts": str(arm.rigging + arm.training),
            **({"Skills": str(arm.skills)} if arm.learner == "skills" else {}),
        }
        for name, arm in found.arms.items()
    ]


def _rounds(found: Comparison) -> Table:
    return _by_round(found, lambda point: with_errors(success(point), point.errors))


def _costs(found: Comparison) -> Table:
    if not found.imitation:
        return []
    return _by_round(found, lambda point: f"{point.rollouts} + {point.updates}")


def _by_round(found: Comparison, cell: Callable[[CurvePoint], str]) -> Table:
    cells = {(point.round, point.arm): cell(point) for point in found.curves}
    rows = [
        {"Round": str(round), **{str(arm): cells.get((round, arm), "") for arm in found.arms}}
        for round in dict.fromkeys(round for round, _ in cells)
    ]
    return rows if len(rows) > 1 else []


def _weaknesses(found: Comparison) -> Table:
    return [
        {"Weakness": name, **{str(s.round): f"{s.tasks}/{s.observed}" for s in shares[-ROUNDS:]}}
        for name, shares in commonest_weaknesses(found).items()
    ]


def _parts(found: Comparison, by: Literal["splits", "kinds"], title: str) -> Table:
    """Return a row for each part and arm, set against `original` where it can be."""
    parts = dict.fromkeys(part for arm in found.arms.values() for part in getattr(arm, by))
    gaps = sorted(found.differences, key=lambda gap: gap.against is not Arm.ORIGINAL)
    rows = []
    for part in parts if len(parts) > 1 else ():
        for name, arm in found.arms.items():
            against = dict.fromkeys(("Against", "Points (95%)", "Steps (95%)") if gaps else (), "")
            if (gap := next((g for g in gaps if g.arm is name), None)) and part in getattr(gap, by):
                against = {"Against": gap.against, **gap_cells(getattr(gap, by)[part])}
            if figures := getattr(arm, by).get(part):
                rows.append({title: part, "Arm": name, **figure_cells(figures), **against})
    return rows


def _imitation(found: Comparison) -> Table:
    return [
        {
            "Arm": arm,
            "Updates": str(sum(run.updates for run in runs)),
            "Labels": str(sum(run.labels for run in runs)),
            "Latest loss": f"{runs[-1].loss:.3f}",
            "LoRA": runs[-1].run,
        }
        for arm, runs in grouped(found.imitation, lambda run: run.arm).items()
    ]


def _grpo(found: Comparison) -> Table:
    return [
        {
            "LoRA": run,
            "Steps": str(len(steps)),
            "Won while training": _over_steps([Rate(step.wins, step.n) for step in steps]),
            "Groups with a gradient": _over_steps(
                [Rate(step.useful, step.groups) for step in steps]
            ),
        }
        for run, steps in grouped(found.training, lambda step: step.run).items()
    ]


def _over_steps(steps: list[Rate]) -> str:
    """The episodes of one step share their stacks and their LoRA, so it counts as a task does."""
    found = rate_figures(steps, errors=0)
    return won_of(found)


def won_of(own: Figures) -> str:
    """Return the wins with their rate, as in `3/4 = 75% (30–95%)`."""
    if _tasks_weigh_in(own):
        return f"{_won(own)}, or {success(own)}"
    return f"{_won(own)} = {success(own)}"


def figure_cells(own: Figures) -> dict[str, str]:
    """Return wins, success and steps, by their columns' titles."""
    steps = "" if own.steps is None else f"{own.steps:.1f}"
    return {"Won": _won(own), "Success (95%)": success(own), "Steps": steps}


def _won(own: Figures) -> str:
    return with_errors(f"{own.wins}/{own.episodes}", own.errors)


def success(own: Figures) -> str:
    """Return a success rate with its interval."""
    if own.success is None:
        return "no rollouts"
    said = percentage(own.success, own.low, own.high)
    return f"{said} by task" if _tasks_weigh_in(own) else said


def _tasks_weigh_in(own: Figures) -> bool:
    """Each task weighs the same. With unequal episodes, success is not the wins over those."""
    return own.success is not None and abs(own.success - own.wins / own.episodes) >= 0.005


def _sentence(gap: ArmDifference) -> str:
    if gap.finding is Conclusion.TOO_LITTLE or gap.success is None:
        said = (
            f"There is too little evidence to tell {gap.arm} from {gap.against}: "
            f"they differ on {gap.differing} of {gap.tasks} tasks."
        )
    elif gap.finding is Conclusion.UNCLEAR:
        said = (
            f"There is no clear difference between {gap.arm} and {gap.against}: "
            "the interval holds zero."
        )
    else:
        points = abs(100 * gap.success)
        said = f"{gap.arm} does {gap.finding} than {gap.against}, by {points:.1f} points."
    if gap.errors:
        said += f" {lost_pairs(counted_pairs=gap.pairs, errors=gap.errors)}"
    return said


def lost_pairs(counted_pairs: int, errors: int) -> str:
    """Say what errors have taken out of a difference. It follows the finding."""
    return (
        f"But errors took out {errors} of {counted(counted_pairs + errors, 'pair')} of episodes, "
        "and the finding says nothing of those."
    )


def gap_cells(gap: Difference) -> dict[str, str]:
    """Return the differences in success and in steps, by their columns' titles."""
    points = span(gap.success, gap.success_low, gap.success_high, scale=100)
    return {
        "Points (95%)": with_errors(points or "no pairs", gap.errors),
        "Steps (95%)": span(gap.steps, gap.steps_low, gap.steps_high, scale=1),
    }


def span(mean: float | None, low: float | None, high: float | None, scale: int) -> str:
    """Return a difference with its interval, or nothing if no pair was counted."""
    if mean is None or low is None or high is None:
        return ""
    form = f"+.{decimals_apart(scale * low, scale * high, least=1)}f"
    return f"{scale * mean:{form}} ({scale * low:{form}} to {scale * high:{form}})"
