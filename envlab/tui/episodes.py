"""The Episodes page."""

import re
from collections.abc import Iterator

from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input, Static

from envlab import store
from envlab.store import EpisodeSummary
from envlab.tui import draw
from envlab.tui.compare import CompareScreen
from envlab.tui.episode import EpisodeScreen
from envlab.tui.page import Page
from envlab.tui.widgets import Rows

FILTERS = "/ text to find, or outcome:won purpose:baseline task:… candidate:3"


class EpisodesPage(Page):
    """All episodes. Filter by id, task, outcome, purpose, candidate, stack, skill or weakness."""

    AUTO_FOCUS = "Rows"
    BINDINGS = [
        Binding("slash", "focus_on('search')", "Search", tooltip="Filter, and search the steps"),
        Binding("m", "mark", "Compare", tooltip="Mark two episodes, to see them side by side"),
        Binding("right_square_bracket", "turn(1)", "Older", tooltip="The next page"),
        Binding("left_square_bracket", "turn(-1)", "Newer", tooltip="The page before"),
        Binding("escape", "search('')", "Clear the search", False),
    ]
    search = ""
    mark = 0
    starts: tuple[int, ...] = ()  # the id at which each later page begins
    episodes: list[EpisodeSummary] = []

    def body(self) -> Iterator[Widget]:
        yield Input(placeholder=FILTERS, id="search", compact=True)
        yield Rows("#", "Task", "Outcome", "Steps", "Purpose", "Cand.")
        yield Static(id="note")

    def on_screen_resume(self) -> None:
        if (search := self.lab.wanted_search) is not None:
            self.lab.wanted_search = None
            self.action_search(search)

    async def load(self) -> None:
        self.episodes = (
            await self.lab.read(store.browsing.page, self.search, *self.starts[-1:]) or []
        )
        self._fill()

    def _fill(self) -> None:
        width = max(20, min(60, self.size.width - 52))
        self.query_one(Rows).fill((row.id, self._cells(row, width)) for row in self.episodes)
        note = f"Page {len(self.starts) + 1}. Enter opens an episode."
        if self.mark:
            note = f"Episode {self.mark} is marked. Press m on another one."
        if not self.episodes:
            searched = "Nothing matches. Esc clears the search."
            note = searched if self.search else "No episode yet."
        self.query_one("#note", Static).update(draw.hint(note))

    def _cells(self, row: EpisodeSummary, width: int) -> list[Text]:
        number = Text(f"*{row.id}" if row.id == self.mark else str(row.id))
        rest = (Text(str(value or "")) for value in (row.length, row.purpose, row.candidate))
        return [number, draw.short(row.task, width), draw.marked(row.outcome), *rest]

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_search(event.value)

    async def on_data_table_row_selected(self) -> None:
        if number := self.query_one(Rows).selected:
            named = re.search(r"weakness:(\S+)", self.search)
            step = await self.lab.read(store.measurements.step_of, number, named[1]) if named else 0
            self.app.push_screen(EpisodeScreen(number, step or 0))

    def action_search(self, search: str) -> None:
        self.query_one(Input).value = self.search = search
        self.starts = ()
        self.query_one(Rows).focus()
        self.reload()

    def action_mark(self) -> None:
        number = self.query_one(Rows).selected or 0
        if self.mark and number not in (0, self.mark):
            self.app.push_screen(CompareScreen(self.mark, number))
        self.mark = 0 if self.mark else number
        self._fill()

    async def action_turn(self, direction: int) -> None:
        if not self.episodes:
            return
        starts = self.starts[:-1] if direction < 0 else (*self.starts, self.episodes[-1].id)
        if episodes := await self.lab.read(store.browsing.page, self.search, *starts[-1:]):
            self.starts = starts
            self.episodes = episodes
            self._fill()
