"""Lists and panes with the keys that every page shares."""

from collections.abc import Iterable, Sequence

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.widgets import DataTable, OptionList, Static

from envlab.core.text import printable
from envlab.scoring.results import Disagreement
from envlab.tui import draw

VI = [Binding("j", "cursor_down", "Down", False), Binding("k", "cursor_up", "Up", False)]


class Rows(DataTable[Text]):
    """Rows with an id each. The cursor stays on its row when they are drawn again."""

    BINDINGS = [*VI]

    def __init__(self, *columns: str, id: str | None = None) -> None:
        super().__init__(cursor_type="row", id=id)
        self.titles = columns
        self.shown: list[tuple[int, Sequence[Text]]] | None = None

    @property
    def selected(self) -> int | None:
        return self.shown[self.cursor_row][0] if self.shown else None

    def fill(self, rows: Iterable[tuple[int, Sequence[Text]]], select: int | None = None) -> None:
        """Replace the rows, and move the cursor to the id `select` if one is given."""
        rows = list(rows)
        keep = self.selected if select is None else select
        if rows != self.shown:
            self.shown = rows
            with self.prevent(DataTable.RowHighlighted):
                self.clear(columns=True)
                # One column, since the table's cost is by the cell.
                lines = draw.aligned([list(map(Text, self.titles)), *(c for _, c in rows)], 2)
                # Left to the table, the width can arrive after the rows were drawn and cached.
                self.add_column(lines[0], width=max(line.cell_len for line in lines))
                self.add_rows([line] for line in lines[1:])
        self.move_cursor(row=next((n for n, (key, _) in enumerate(rows) if key == keep), 0))


class Disagreements(Rows):
    """The tasks that two policies win unequally."""

    def show(self, tasks: Sequence[Disagreement], names: tuple[str, str]) -> None:
        """List them, and take the focus."""
        self.titles = (f"Tasks that they disagree on: {len(tasks)}", *map(printable, names))
        wins = ([Text(f"{n}/{task.n}") for n in task.wins] for task in tasks)
        self.fill(enumerate([draw.short(t.task, 44), *w] for t, w in zip(tasks, wins, strict=True)))
        self.display = True
        self.focus()


class Choices(OptionList):
    BINDINGS = [*VI]


class Pane(VerticalScroll):
    BINDINGS = [Binding("j", "scroll_down", "Down", False), Binding("k", "scroll_up", "Up", False)]


class Detail(Pane):
    """A pane that shows one thing."""

    def compose(self) -> ComposeResult:
        yield Static()

    def show(self, content: RenderableType) -> None:
        """Replace what the pane shows."""
        self.query_one(Static).update(content)


class SceneView(Static):
    """A map. A page has one under its list and one in its pane, and its width says which shows."""


def side(rows: Rows) -> Vertical:
    """Return a page's list, with room for a map beneath it."""
    return Vertical(rows, SceneView(), id="side")
