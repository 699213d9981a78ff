"""A stack, played by hand."""

from collections.abc import Iterator

from rich.console import Group
from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input, OptionList

from envlab.rollout.manual import GameView
from envlab.service.messages import Act, StartGame
from envlab.tui import draw
from envlab.tui.page import Page
from envlab.tui.widgets import Choices, Detail

KEPT = 40  # lines of the transcript


class PlayScreen(Page):
    """Type an action, or Tab to the list and pick one. The episode is kept, as `manual`."""

    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape", "leave", "End and go back")]

    def __init__(self, stack: str) -> None:
        super().__init__()
        self.stack = stack
        self.lines: list[Text] = []
        self.options: list[str] = []

    def body(self) -> Iterator[Widget]:
        yield Detail()
        yield Input(compact=True, placeholder="Starting…")
        yield Choices(compact=True)

    @work
    async def on_mount(self) -> None:
        if view := await self.lab.ask(StartGame(stack=self.stack)):
            self.lines.append(draw.hint(f"{view.instructions} Tools: {', '.join(view.tools)}"))
            self._draw(view)
        else:
            self.dismiss()

    def on_input_changed(self) -> None:
        typed = self.query_one(Input).value
        fitting = [option for option in self.options if typed in option][:200]
        self.query_one(Choices).set_options(map(draw.plain, fitting))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip():
            self._act(event.value)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._act(str(event.option.prompt))

    def action_leave(self) -> None:
        self.lab.run_worker(self.lab.ask(Act(text=None)))
        self.dismiss()

    @work
    async def _act(self, text: str) -> None:
        self.query_one(Input).value = ""
        if view := await self.lab.ask(Act(text=text)):
            self.lines.append(draw.plain(f"> {text}", "bold"))
            self._draw(view)

    def _draw(self, view: GameView) -> None:
        self.lines.append(draw.plain(view.shown))
        self.options = view.admissible
        entry = self.query_one(Input)
        entry.placeholder = f"Type an action, or Tab to pick one ({view.left} steps left)"
        if view.outcome:
            self.lines.append(draw.marked(view.outcome) + draw.plain(f" {view.error or ''}"))
            entry.placeholder = "The episode is over. Esc goes back."
            entry.disabled = True
        pane = self.query_one(Detail)
        pane.show(Group(*self.lines[-KEPT:]))
        pane.scroll_end(animate=False)
        self.on_input_changed()
