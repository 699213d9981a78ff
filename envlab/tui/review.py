"""The Review page."""

import asyncio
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
from envlab.loop.review import Decision, dependents
from envlab.service.messages import Decide, EditCandidate, GetComponent, PlayMore, Undo
from envlab.store import Approval, Candidate, Card
from envlab.tui import card, draw
from envlab.tui.card_list import CardList
from envlab.tui.dialogs import AskDialog, Confirm, Pick
from envlab.tui.editor import Editor
from envlab.tui.episode import EpisodeScreen
from envlab.tui.page import Page
from envlab.tui.play import PlayScreen
from envlab.tui.widgets import Choices, Pane, SceneView, side
from envlab.views import queue
from envlab.views.formatting import spaced

EMPTY = "No candidate yet. The rigger proposes them, and 6, then i brings your own."
FILTER = "Text to find, or filters such as state:waiting verdict:too_hard weakness:loops id:3,4"


class ReviewPage(Page):
    """Code gives the verdict and you give the decision. With cards marked, it is on them all."""

    BINDINGS = [
        Binding(
            "a", "decide(True)", "Approve", tooltip="Approve; against the verdict it asks first"
        ),
        Binding("r", "decide(False)", "Reject", tooltip="Reject, with a reason for the designer"),
        Binding("e", "edit", "Edit", tooltip="Edit in $EDITOR, and validate again"),
        Binding("m", "more", "More", tooltip="Play more rollouts, and judge again"),
        Binding("u", "undo", "Undo", tooltip="Undo this card's decision, or else your last one"),
        Binding("n", "next", "Next", tooltip="Go to the next candidate that waits"),
        Binding("h", "play", "Play", tooltip="Play this stack by hand"),
        Binding("slash", "filter", "Filter", False, tooltip="List only some cards"),
        Binding("o", "order", "Order", False, tooltip="Sort the cards"),
        Binding("space", "mark", "Mark", False, tooltip="Mark this card, or unmark it"),
        Binding("A", "mark_all", "Mark all", False, tooltip="Mark all that are listed, or none"),
        Binding("t", "episodes", "Episodes", False, tooltip="List this candidate's episodes"),
        Binding("w", "save", "Save", False, tooltip="Save an approved Contract to the library"),
        Binding("escape", "back", "Back to the list; there, clear the marks or the filter", False),
    ]
    shown: Card | None = None
    validating: set[int] = set()  # iterations
    last: list[int] = []  # the candidates of the person's last decision
    landed: int | None = None  # the card that followed that decision
    news = ""

    def __init__(self) -> None:
        super().__init__()
        self.editor = Editor(lambda number, text: EditCandidate(candidate=number, text=text))
        self.cards = CardList()
        self.deciding = asyncio.Lock()  # so that a quick second key is for the next card

    def body(self) -> Iterator[Widget]:
        yield side(self.cards)
        cites = Choices(id="cites", compact=True)
        yield Pane(Static(id="top"), cites, SceneView(), Static(id="rest"))
        yield Static(id="note")

    def on_screen_resume(self) -> None:
        self.news = ""
        self.cards.focus()
        self.query_one(Pane).scroll_home(animate=False)

    def tick(self) -> None:
        super().tick()
        if (jobs := set(self.lab.status.jobs if self.lab.status else ())) != self.validating:
            self.validating = jobs
            self.reload()

    async def load(self) -> None:
        every = await self.lab.read(store.candidates.for_review) or []
        self.last = await self.lab.read(store.candidates.last_decided) or []
        wanted = self.lab.wanted_candidate
        same_card = await self.lab.read(store.candidates.on_card, wanted) if wanted else None
        self.cards.show(every, self.validating, same_card[0].id if same_card else None)
        self.lab.wanted_candidate = None
        self.query("#side").set(display=bool(every))
        if every and self.focused is None:
            self.cards.focus()
        await self.show_selected()

    async def show_selected(self) -> None:
        number = self.cards.selected
        cites = self.query_one(Choices)
        found = await self.lab.read(store.cards.get, number) if number else None
        if number != self.cards.selected:
            return
        if number != (self.shown and self.shown.id):
            self.query_one(Pane).scroll_home(animate=False)
        if found != self.shown:
            rest = card.rest(found, self.app.current_theme.dark) if found else ""
            self.query_one("#rest", Static).update(rest)
            cites.set_options([text for text, _, _ in card.cites(found)] if found else [])
        self.shown = found
        cites.display = bool(cites.option_count)
        empty = draw.hint("No card fits. Esc clears the filter." if self.cards.every else EMPTY)
        top = card.top(found, found.iteration in self.validating) if found else empty
        self.query_one("#top", Static).update(top)
        await self.draw_scene(card.scene(found) if found else None)
        self._note()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        candidate = self.shown
        marked = self.cards.marked
        undecided = bool(candidate and not (candidate.decision or candidate.control))
        single = bool(candidate and not candidate.stages)  # a teacher's card holds many stacks
        allowed = dict.fromkeys(("play", "episodes", "mark", "mark_all"), bool(candidate))
        allowed |= {
            "decide": bool(marked or (undecided and candidate and candidate.verdict)),
            "more": undecided and single,
            "edit": single,
            "undo": bool(self._to_undo()),
            "save": bool(single and candidate and candidate.decision is Approval.APPROVED),
            "next": self.cards.next_waiting is not None,
        }
        return allowed.get(action, True)

    def on_data_table_row_selected(self) -> None:
        if (cites := self.query_one(Choices)).option_count:
            cites.highlighted = 0
            cites.focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.shown:
            _, episode, step = card.cites(self.shown)[event.option_index]
            self.app.push_screen(EpisodeScreen(episode, step))

    @work
    async def action_decide(self, approve: bool) -> None:
        async with self.deciding:
            marked = self.cards.marked
            chosen: list[Candidate] = [candidate for candidate in marked if candidate.open]
            if self.shown and not marked:
                chosen = [self.shown]
            if not chosen:
                self.lab.warn("None of the marked cards can be decided.")
            elif decision := await (self._approval if approve else self._rejection)(chosen):
                ids = [c.id for c in chosen]
                following = [c.id for c in self.cards.following]
                override = not all(candidate.accepted for candidate in chosen)
                if await self.lab.ask(Decide(candidates=ids, decision=decision, override=override)):
                    done = "Approved" if approve else "Rejected"
                    left = f" {len(marked) - len(ids)} could not be." * (len(marked) > len(ids))
                    news = f"{done} {_named(ids)}.{left} Press u to undo."
                    undecided = await self.lab.read(store.candidates.waiting) or ()
                    waiting = {candidate.id for candidate in undecided}
                    await self._move_on(next((n for n in following if n in waiting), None), news)
                    self.landed = self.cards.selected

    @work
    async def action_undo(self) -> None:
        async with self.deciding:
            ids = self._to_undo()
            resting = await self.lab.read(dependents, *ids)
            if resting and (resting.approved or resting.rounds):
                parts = {
                    "later approval": len(resting.approved),
                    "scored round": len(resting.rounds),
                }
                lost = " and ".join(counted(n, noun) for noun, n in parts.items() if n)
                question = f"This also withdraws {lost}. Their episodes are kept. Undo it?"
                if not await self.app.push_screen_wait(Confirm(question)):
                    return
            if len(ids) > 0 and await self.lab.ask(Undo(candidates=ids)):
                self.landed = None
                await self._move_on(ids[0], f"Undid the decision on {_named(ids)}.")

    async def action_more(self) -> None:
        await self.lab.tell(PlayMore(candidate=self.cards.selected or 0))

    async def action_edit(self) -> None:
        number = self.cards.selected or 0
        if found := await self.lab.ask(GetComponent(candidate=number)):
            suffix, text = found
            if added := await self.editor.edit(self.lab, number, text, f"component{suffix}"):
                await self._move_on(added, "")

    def action_next(self) -> None:
        self.lab.wanted_candidate = self.cards.next_waiting
        self.reload()

    @work
    async def action_filter(self) -> None:
        if (
            search := await self.app.push_screen_wait(AskDialog(FILTER, self.cards.search))
        ) is not None:
            try:
                self.cards.refilter(search, self.cards.order)
            except InputError as error:
                self.lab.warn(str(error))
            await self.show_selected()

    @work
    async def action_order(self) -> None:
        options = [Text(said) for said in queue.ORDERS.values()]
        if (
            chosen := await self.app.push_screen_wait(Pick("List the cards:", options))
        ) is not None:
            self.cards.refilter(self.cards.search, list(queue.ORDERS)[chosen])
            await self.show_selected()

    def action_mark(self) -> None:
        self.cards.mark()
        self._note()

    def action_mark_all(self) -> None:
        self.cards.mark_all(len(self.cards.marked) < len(self.cards.listed))
        self._note()

    async def action_back(self) -> None:
        if not self.cards.has_focus:
            self.cards.focus()
            self.query_one(Pane).scroll_home(animate=False)
        elif self.cards.marked:
            self.cards.mark_all(False)
        elif self.cards.search:
            self.cards.refilter("", self.cards.order)
        await self.show_selected()

    def action_play(self) -> None:
        if self.shown:
            self.app.push_screen(PlayScreen(self.shown.stack))

    async def action_episodes(self) -> None:
        await self.lab.find(f"candidate:{self.cards.selected}")

    @work
    async def action_save(self) -> None:
        components = self.shown.body.components if self.shown else ()
        contracts = [component for component in components if isinstance(component, Contract)]
        if not contracts:
            self.lab.warn("This stack has no Contract.")
        elif name := await self.app.push_screen_wait(AskDialog("Its name in components/:")):
            try:
                self.notify(f"Saved {save_contract(contracts[-1], name)}.", markup=False)
            except (InputError, OSError) as error:
                self.lab.warn(str(error))

    async def _approval(self, chosen: list[Candidate]) -> Decision | None:
        question = "Approve it anyway? The override is recorded."
        if against := [candidate for candidate in chosen if not candidate.accepted]:
            if len(chosen) == 1:
                question = f"The verdict is {spaced(str(against[0].verdict))}. {question}"
            else:
                said = f"The verdict is against {len(against)} of these {len(chosen)}."
                question = f"{said} Approve them anyway? The overrides are recorded."
            if not await self.app.push_screen_wait(Confirm(question)):
                return None
        return Decision(approve=True)

    async def _rejection(self, chosen: list[Candidate]) -> Decision | None:
        named = _named([candidate.id for candidate in chosen])
        question = f"What should the designer change in {named}?"
        if any(candidate.accepted for candidate in chosen):
            question = f"This overrides the verdict, and is recorded. {question}"
        reason = await self.app.push_screen_wait(AskDialog(question))
        return None if reason is None else Decision(reason=reason)

    def _to_undo(self) -> list[int]:
        shown = self.shown
        if marked := self.cards.marked:
            return [candidate.id for candidate in marked if candidate.decision]
        return [shown.id] if shown and shown.decision and shown.id != self.landed else self.last

    async def _move_on(self, number: int | None, news: str) -> None:
        self.cards.mark_all(False)
        await self.lab.poll()
        self.lab.wanted_candidate = number
        self.news = news
        await self.load()

    def _note(self) -> None:
        self._put("#note", draw.hint(f"{self.news} {self.cards.summary}".strip()))
        self.refresh_bindings()


def _named(ids: list[int]) -> str:
    return f"candidate {ids[0]}" if len(ids) == 1 else f"{len(ids)} candidates"
