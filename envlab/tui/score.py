"""The Score page."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import OptionList, Static

from envlab import store
from envlab.core.groups import grouped
from envlab.core.text import counted, printable
from envlab.scoring.measuring import Measurement, measurement
from envlab.scoring.stress import StressRow, StressTable, foremost, stress_tables
from envlab.service.messages import Cancel, Draw, ScorePolicy, SetPace
from envlab.service.status import Pace
from envlab.store.arms import Played
from envlab.tui import draw
from envlab.tui.overview import Overview
from envlab.tui.page import Page
from envlab.tui.widgets import Choices, Pane, Rows, SceneView, side
from envlab.views import scores, stress
from envlab.views.formatting import spaced

BAR = 12  # characters, for all of the episodes that were not won


@dataclass(frozen=True)
class Failing:
    """A verifier's reason or a weakness, and the filter that lists its episodes."""

    name: str
    count: int
    meaning: str
    filter: str


class ScorePage(Page):
    """How good the policy is, what breaks it, and what was rigged. Enter lists episodes."""

    BINDINGS = [
        Binding("s", "score", "Score", tooltip="Play the tasks that are not played yet"),
        Binding("x", "stress", "Stress", tooltip="Look for the conditions that break it"),
        Binding("h", "side", "Held-out/training", tooltip="Switch between the two sets of tasks"),
        Binding("n", "rig", "Rig", tooltip="Run the rigger to the first review"),
        Binding("c", "cancel", "Cancel", tooltip="Stop now; finished episodes are kept"),
    ]
    held_out = scoring = False
    failings: list[Failing] = []
    tasks: list[list[Played]] = []
    conditions: list[StressRow] = []

    def body(self) -> Iterator[Widget]:
        yield side(Rows("Task", "Episodes", id="list"))
        weaknesses = Choices(id="weaknesses", compact=True)
        yield Pane(
            Static(id="warnings"),
            Static(id="head"),
            weaknesses,
            Static(id="stressed"),
            Choices(id="conditions", compact=True),
            Static(id="kinds"),
            Static(id="moves"),
            SceneView(),
            Overview(),
        )

    async def load(self) -> None:
        if not (found := await self.lab.read(measurement, self.held_out)):
            return
        warnings = (
            [draw.line(line, 600) for line in self.lab.summary.warnings] if self.lab.summary else []
        )
        self.query("#warnings").set(display=bool(warnings))
        self.query_one("#warnings", Static).update(draw.section("Warnings", *warnings))
        self.tasks = list(grouped(found.played, lambda played: played.task).values())
        self.query_one(Rows).fill(enumerate(map(_cells, self.tasks)))
        self.query("#side").set(display=bool(self.tasks))
        width = self.size.width * (62 if self.has_class("-wide") else 100) // 100 - 3
        self.query_one("#head", Static).update(_head(found, width, self.scoring))
        self.query_one("#kinds", Static).update(Group(Text(), *_kinds(found, width)))
        choices = self.query_one("#weaknesses", Choices)
        failings = _failings(found)
        choices.display = bool(failings)
        if failings and not self.failings:
            choices.focus()
        elif self.tasks and not failings:
            self.query_one(Rows).focus()
        kept = choices.highlighted
        self.failings = failings
        choices.set_options(_bars(failings, lost=found.episodes - found.wins))
        choices.highlighted = kept or 0
        await self._load_stress(has_score=bool(found.played))
        await self.show_selected()
        self.refresh_bindings()
        await self.query_one(Overview).load()

    async def show_selected(self) -> None:
        played = self._episodes() if self.tasks else []
        moves = await self.lab.read(store.browsing.moves, played) or []
        await self.draw_scene(Draw(episodes=played) if played else None)
        self.query_one("#moves", Static).update(draw.moves("The selected task's episodes", moves))

    def tick(self) -> None:
        super().tick()
        if (scoring := bool(self.lab.status and self.lab.status.scoring)) != self.scoring:
            self.scoring = scoring
            self.reload()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        scoring = self.scoring
        rigs = bool(self.lab.summary and self.lab.summary.ready) and not (scoring or self.held_out)
        possible = {"score": not scoring, "stress": not scoring, "cancel": scoring, "rig": rigs}
        return possible.get(action, True)

    async def on_data_table_row_selected(self) -> None:
        await self.lab.find(f"id:{','.join(map(str, self._episodes()))}")

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list.id == "conditions":
            if losses := self.conditions[event.option_index].losses:
                await self.lab.find(f"id:{','.join(map(str, losses))}")
            return
        chosen = self.failings[event.option_index]
        await self.lab.find(f"{chosen.filter} held_out:{str(self.held_out).lower()}")

    async def action_score(self) -> None:
        await self.lab.tell(ScorePolicy(held_out=self.held_out))

    async def action_stress(self) -> None:
        await self.lab.tell(ScorePolicy(held_out=self.held_out, under_stress=True))

    def action_side(self) -> None:
        self.held_out = not self.held_out
        self.reload()

    async def action_rig(self) -> None:
        await self.lab.tell(SetPace(pace=Pace.REVIEW))
        await self.lab.action_go("rigger")

    async def action_cancel(self) -> None:
        await self.lab.tell(Cancel())

    async def _load_stress(self, has_score: bool) -> None:
        table = foremost(await self.lab.read(stress_tables) or [], self.held_out)
        head = self.query_one("#stressed", Static)
        choices = self.query_one("#conditions", Choices)
        is_new = not self.conditions
        self.conditions = table.stress if table else []
        head.display = bool(table)
        choices.display = bool(self.conditions)
        self.query("#head").set(display=has_score or self.scoring or not table)
        if table:
            head.update(Group(*[Text()] * has_score, draw.plain(stress.headline(table)), Text()))
            kept = choices.highlighted
            choices.set_options(_condition_lines(table))
            choices.highlighted = kept or 0
            if is_new and self.conditions and not self.failings:
                choices.focus()

    def _episodes(self) -> list[int]:
        return [played.episode for played in self.tasks[self.query_one(Rows).selected or 0]]


