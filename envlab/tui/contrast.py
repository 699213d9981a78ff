"""This session against another one."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget

from envlab.core.errors import EnvlabError
from envlab.scoring.contrast import Basis, Contrast
from envlab.service.client import Client
from envlab.tui import draw
from envlab.tui.compare import CompareScreen
from envlab.tui.page import BACK, Page
from envlab.tui.threads import off_thread
from envlab.tui.widgets import Detail, Disagreements
from envlab.views import scores


class ContrastScreen(Page):
    """Two sessions, paired by task. Enter opens the episodes of a task on which they part."""

    AUTO_FOCUS = "Disagreements"
    BINDINGS = [
        BACK,
        Binding("b", "basis", "Other scores", tooltip="Learned, held-out, training or stress"),
    ]
    basis: Basis | None = None
    found: Contrast | None = None

    def __init__(self, other: Client) -> None:
        super().__init__()
        self.other = other

    def body(self) -> Iterator[Widget]:
        yield Detail()
        yield Disagreements()

    async def load(self) -> None:
        from envlab.session import comparing  # it imports nearly everything

        assert self.lab.client
        try:
            found = await off_thread(
                comparing.compare, self.lab.client.read, self.other.read, self.basis
            )
        except EnvlabError as error:
            self.found = None
            self.query_one(Detail).show(draw.plain(f"✗ {error}"))
            self.query_one(Disagreements).display = False
            return
        self.found = found
        self.basis = found.on
        self.query_one(Detail).show(_contrast(found, self.size.width - 4))
        self.query_one(Disagreements).show(found.parting, scores.names(found))

    def on_data_table_row_selected(self) -> None:
        if self.found and (index := self.query_one(Disagreements).selected) is not None:
            episodes = self.found.parting[index].episodes
            names = scores.names(self.found)
            self.app.push_screen(CompareScreen(*episodes, other=self.other, names=names))

    def action_basis(self) -> None:
        order = [*Basis, Basis.HARNESSED]
        self.basis = order[order.index(self.basis or Basis.STRESS) + 1]
        self.reload()


def _contrast(found: Contrast, width: int) -> RenderableType:
    sides = draw.intervals(dict(zip(scores.names(found), found.sides, strict=True)), width)
    tables = scores.contrast_sections(found).items()
    parts = (draw.section(title, draw.table(rows)) for title, rows in tables)
    return Group(draw.plain(scores.verdict(found)), Text(), sides, Text(), *parts)
