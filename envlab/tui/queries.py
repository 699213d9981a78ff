"""The SQL page, with ready queries for the user to run or change."""

from collections.abc import Iterator

from textual import work
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from envlab.core.errors import EnvlabError
from envlab.core.text import cell
from envlab.service.messages import Read
from envlab.store import Database
from envlab.tui import draw
from envlab.tui.page import Page
from envlab.tui.widgets import Choices, Rows

LIMIT = 500
READY = {
    "Outcomes by purpose": "SELECT purpose, outcome, count(*) AS n FROM episodes "
    "GROUP BY ALL ORDER BY ALL",
    "Candidates": "SELECT id, attempt, way, verdict, decision, wins, rollouts, task "
    "FROM candidates ORDER BY id",
    "Commonest actions": "SELECT action, count(*) AS n, count_if(refused) AS refused FROM steps "
    "GROUP BY action ORDER BY n DESC",
    "Errors": "SELECT error_source, error, count(*) AS n FROM episodes "
    "WHERE outcome = 'error' GROUP BY ALL",
    "Views and their columns": "SELECT name AS view, array_to_string(column_names, ', ') "
    "AS columns FROM (SHOW ALL TABLES) WHERE name IN (SELECT view_name FROM duckdb_views)",
}


class SqlPage(Page):
    """Read-only DuckDB SQL on this session. Pick a ready query, or press / and write one."""

    AUTO_FOCUS = "Choices"
    BINDINGS = [
        Binding("slash", "focus_on('query')", "Write a query"),
        Binding("escape", "focus_on('ready')", "Ready queries"),
    ]

    def body(self) -> Iterator[Widget]:
        yield Choices(*READY, id="ready", compact=True)
        yield Input(
            placeholder="/ SELECT … FROM episodes", id="query", compact=True, select_on_focus=False
        )
        yield Static(draw.hint("Enter runs the query."), id="note")
        yield Rows()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.query_one(Input).value = sql = READY[str(event.option.prompt)]
        self._run(sql)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._run(event.value)

    @work(exclusive=True)
    async def _run(self, sql: str) -> None:
        note = self.query_one("#note", Static)
        table = self.query_one(Rows)
        note.update(draw.hint("Running…"))
        try:
            rows = await self.lab.send(Read(Database.query, sql, LIMIT + 1))
        except EnvlabError as error:
            note.update(draw.line(f"! {error}", 300, "bold"))
            return
        table.titles = tuple(str(draw.line(name, 40)) for name in (rows or [{}])[0])
        table.shown = None
        cells = ([draw.line(cell(value), 120) for value in row.values()] for row in rows[:LIMIT])
        table.fill(enumerate(cells))
        said = f"The first {LIMIT} rows." if len(rows) > LIMIT else f"{len(rows)} rows."
        note.update(draw.hint(said))