def _cells(played: list[Played]) -> list[Text]:
    return [draw.short(played[0].task, 28), draw.strip([episode.outcome for episode in played], 16)]


def _head(found: Measurement, width: int, scoring: bool) -> RenderableType:
    if scoring and not found.played:
        return draw.hint("The policy plays the first task…")
    if not found.played:
        tasks = "held-out" if found.held_out else "training"
        return draw.hint(f"Press s to score the policy on the {tasks} tasks, or x to stress it.")
    title = Text("Weaknesses, in the episodes that were not won", "bold underline")
    bar = draw.intervals({"All": found}, width)
    return Group(
        draw.plain("So far: " * scoring + scores.headline(found)),
        bar,
        Text(),
        *[title] * bool(found.weaknesses or found.reasons),
    )


def _kinds(found: Measurement, width: int) -> list[RenderableType]:
    if not found.kinds:
        return []
    without_bar = [
        draw.plain(f"{kind}: nothing but {counted(figures.errors, 'error')}")
        for kind, figures in found.kinds.items()
        if not figures.episodes
    ]
    return [draw.section("By task type", draw.intervals(found.kinds, width), *without_bar)]


def _failings(found: Measurement) -> list[Failing]:
    failings = []
    for reason in found.reasons[: scores.REASONS]:
        filter = f"reason:{reason.name.replace(' ', '_')}"
        failings.append(Failing(reason.name, reason.count, "The verifier says so.", filter))
    for weakness in found.weaknesses:
        filter = f"weakness:{weakness.name}"
        failings.append(Failing(spaced(weakness.name), weakness.count, weakness.fact, filter))
    return failings


def _bars(failings: list[Failing], lost: int) -> Iterator[Text]:
    widest = max((len(failing.name) for failing in failings), default=0)
    for failing in failings:
        bar = ("█" * max(1, BAR * failing.count // lost)).ljust(BAR)
        count = f"{failing.count}/{lost}".rjust(2 * len(str(lost)) + 1)
        name = (printable(f"{failing.name:{widest}}"), "bold")
        yield Text.assemble(name, f" {bar} {count} {failing.meaning}")


def _condition_lines(table: StressTable) -> Iterator[Text]:
    rows = stress.rows(table)
    widest = max((len(row["Success (95%)"]) for row in rows), default=0)
    for condition, row in zip(table.stress, rows, strict=True):
        bar = ("█" * round(BAR * max(0.0, condition.drop))).ljust(BAR)
        name = (printable(row["Condition"]), "bold")
        mends = f", advice mends {row['Advice mends']}" if condition.advised_wins else ""
        yield Text.assemble(f"{bar} {row['Success (95%)']:>{widest}} ", name, mends)
