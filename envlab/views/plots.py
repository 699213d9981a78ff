"""The comparison of the arms as curves."""

from dataclasses import dataclass
from typing import NamedTuple

from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.core.text import counted
from envlab.scoring.results import Comparison
from envlab.store import Arm
from envlab.store.overview import WeaknessShare
from envlab.views.formatting import spaced

WEAKNESSES = 6  # that are shown


class Point(NamedTuple):
    x: int  # from 1
    rate: float
    low: float
    high: float


@dataclass(frozen=True)
class Line:
    name: str
    points: list[Point]
    arm: Arm | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    lines: list[Line]
    note: str = ""  # on the episodes that errors took out

    @property
    def ticks(self) -> range:
        last = max(point.x for line in self.lines for point in line.points)
        return range(1, last + 1, last // 12 + 1)

    @property
    def last(self) -> int:
        return self.ticks.stop - 1


def plots(found: Comparison) -> list[Plot]:
    """Return each plot that has lines. GRPO's steps are counted on through the rounds."""
    scored = [
        (point.arm, Point(point.round, point.success, point.low, point.high))
        for point in found.curves
        if point.success is not None
    ]
    held_out = [
        Line(arm, [point for _, point in own], arm)
        for arm, own in grouped(scored, lambda point: point[0]).items()
    ]
    weaknesses = [
        Line(name, [_point(share.round, Rate(share.tasks, share.observed)) for share in shares])
        for name, shares in commonest_weaknesses(found).items()
    ]
    training = [
        Line(steps[-1].run, [_point(n, Rate(s.wins, s.n)) for n, s in enumerate(steps, 1)], arm)
        for arm, steps in grouped(found.training, lambda step: step.arm).items()
    ]
    every = [
        Plot("Held-out success by round", held_out, _held_out_errors(found)),
        Plot("Weaknesses by round", weaknesses),
        Plot("Success by step while training", training, _training_errors(found)),
    ]
    return [plot for plot in every if any(len(line.points) > 1 for line in plot.lines)]


def commonest_weaknesses(found: Comparison) -> dict[str, list[WeaknessShare]]:
    """Return the weaknesses with the highest peaks, or none before a second round."""
    by_name = grouped(found.weaknesses, lambda share: spaced(share.weakness)).items()
    ranked = sorted(by_name, key=lambda named: -max(s.tasks / s.observed for s in named[1]))
    return {name: shares for name, shares in ranked[:WEAKNESSES] if len(shares) > 1}


def _held_out_errors(found: Comparison) -> str:
    counts = [
        f"{point.errors} of {point.arm} in round {point.round}"
        for point in found.curves
        if point.errors
    ]
    return f"Errors, which are not counted: {', '.join(counts)}." if counts else ""


def _training_errors(found: Comparison) -> str:
    if not found.training_errors:
        return ""
    return f"Not counted: {counted(found.training_errors, 'error')} in training."


def _point(x: int, rate: Rate) -> Point:
    return Point(x, rate.wins / rate.n, *rate.interval)
