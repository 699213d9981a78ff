"""The Overview page."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text
from textual.widget import Widget
from textual.widgets import Static

from envlab import store
from envlab.core.groups import grouped
from envlab.core.rate import Rate
from envlab.harness.scene import Scene
from envlab.service.messages import Draw
from envlab.store import Candidate
from envlab.store.overview import IterationRates, Weakness
from envlab.tui import draw, scene
from envlab.tui.page import Page
from envlab.tui.widgets import Pane
from envlab.views.formatting import spaced

EMPTY = "Nothing has been played yet. Press 1 for the Rigger, then g to run."
SHOWN = 40  # tasks and stacks; SQL has them all
MAPS = 5
SIDE_BY_SIDE = 126  # columns
Groups = list[tuple[Text, list[IterationRates]]]  # each with its label


class OverviewPage(Page):
    """Recurring weaknesses, approved stacks, and success and cost by task and round."""

    drawn: dict[tuple[str, int], Scene] = {}  # by stack and the number of its episodes

    def body(self) -> Iterator[Widget]:
        yield Pane(Static(id="warnings"), Static(id="figures"), Static(id="maps"))

    async def load(self) -> None:
        if (rates := await self.lab.read(store.overview.rates)) is None:
            return
        warnings = await self.lab.read(store.overview.warnings) or []
        self.query_one("#warnings", Static).display = bool(warnings)
        self.query_one("#warnings", Static).update(
            draw.section("Warnings", *(draw.line(line, 600) for line in warnings))
        )
        played = [one for one in rates if one.rollouts and not one.control]
        found = await self.lab.read(store.overview.weaknesses) or []
        approved = await self.lab.read(store.candidates.approved) or []
        self.query_one("#figures", Static).update(
            _overview(played, found, approved, self.size.width >= SIDE_BY_SIDE)
            if played
            else draw.hint(EMPTY)
        )
        if maps := await self._maps(played[-MAPS:], {one.iteration: one for one in approved}):
            title = "Where the policy loses the bare task, and where an approved Stage starts it"
            self.query_one("#maps", Static).update(draw.section(title, scene.gallery(maps)))

    async def _maps(
        self, played: list[IterationRates], approved: dict[int, Candidate]
    ) -> dict[str, Scene]:
        maps, before, self.drawn = {}, self.drawn, {}
        for one in played:
            episodes = await self.lab.read(store.episodes.baseline_ids, one.id) or []
            stack = approved[one.id].stack if one.id in approved else one.base
            key = stack, len(episodes)
            found = before.get(key) or await self.lab.ask(Draw(episodes=episodes, stack=stack))
            if not found:
                break
            maps[one.task] = self.drawn[key] = found
        return maps


def _overview(
    played: list[IterationRates], found: list[Weakness], approved: list[Candidate], wide: bool
) -> RenderableType:
    rounds = grouped(played, lambda one: one.ordinal)
    by_round = [(Text(f"round {number}"), rounds[number]) for number in sorted(rounds)]
    by_task = [
        (draw.short(one.task, 18) + Text(f" r{one.ordinal}" if len(rounds) > 1 else ""), [one])
        for one in played[-SHOWN:]
    ]
    names = [draw.line(spaced(one.weakness), 24) for one in found]
    counts = [Text(f"{one.tasks} of {len({i.task for i in played})} tasks") for one in found]
    weaknesses = draw.pairs(
        *zip(names, counts, (draw.line(w.fact, 240) for w in found), strict=True)
    )
    stacks: list[RenderableType] = [
        draw.tree(one.body, f"  {one.rate}" if one.rollouts else "") for one in approved[-SHOWN:]
    ]
    last = f" (the last {SHOWN})" if len(played) > SHOWN else ""
    none = draw.hint("None yet. Press 2 to review.")
    left = Group(
        draw.section("Recurring weaknesses", weaknesses if found else draw.hint("None yet.")),
        draw.section(f"Success by task, 0 to 100%{last}", _success(by_task)),
        draw.section("Success by round, rollouts pooled", _success(by_round)),
    )
    right = Group(
        draw.section(f"Approved stacks{last}", *stacks or [none]),
        draw.section(f"Cost by task{last}", _cost(by_task)),
        draw.section("Cost by round", _cost(by_round)),
    )
    if not wide:
        return Group(left, right)
    grid = Table.grid(Column(ratio=3), Column(ratio=2), expand=True, padding=(0, 2))
    grid.add_row(left, right)
    return grid


def _success(groups: Groups) -> RenderableType:
    lines: list[tuple[RenderableType, ...]] = []
    for name, group in groups:
        strip = draw.strip([outcome for one in group for outcome in one.outcomes], 16)
        lines.append((name, "before", draw.gauge(Rate.pooled(one.before for one in group)), strip))
        if (after := Rate.pooled(one.after for one in group)).n:
            lines.append((Text(), "after", draw.gauge(after)))
    return draw.pairs(*lines)


def _cost(groups: Groups) -> RenderableType:
    costs = [(name, sum(one.rollouts for one in group)) for name, group in groups]
    most = max(n for _, n in costs)
    return draw.pairs(
        *((name, f"{'█' * max(1, 20 * n // most)} {n} rollouts") for name, n in costs)
    )
