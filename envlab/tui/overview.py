"""What the rigger has found, which the Score page shows beneath the score."""

from collections import Counter
from dataclasses import dataclass
from typing import cast

from rich.console import Group, RenderableType
from rich.text import Text
from textual.widgets import Static

from envlab import store
from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.core.text import counted
from envlab.harness.scene import Scene
from envlab.scoring.results import Figures, rate_figures
from envlab.service.messages import Draw
from envlab.store import Candidate, error_counts
from envlab.store.overview import IterationRates, WeaknessCount
from envlab.tui import draw, scene
from envlab.tui.connected import ConnectedApp
from envlab.views.formatting import spaced, with_errors

SHOWN = 40  # tasks and stacks; SQL has them all
MAPS = 5
ROUND_WIDTH = 64  # columns, which the page has in either layout
Groups = list[tuple[Text, list[IterationRates]]]  # each with its label


@dataclass(frozen=True)
class ErrorTally:
    """The episodes that errors took out of the rates on this page."""

    baselines: Counter[tuple[str, str | None]]
    candidates: Counter[int]
    approved: list[Candidate]

    def before(self, iteration: IterationRates) -> int:
        return self.baselines[iteration.base, iteration.policy]

    def after(self, iteration: IterationRates) -> int:
        own = (candidate for candidate in self.approved if candidate.iteration == iteration.id)
        return sum(self.candidates[candidate.id] for candidate in own)


class Overview(Static):
    """Recurring weaknesses, approved stacks, and success and cost by task and round."""

    drawn: dict[tuple[str, int], Scene] = {}  # by stack and the number of its episodes

    @property
    def lab(self) -> ConnectedApp:
        return cast(ConnectedApp, self.app)

    async def load(self) -> None:
        rates = await self.lab.read(store.overview.rates) or []
        played = [rate for rate in rates if rate.policy and rate.rollouts and not rate.control]
        self.display = bool(played)
        if not played:
            return
        found = await self.lab.read(store.overview.weaknesses) or []
        approved = await self.lab.read(store.candidates.approved) or []
        errors = ErrorTally(
            baselines=await self.lab.read(error_counts.of_baselines) or Counter(),
            candidates=await self.lab.read(error_counts.of_candidates) or Counter(),
            approved=approved,
        )
        figures = _overview(played, found, approved, errors)
        by_iteration = {candidate.iteration: candidate for candidate in approved}
        if not self.drawn:  # the maps take longer
            self.update(figures)
        if maps := await self._maps(played[-MAPS:], by_iteration):
            title = "Where the policy loses the bare task, and where an approved Stage starts it"
            figures = Group(figures, draw.section(title, scene.gallery(maps)))
        self.update(figures)

    async def _maps(
        self, played: list[IterationRates], approved: dict[int, Candidate]
    ) -> dict[str, Scene]:
        maps = {}
        before = self.drawn
        self.drawn = {}
        for rate in played:
            episodes = await self.lab.read(store.episodes.baseline_ids, rate.id) or []
            stack = approved[rate.id].stack if rate.id in approved else rate.base
            key = stack, len(episodes)
            found = before.get(key) or await self.lab.ask(Draw(episodes=episodes, stack=stack))
            if not found:
                break
            maps[rate.task] = self.drawn[key] = found
        return maps


def _overview(
    played: list[IterationRates],
    found: list[WeaknessCount],
    approved: list[Candidate],
    errors: ErrorTally,
) -> RenderableType:
    rounds = grouped(played, lambda rate: rate.round)
    by_round = [(Text(f"round {number}"), rounds[number]) for number in sorted(rounds)]
    by_task = [
        (draw.short(rate.task, 18) + Text(_place(rate, len(rounds))), [rate])
        for rate in played[-SHOWN:]
    ]
    names = [draw.line(spaced(count.weakness), 24) for count in found]
    tasks = counted(len({rate.task for rate in played}), "task")
    counts = [Text(f"{count.tasks} of {tasks}.") for count in found]
    weaknesses = draw.pairs(
        *zip(names, counts, (draw.line(w.fact, 240) for w in found), strict=True)
    )
    stacks: list[RenderableType] = []
    for candidate in [own for own in approved if not own.card][-SHOWN:]:
        won = with_errors(candidate.rate, errors.candidates[candidate.id])
        stacks.append(draw.tree(candidate.body, f"  {won}" if candidate.rollouts else ""))
    last = f" (the last {SHOWN})" if len(played) > SHOWN else ""
    parts = [draw.section("Weaknesses that the rigger has found", weaknesses)] if found else []
    parts.append(draw.section("Success by round", _success_by_round(by_round, errors)))
    if stacks:
        parts.append(draw.section(f"Approved stacks{last}", *stacks))
    parts.append(draw.section(f"Success by task{last}", _success_by_task(by_task, errors)))
    parts.append(draw.section("Cost by round", _cost(by_round)))
    parts.append(draw.section(f"Cost by task{last}", _cost(by_task)))
    return Group(*parts)


def _place(iteration: IterationRates, rounds: int) -> str:
    if iteration.depth > 1:
        return f", depth {iteration.depth}"
    return f", round {iteration.round}" if rounds > 1 else ""


def _success_by_task(groups: Groups, errors: ErrorTally) -> RenderableType:
    lines: list[tuple[RenderableType, ...]] = []
    for name, [iteration] in groups:
        before = with_errors(draw.gauge(iteration.before), errors.before(iteration))
        lines.append((name, "before", Text(before), draw.strip(iteration.outcomes, 16)))
        if iteration.after.n:
            after = with_errors(draw.gauge(iteration.after), errors.after(iteration))
            lines.append((Text(), "after", Text(after)))
    return draw.pairs(*lines)


def _success_by_round(groups: Groups, errors: ErrorTally) -> RenderableType:
    bars: dict[str, Figures] = {}
    for name, iterations in groups:
        # Candidates that were brought for one task share its baseline, which counts once.
        bases = {(iteration.base, iteration.policy): iteration for iteration in iterations}.values()
        before = [iteration.before for iteration in bases]
        bars[f"{name} before"] = rate_figures(before, errors=sum(map(errors.before, bases)))
        tasks = grouped(iterations, lambda iteration: iteration.task).values()
        after = [Rate.pooled(iteration.after for iteration in task) for task in tasks]
        bars[f"{name} after"] = rate_figures(after, errors=sum(map(errors.after, iterations)))
    return draw.intervals(bars, ROUND_WIDTH)


def _cost(groups: Groups) -> RenderableType:
    costs = [(name, sum(cost.rollouts for cost in group)) for name, group in groups]
    most = max(n for _, n in costs)
    return draw.pairs(
        *((name, f"{'█' * max(1, 20 * n // most)} {n} rollouts") for name, n in costs)
    )
