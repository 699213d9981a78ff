"""Two episodes side by side."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from rich.table import Table
from rich.text import Text
from textual.widget import Widget

from envlab import store
from envlab.core.errors import EnvlabError
from envlab.core.text import printable
from envlab.service.client import Client
from envlab.store.browsing import EpisodeOutline, StepOutline
from envlab.tui import draw
from envlab.tui.page import BACK, Page
from envlab.tui.threads import off_thread
from envlab.tui.widgets import Detail, Rows

Pair = tuple[StepOutline | None, StepOutline | None]


class CompareScreen(Page):
    """Steps with the same action and answer stand level. The cursor starts where the two part."""

    BINDINGS = [BACK]

    def __init__(
        self, *numbers: int, other: Client | None = None, names: tuple[str, str] = ("", "")
    ) -> None:
        """The second episode is of the `other` session, if one is given."""
        super().__init__()
        self.numbers = numbers
        self.other = other
        self.names = names
        self.pairs: list[Pair] = []

    def body(self) -> Iterator[Widget]:
        yield Rows()
        yield Detail()

    async def load(self) -> None:
        if self.pairs:
            return
        first = await self._read(self.numbers[0], None)
        other = await self._read(self.numbers[1], self.other)
        if not (first and other):
            return
        self.pairs = _aligned(first.steps, other.steps)
        rows = self.query_one(Rows)
        width = (self.size.width - 12) // 2
        named = zip(self.names, (first, other), strict=True)
        titles = (printable(f"{name} Episode {e.id}, {e.outcome}".strip()) for name, e in named)
        rows.titles = ("", *(title.ljust(width) for title in titles))
        same = [bool(a and b and _key(a) == _key(b)) for a, b in self.pairs]
        cells = [
            [Text("=" if equal else "≠"), *(_cell(step, width, equal) for step in pair)]
            for pair, equal in zip(self.pairs, same, strict=True)
        ]
        rows.fill(enumerate(cells), same.index(False) if False in same else 0)
        await self.show_selected()

    async def show_selected(self) -> None:
        if (index := self.query_one(Rows).selected) is not None:
            grid = Table.grid(expand=True, padding=(0, 2))
            for _ in self.numbers:
                grid.add_column(ratio=1, overflow="fold")
            grid.add_row(*(draw.plain(step.shown if step else "") for step in self.pairs[index]))
            self.query_one(Detail).show(grid)

    async def _read(self, number: int, client: Client | None) -> EpisodeOutline | None:
        if client is None:
            return await self.lab.read(store.browsing.outline, number)
        try:
            return await off_thread(client.read, store.browsing.outline, number)
        except EnvlabError as error:
            self.lab.warn(str(error))
            return None


def _aligned(one: list[StepOutline], other: list[StepOutline]) -> list[Pair]:
    a, b = ([_key(step) for step in steps] for steps in (one, other))
    # The common start stays level, even where a later run of steps would match for longer.
    level = next((n for n, (x, y) in enumerate(zip_longest(a, b)) if x != y), len(a))
    pairs: list[Pair] = list(zip(one[:level], other[:level], strict=True))
    for _, i, j, k, m in SequenceMatcher(None, a[level:], b[level:], autojunk=False).get_opcodes():
        pairs += zip_longest(one[level:][i:j], other[level:][k:m])
    return pairs


def _key(step: StepOutline) -> tuple[str, str]:
    return step.action, step.shown


def _cell(step: StepOutline | None, width: int, equal: bool) -> Text:
    style = "" if equal else "bold"
    return draw.line(f"{step.n}. {step.action}", width, style) if step else Text()
