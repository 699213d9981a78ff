"""The Skills page."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget

from envlab import store
from envlab.loop.skill_editing import as_text
from envlab.service.messages import EditSkill, SwitchSkill
from envlab.store import Arm, StoredSkill
from envlab.tui import draw
from envlab.tui.compare import CompareScreen
from envlab.tui.editor import Editor
from envlab.tui.episode import EpisodeScreen
from envlab.tui.page import Page
from envlab.tui.widgets import Detail, Rows, side
from envlab.views.formatting import spaced

EMPTY = "No skill yet. Press 4 for the Results, then e to learn and score."
AGAIN = "It counts from the next scoring: press 4, then e."


class SkillsPage(Page):
    """What each arm has learned. Enter opens the episodes that a skill came from."""

    BINDINGS = [
        Binding("space", "switch", "On/off", tooltip="Switch this skill off, or on again"),
        Binding("e", "edit", "Edit", tooltip="Edit in $EDITOR"),
        Binding("c", "candidate", "Component", tooltip="The candidate that it was learned on"),
        Binding("t", "trajectories", "Given to", tooltip="List the episodes that were given it"),
    ]
    shown: StoredSkill | None = None

    def __init__(self) -> None:
        super().__init__()
        self.editor = Editor(lambda number, text: EditSkill(skill=number, text=text))

    def body(self) -> Iterator[Widget]:
        yield side(Rows("#", "Arm", "", "Skill", id="list"))
        yield Detail()

    async def load(self) -> None:
        skills = await self.lab.read(store.skills.every) or []
        skills.sort(key=lambda stored: stored.arm is not Arm.HARNESSED)
        self.query_one(Rows).fill((stored.skill.id, _cells(stored)) for stored in skills)
        await self.show_selected()

    async def show_selected(self) -> None:
        number = self.query_one(Rows).selected
        self.shown = await self.lab.read(store.skills.get, number) if number else None
        self.query_one(Detail).show(_skill(self.shown) if self.shown else draw.hint(EMPTY))
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "candidate":
            return bool(self.shown and self.shown.candidate)
        return bool(self.shown) or action not in ("switch", "edit", "trajectories")

    def on_data_table_row_selected(self) -> None:
        if self.shown and (episodes := self.shown.episodes):
            self.app.push_screen((CompareScreen if episodes[1:] else EpisodeScreen)(*episodes))

    async def action_switch(self) -> None:
        await self.lab.tell(SwitchSkill(skill=self.query_one(Rows).selected or 0))
        self.notify(AGAIN)

    async def action_edit(self) -> None:
        skill = self.shown and self.shown.skill
        if skill and await self.editor.edit(self.lab, skill.id, as_text(skill), "skill.txt"):
            self.notify(AGAIN)

    async def action_candidate(self) -> None:
        if self.shown and self.shown.candidate:
            await self.lab.review(self.shown.candidate)

    async def action_trajectories(self) -> None:
        await self.lab.find(f"skill:{self.query_one(Rows).selected}")


def _cells(stored: StoredSkill) -> list[Text]:
    state = Text("stale" if stored.stale else "on") if stored.enabled else Text("off", "bold")
    return [Text(str(stored.skill.id)), Text(stored.arm), state, draw.line(stored.skill.title, 48)]


def _skill(stored: StoredSkill) -> RenderableType:
    facts = {
        "Form": f"{stored.skill.form}{', edited' if stored.edited else ''}, round {stored.round}",
        "Applies": stored.skill.applies,
        "From": stored.task and f"{stored.task}, episode {', '.join(map(str, stored.episodes))}",
        "Component": stored.candidate and f"candidate {stored.candidate}",
        "Weakness": spaced(stored.weakness or ""),
    }
    rows = [(name, draw.line(fact, 300)) for name, fact in facts.items() if fact]
    return Group(draw.pairs(*rows), Text(), draw.plain(stored.skill.text))
