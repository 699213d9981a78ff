"""Small questions, and the help."""

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from envlab.tui import draw
from envlab.tui.widgets import Choices, Pane
from envlab.views.glossary import TERMS


class Confirm(ModalScreen[bool]):
    """Only `y` says yes."""

    BINDINGS = [Binding("y", "dismiss(True)", "Yes"), Binding("n,escape", "dismiss(False)", "No")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self.question = question

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(draw.plain(self.question))
            yield Static(
                "\n[@click=screen.dismiss(True)]y Yes[/]   [@click=screen.dismiss(False)]n No[/]"
            )


class AskDialog(ModalScreen[str | None]):
    BINDINGS = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, question: str, answer: str = "") -> None:
        super().__init__()
        self.question = question
        self.answer = answer

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(draw.plain(self.question))
            yield Input(self.answer)
            yield Static(draw.hint("Enter confirms, Esc cancels."))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Pick(ModalScreen[int | None]):
    """Gives the number of the chosen option."""

    BINDINGS = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, question: str, options: list[Text]) -> None:
        super().__init__()
        self.question = question
        self.options = options

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(draw.plain(self.question))
            yield Choices(*self.options, compact=True)
            yield Static(draw.hint("Enter chooses, Esc cancels."))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


class Help(ModalScreen[None]):
    BINDINGS = [Binding("escape,question_mark,q", "dismiss", "Close")]

    def __init__(self, about: str, keys: list[tuple[str, str]]) -> None:
        super().__init__()
        self.about = about
        self.keys = keys

    def compose(self) -> ComposeResult:
        with Pane(classes="dialog"):
            yield Static(Text(f"{self.about} A glossary follows the keys.\n"))
            yield Static(draw.pairs(*((Text(key), Text(what)) for key, what in self.keys)))
            yield Static(Group(Text(), draw.section("Glossary", draw.pairs(*draw.labelled(TERMS)))))
