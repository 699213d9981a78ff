"""The Review page."""

from collections.abc import Iterator

from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import OptionList, Static

from envlab import store
from envlab.core.errors import InputError
from envlab.core.text import counted
from envlab.harness.library import save_contract
from envlab.harness.stack import Contract
from envlab.rigger.editing import as_text
from envlab.rigger.review import dependents
from envlab.service.messages import Approve, EditCandidate, PlayMore, Reject, Undo
from envlab.store import Approval, Card
from envlab.store.candidates import MISTAKE, Listed
from envlab.tui import card, draw
from envlab.tui.dialogs import Ask, Confirm
from envlab.tui.editor import Editor
from envlab.tui.episode import EpisodeScreen
from envlab.tui.page import Page
from envlab.tui.play import PlayScreen
from envlab.tui.widgets import Choices, Pane, Rows
from envlab.views.formatting import spaced

EMPTY = "No candidate yet. Press 1 for the Rigger, then n to run to the first review."


class ReviewPage(Page):
    """Code gives the verdict and you give the decision. Enter opens the cited steps."""

    BINDINGS = [
        Binding("a", "approve", "Approve", tooltip="Approve; against the verdict it asks first"),
        Binding("r", "reject", "Reject", tooltip="Reject, with a reason that the designer reads"),
        Binding("e", "edit", "Edit", tooltip="Edit in $EDITOR, and validate again"),
        Binding("m", "more", "More", tooltip="Play more rollouts, and judge again"),
        Binding("u", "undo", "Undo", tooltip="Undo the decision"),
        Binding("n", "next", "Next", tooltip="Go to the next candidate that waits"),
        Binding("h", "play", "Play", tooltip="Play this stack by hand"),
        Binding("t", "trajectories", "Episodes", False, tooltip="List this candidate's episodes"),
        Binding("w", "save", "Save", False, tooltip="Save an approved Contract to the library"),
        Binding("escape", "focus_on('list')", "Back to the list", False),
    ]
    shown: Card  # the actions that use it are off until there is one
    number: int | None = None  # of the card that is shown
    waiting: list[int] = []

    def __init__(self) -> None:
        super().__init__()
        self.editor = Editor(lambda number, text: EditCandidate(candidate=number, text=text))

    def body(self) -> Iterator[Widget]:
        yield Rows("#", "Task", "State", id="list")
        yield Pane(Static(id="top"), Choices(id="cites", compact=True), Static(id="rest"))

    def on_screen_resume(self) -> None:
        self.query_one(Rows).focus()

    async def load(self) -> None:
        candidates, rows = (
            await self.lab.read(store.candidates.for_review) or [],
            self.query_one(Rows),
        )
        self.waiting = [one.id for one in candidates if one.waiting]
        wanted = self.lab.wanted_candidate
        same_card = await self.lab.read(store.candidates.on_card, wanted) if wanted else None
        rows.fill(
            ((one.id, _cells(one)) for one in candidates), same_card[0].id if same_card else None
        )
        rows.display, self.lab.wanted_candidate = bool(candidates), None
        if candidates and self.focused is None:
            rows.focus()
        await self.show_selected()

    async def show_selected(self) -> None:
        number, cites = self.query_one(Rows).selected, self.query_one(Choices)
        found = await self.lab.read(store.cards.get, number) if number else None
        if found and (found.id != self.number or found != self.shown):
            if found.id != self.number:
                self.query_one(Pane).scroll_home(animate=False)
            self.number, self.shown = found.id, found
            self.query_one("#top", Static).update(card.top(found))
            self.query_one("#rest", Static).update(card.rest(found, self.app.current_theme.dark))
            cites.set_options([text for text, _, _ in card.cites(found)])
            self.refresh_bindings()
        elif not self.number:
            self.query_one("#top", Static).update(draw.hint(EMPTY))
        cites.display = bool(cites.option_count)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        decision = self.shown.decision if self.number else None
        undecided = bool(
            self.number and self.shown.verdict and not (decision or self.shown.control)
        )
        allowed = dict.fromkeys(("edit", "play", "trajectories"), bool(self.number))
        allowed |= dict.fromkeys(("approve", "reject", "more"), undecided)
        allowed |= {"undo": bool(decision), "save": decision is Approval.APPROVED}
        if self.number and self.shown.stages:  # they are about one stack
            allowed |= dict.fromkeys(("edit", "more", "save"), False)
        allowed["next"] = any(number != self.number for number in self.waiting)
        return allowed.get(action, True)

    def on_data_table_row_selected(self) -> None:
        if (cites := self.query_one(Choices)).option_count:
            cites.highlighted = 0
            cites.focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        _, episode, step = card.cites(self.shown)[event.option_index]
        self.app.push_screen(EpisodeScreen(episode, step))

    @work
    async def action_approve(self) -> None:
        one = self.shown
        question = f"The verdict is {spaced(str(one.verdict))}. Approve it anyway? "
        question += "The override is recorded."
        if one.accepted or await self.app.push_screen_wait(Confirm(question)):
            await self.lab.tell(Approve(candidate=one.id, override=not one.accepted))

    @work
    async def action_reject(self) -> None:
        one = self.shown
        warning = "This overrides the verdict, and is recorded. " if one.accepted else ""
        reason = await self.app.push_screen_wait(Ask(warning + "What should the designer change?"))
        if reason is not None:
            await self.lab.tell(Reject(candidate=one.id, reason=reason))

    async def action_more(self) -> None:
        await self.lab.tell(PlayMore(candidate=self.shown.id))

    @work
    async def action_undo(self) -> None:
        number = self.shown.id
        resting = await self.lab.read(dependents, number)
        if resting and (resting.approved or resting.rounds):
            parts = {"later approval": len(resting.approved), "scored round": len(resting.rounds)}
            lost = " and ".join(counted(n, noun) for noun, n in parts.items() if n)
            question = f"This also withdraws {lost}. Their episodes are kept. Undo it?"
            if not await self.app.push_screen_wait(Confirm(question)):
                return
        await self.lab.tell(Undo(candidate=number))

    async def action_edit(self) -> None:
        suffix, text = as_text(self.shown.body.components[-1])
        if added := await self.editor.edit(self.lab, self.shown.id, text, f"component{suffix}"):
            self.lab.wanted_candidate = added
            self.reload()

    def action_next(self) -> None:
        self.lab.wanted_candidate = next(number for number in self.waiting if number != self.number)
        self.reload()

    def action_play(self) -> None:
        self.app.push_screen(PlayScreen(self.shown.stack))

    async def action_trajectories(self) -> None:
        await self.lab.find(f"candidate:{self.shown.id}")

    @work
    async def action_save(self) -> None:
        if not (contracts := [c for c in self.shown.body.components if isinstance(c, Contract)]):
            self.lab.warn("This stack has no Contract.")
        elif name := await self.app.push_screen_wait(Ask("Its name in components/:")):
            try:
                self.notify(f"Saved {save_contract(contracts[-1], name)}.", markup=False)
            except (InputError, OSError) as error:
                self.lab.warn(str(error))


def _cells(one: Listed) -> list[Text]:
    word = one.decision or one.verdict
    state = draw.marked(word) if word else Text("▶ validating")
    state = Text("? waiting", "bold") if one.waiting else state
    state = draw.hint(f"{one.control} control") if one.control else state
    name = draw.short(one.task, 24)
    if one.strategy == MISTAKE:
        name = draw.line(f"r{one.ordinal} {one.candidates}× {spaced(one.weakness or '')}", 28)
    return [Text(str(one.id)), name, state]
