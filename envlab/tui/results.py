"""The Results page."""

import textwrap
from collections.abc import Iterator

from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from envlab.core.remaining import remaining
from envlab.core.text import printable
from envlab.scoring.results import Comparison, Disagreement, comparison, disagreements
from envlab.scoring.stress import stress_tables
from envlab.service.messages import Cancel, Evaluate, ListAbsentModels
from envlab.service.status import Pace, Status
from envlab.store import Arm
from envlab.store.overview import Summary
from envlab.tui import draw
from envlab.tui.compare import CompareScreen
from envlab.tui.dialogs import Confirm
from envlab.tui.page import Page
from envlab.tui.widgets import Detail, Disagreements, Rows
from envlab.views import stress, tables
from envlab.views.plots import Plot, plots

EMPTY = "Nothing is scored yet. Press e: each arm learns, and then plays the held-out tasks."
MARKERS = "●○▲△■□◆◇"  # so that the lines need no colour
SIDE_BY_SIDE = 100  # columns, for two plots


class ResultsPage(Page):
    """Whether it helped, on held-out tasks. Enter opens a task on which two arms disagree."""

    AUTO_FOCUS = "Rows"
    BINDINGS = [
        Binding(
            "e", "evaluate(0)", "Evaluate", tooltip="Finish rigging, learn, and score each arm"
        ),
        Binding("v", "evaluate(1)", "Evolve", tooltip="The same, and then one more round"),
        Binding("d", "pair", "Other arms", tooltip="List the next two arms' disagreements"),
        Binding("c", "cancel", "Cancel", tooltip="Stop now; finished episodes are kept"),
    ]
    pair = 0
    pairs = 0
    disputed: list[Disagreement] = []

    def body(self) -> Iterator[Widget]:
        yield Static(id="title")
        yield Detail()
        yield Disagreements()

    async def load(self) -> None:
        if not (results := await self.lab.read(comparison)):
            return
        stressed = stress.of_arms(await self.lab.read(stress_tables) or [], results.round)
        self.query_one(Detail).show(_results(results, stressed, self.size.width - 4))
        gaps = results.differences
        rows = self.query_one(Disagreements)
        self.pairs = len(gaps)
        rows.display = bool(gaps)
        if gaps:
            gap = gaps[self.pair % len(gaps)]
            self.disputed = await self.lab.read(disagreements, gap.arm, gap.against) or []
            rows.show(self.disputed, (gap.arm, gap.against))
        self.refresh_bindings()

    def tick(self) -> None:
        super().tick()
        status = self.lab.status
        summary = self.lab.summary
        self.query("#title").set(display=bool(status and status.evaluating))
        if status and summary:
            self._put("#title", draw.hint(status.progress or _waiting_for(status, summary)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        status = self.lab.status
        working = bool(status and status.evaluating and status.pace is not Pace.PAUSED)
        return {"evaluate": not working, "cancel": working, "pair": self.pairs > 1}.get(
            action, True
        )

    def on_data_table_row_selected(self) -> None:
        if (index := self.query_one(Rows).selected) is not None:
            self.app.push_screen(CompareScreen(*self.disputed[index].episodes))

    @work(exclusive=True, group="evaluate")
    async def action_evaluate(self, further: int) -> None:
        if absent := await self.lab.ask(ListAbsentModels()):
            question = f"This needs {' and '.join(absent)}. Download now?"
            if not await self.app.push_screen_wait(Confirm(question)):
                return
            self.notify("Downloading…")
        await self.lab.tell(Evaluate(further=further))

    async def action_cancel(self) -> None:
        await self.lab.tell(Cancel())

    def action_pair(self) -> None:
        self.pair += 1
        self.reload()


def _waiting_for(status: Status, summary: Summary) -> str:
    if status.pace is Pace.PAUSED:
        return "Paused. Press e to go on."
    if summary.waiting:
        return "It waits for your reviews."
    if summary.ready:
        return f"Rigging comes first: {remaining(summary.ready, status.seconds_a_task)}."
    if summary.failed:
        return "An error has stopped a task. Press R to try it again, or 2 to read it and skip it."
    return "Starting…"


def _results(results: Comparison, stressed: dict[str, tables.Table], width: int) -> RenderableType:
    sections = stressed | tables.sections(results)
    tabled = [draw.section(title, draw.table(rows)) for title, rows in sections.items()]
    findings = Text("\n".join(tables.sentences(results)))
    curves = plots(results)
    parts: list[RenderableType] = []
    if arms := {str(arm): own for arm, own in results.arms.items()}:
        title = f"Held-out success after round {results.round}, with 95% intervals"
        parts.append(draw.section(title, draw.intervals(arms, width)))
    width = width // 2 - 2 if width >= SIDE_BY_SIDE and len(curves) > 1 else width
    drawn = [draw.section(plot.title, _plot(plot, width)) for plot in curves]
    parts += [draw.section("Findings", findings)] if findings else []
    parts += [Columns(drawn)] if drawn else []
    return Group(*parts, *tabled) if parts or tabled else draw.hint(EMPTY)


def _plot(plot: Plot, width: int) -> Text:
    import plotext

    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(width := max(30, min(width, 90)), 13)
    lines = sorted(plot.lines, key=lambda line: line.arm is Arm.HARNESSED)  # it goes on top
    legend = [""]
    for marker, line in zip(MARKERS, lines, strict=False):
        plotext.plot([p.x for p in line.points], [100 * p.rate for p in line.points], marker=marker)
        if len(legend[-1]) + len(entry := f"{marker} {line.name}  ") > width:
            legend.append("")
        legend[-1] += entry
    plotext.ylim(0, 100)
    plotext.yticks([0, 50, 100])
    plotext.xticks(list(plot.ticks))
    note = textwrap.wrap(plot.note, width)
    text = plotext.uncolorize(plotext.build()) + printable("\n".join(legend + note))
    return Text(text, no_wrap=True)
