"""The Review page."""

from collections.abc import Iterator

from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import OptionList, Static

from envlab.core.errors import InputError
from envlab.harness.library import save_contract
from envlab.harness.stack import Contract, Stack
from envlab.lab.editing import as_text
from envlab.store import Row
from envlab.tui import card, draw
from envlab.tui.dialogs import Ask, Confirm
from envlab.tui.editor import Editor
from envlab.tui.episode import EpisodeScreen
from envlab.tui.page import Page
from envlab.tui.play import PlayScreen
from envlab.tui.widgets import Choices, Pane, Rows

EMPTY = "No candidate yet. Press 1 for the Rigger, then n to run to the first review."


class ReviewPage(Page):
    """Code gives the verdict and you give the decision. Enter opens the cited steps."""

    BINDINGS = [
        Binding("a", "approve", "Approve", tooltip="Approve; against the verdict it asks first"),
        Binding("r", "reject", "Reject", tooltip="Reject, with a reason that the designer reads"),
        Binding("e", "edit", "Edit", tooltip="Edit in $EDITOR, and validate again"),
        Binding("m", "send('more')", "More", tooltip="Play more rollouts, and judge again"),
        Binding("u", "send('undo')", "Undo", tooltip="Undo the decision"),
        Binding("n", "next", "Next", tooltip="Go to the next candidate that waits"),
        Binding("h", "play", "Play", tooltip="Play this stack by hand"),
        Binding("t", "trajectories", "Episodes", False, tooltip="List this candidate's episodes"),
        Binding("w", "save", "Save", False, tooltip="Save an approved Contract to the library"),
        Binding("escape", "focus_on('list')", "Back to the list", False),
    ]
    shown: Row = {}
    waiting: list[int] = []
    wanted: int | None = None

    def __init__(self) -> None:
        super().__init__()
        self.editor = Editor("edit")

    def body(self) -> Iterator[Widget]:
        yield Rows("#", "Task", "State", id="list")
        yield Pane(Static(id="top"), Choices(id="cites", compact=True), Static(id="rest"))

    def on_screen_resume(self) -> None:
        self.query_one(Rows).focus()

    async def load(self) -> None:
        candidates, rows = await self.lab.ask("candidates") or [], self.query_one(Rows)
        self.waiting = [row["id"] for row in candidates if row["waiting"]]
        rows.fill(((row["id"], _cells(row)) for row in candidates), self.wanted)
        rows.display, self.wanted = bool(candidates), None
        if candidates and self.focused is None:
            rows.focus()
        await self._card()

    async def _card(self) -> None:
        number, cites = self.query_one(Rows).selected, self.query_one(Choices)
        found = await self.lab.ask("card", number) if number else {}
        if found and found != self.shown:
            if found["id"] != self.shown.get("id"):
                self.query_one(Pane).scroll_home(animate=False)
            self.shown = found
            self.query_one("#top", Static).update(card.top(found))
            self.query_one("#rest", Static).update(card.rest(found, self.app.current_theme.dark))
            cites.set_options([text for text, _, _ in card.cites(found)])
            self.refresh_bindings()
        elif not self.shown:
            self.query_one("#top", Static).update(draw.hint(EMPTY))
        cites.display = bool(cites.option_count)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        shown = self.shown
        undecided = bool(shown and shown["verdict"] and not shown["decision"])
        if action == "send":
            return bool(shown and shown["decision"]) if parameters == ("undo",) else undecided
        allowed = dict.fromkeys(("edit", "play", "trajectories"), bool(shown))
        allowed |= {"approve": undecided, "reject": undecided}
        allowed["save"] = shown.get("decision") == "approved"
        allowed["next"] = any(number != shown.get("id") for number in self.waiting)
        return allowed.get(action, True)

    def on_data_table_row_highlighted(self) -> None:
        self.run_worker(self._card, group="card", exclusive=True)  # type: ignore[arg-type]

    def on_data_table_row_selected(self) -> None:
        if (cites := self.query_one(Choices)).option_count:
            cites.highlighted = 0
            cites.focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        _, episode, step = card.cites(self.shown)[event.option_index]
        self.app.push_screen(EpisodeScreen(episode, step))

    @work
    async def action_approve(self) -> None:
        number, verdict = self.shown["id"], self.shown["verdict"]
        question = f"The verdict is {verdict.replace('_', ' ')}. Approve it anyway? "
        question += "The override is recorded."
        if verdict == "accept" or await self.app.push_screen_wait(Confirm(question)):
            await self.lab.tell("approve", number, verdict != "accept")

    @work
    async def action_reject(self) -> None:
        number, against = self.shown["id"], self.shown["verdict"] == "accept"
        question = "This overrides the verdict, and is recorded. " * against
        reason = await self.app.push_screen_wait(Ask(question + "What should the designer change?"))
        if reason is not None:
            await self.lab.tell("reject", number, reason)

    async def action_send(self, command: str) -> None:
        await self.lab.tell(command, self.shown["id"])

    async def action_edit(self) -> None:
        number = self.shown["id"]
        suffix, text = as_text(Stack.model_validate(self.shown["body"]).components[-1])
        if added := await self.editor.edit(self.lab, number, text, f"component{suffix}"):
            self.wanted = added
            self.reload()

    def action_next(self) -> None:
        self.wanted = next(number for number in self.waiting if number != self.shown["id"])
        self.reload()

    def action_play(self) -> None:
        self.app.push_screen(PlayScreen(self.shown["stack"]))

    async def action_trajectories(self) -> None:
        await self.lab.find(f"candidate:{self.shown['id']}")

    @work
    async def action_save(self) -> None:
        stack = Stack.model_validate(self.shown["body"])
        if not (contracts := [c for c in stack.components if isinstance(c, Contract)]):
            self.lab.complain("This stack has no Contract.")
        elif name := await self.app.push_screen_wait(Ask("Its name in components/:")):
            try:
                self.notify(f"Saved {save_contract(contracts[-1], name)}.", markup=False)
            except (InputError, OSError) as error:
                self.lab.complain(str(error))


def _cells(row: Row) -> list[Text]:
    word = row["decision"] or row["verdict"]
    state = (
        Text("? waiting", "bold")
        if row["waiting"]
        else draw.marked(word)
        if word
        else Text("▶ validating")
    )
    return [Text(str(row["id"])), draw.short(row["task"], 24), state]
