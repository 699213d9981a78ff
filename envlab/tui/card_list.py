"""The Review page's list of cards, with its filter, its order and its marks."""

from collections.abc import Collection

from rich.text import Text

from envlab.core.text import counted
from envlab.store.candidates import Listed
from envlab.tui import draw
from envlab.tui.widgets import Rows
from envlab.views import queue
from envlab.views.formatting import standing

COLUMNS = {queue.Order.RANDOM: "Random", queue.Order.GIVEN: "Given"}
KEYS = "/ filters, o sorts, Space marks, A marks all."


class CardList(Rows):
    def __init__(self) -> None:
        super().__init__(id="list")
        self.every: list[Listed] = []
        self.listed: list[Listed] = []
        self.search = ""
        self.order = queue.Order.WAITING
        self._marks: set[int] = set()
        self._validating: Collection[int] = ()

    @property
    def marked(self) -> list[Listed]:
        """Only those that are listed count, so that nothing hidden is decided."""
        return [candidate for candidate in self.listed if candidate.id in self._marks]

    @property
    def summary(self) -> str:
        if marked := len(self.marked):
            return f"{marked} marked: a, r and u act on them all. Esc unmarks."
        if self.search:
            return f"{len(self.listed)} of {counted(len(self.every), 'card')} fit {self.search}"
        return KEYS if self.every[1:] else ""

    def show(self, every: list[Listed], validating: Collection[int], select: int | None) -> None:
        """Replace the cards. A filter that would hide the one to `select` is cleared."""
        self.every = every
        self._validating = validating
        self.listed = queue.arranged(every, self.search, self.order)
        if select and select not in [candidate.id for candidate in self.listed]:
            self.search = ""
            self.listed = queue.arranged(every, "", self.order)
        self._draw(select)

    def refilter(self, search: str, order: queue.Order) -> None:
        """Filter and sort, and go to the top. Raise `InputError` for a wrong filter."""
        self.listed = queue.arranged(self.every, search, order)
        self.search = search.strip()
        self.order = order
        self.shown = None
        self._draw(None)

    def mark(self) -> None:
        """Mark or unmark the selected card, and go to the next."""
        self._marks ^= {self.selected or 0}
        self._draw(None)
        self.action_cursor_down()

    def mark_all(self, marked: bool) -> None:
        """Mark all cards that are listed, or none."""
        self._marks = {candidate.id for candidate in self.listed if marked}
        self._draw(None)

    @property
    def following(self) -> list[Listed]:
        """The other cards, from the cursor on and then from the top."""
        return [*self.listed[self.cursor_row + 1 :], *self.listed[: self.cursor_row]]

    @property
    def next_waiting(self) -> int | None:
        return next((candidate.id for candidate in self.following if candidate.waiting), None)

    def _draw(self, select: int | None) -> None:
        self.titles = (" #", "State", "Task", COLUMNS.get(self.order, "Won"))
        self.fill(((candidate.id, self._cells(candidate)) for candidate in self.listed), select)

    def _cells(self, candidate: Listed) -> list[Text]:
        word = candidate.decision or candidate.verdict
        if candidate.waiting:
            state = Text("? waiting", "bold")
        elif not word and candidate.iteration in self._validating:
            state = Text("▶ validating")
        elif candidate.control or candidate.replaced or not word:
            state = draw.hint(standing(candidate))
        else:
            state = draw.marked(word)
        number = (
            Text(f"*{candidate.id}", "bold")
            if candidate.id in self._marks
            else Text(f" {candidate.id}")
        )
        return [
            number,
            state,
            draw.short(queue.title(candidate), 48 if candidate.card else 24),
            Text(queue.figure(candidate, self.order)),
        ]
