"""The Skills page."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget

from envlab.lab.editing import skill_as_text
from envlab.store import Row
from envlab.tui import draw
from envlab.tui.compare import CompareScreen
from envlab.tui.editor import Editor
from envlab.tui.episode import EpisodeScreen
from envlab.tui.page import Page
from envlab.tui.widgets import Detail, Rows

EMPTY = "No skill yet. Press 7 for the Results, then e to learn and score."
AGAIN = "It counts from the next scoring: press 7, then e."


class SkillsPage(Page):
    """What each arm has learned. Enter opens the episodes that a skill came from."""

    BINDINGS = [
        Binding("space", "switch", "On/off", tooltip="Switch this skill off, or on again"),
        Binding("e", "edit", "Edit", tooltip="Edit in $EDITOR"),
        Binding("c", "candidate", "Component", tooltip="The candidate that it was learned on"),
        Binding("t", "trajectories", "Given to", tooltip="List the episodes that were given it"),
    ]
    shown: Row = {}

    def __init__(self) -> None:
        super().__init__()
        self.editor = Editor("edit_skill")

    def body(self) -> Iterator[Widget]:
        yield Rows("#", "Arm", "", "Skill", id="list")
        yield Detail()

    async def load(self) -> None:
        skills = await self.lab.ask("skills") or ()
        self.query_one(Rows).fill((skill["id"], _cells(skill)) for skill in skills)
        await self._detail()

    async def _detail(self) -> None:
        number = self.query_one(Rows).selected
        self.shown = (number and await self.lab.ask("skill", number)) or {}
        self.query_one(Detail).show(_skill(self.shown) if self.shown else draw.hint(EMPTY))
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        needs = {"switch": "id", "edit": "id", "trajectories": "id", "candidate": "candidate"}
        return action not in needs or bool(self.shown.get(needs[action]))

    def on_data_table_row_highlighted(self) -> None:
        self.run_worker(self._detail, group="detail", exclusive=True)  # type: ignore[arg-type]

    def on_data_table_row_selected(self) -> None:
        if episodes := self.shown.get("episodes"):
            self.app.push_screen((CompareScreen if episodes[1:] else EpisodeScreen)(*episodes))

    async def action_switch(self) -> None:
        await self.lab.tell("switch_skill", self.query_one(Rows).selected)
        self.notify(AGAIN)

    async def action_edit(self) -> None:
        if await self.editor.edit(
            self.lab, self.shown["id"], skill_as_text(self.shown), "skill.txt"
        ):
            self.notify(AGAIN)

    async def action_candidate(self) -> None:
        await self.lab.review(self.shown["candidate"])

    async def action_trajectories(self) -> None:
        await self.lab.find(f"skill:{self.shown['id']}")


def _cells(skill: Row) -> list[Text]:
    state = Text("stale" if skill["stale"] else "on") if skill["enabled"] else Text("off", "bold")
    return [Text(str(skill["id"])), Text(skill["arm"]), state, draw.line(skill["title"], 48)]


def _skill(skill: Row) -> RenderableType:
    episodes = ", ".join(map(str, skill["episodes"]))
    facts = {
        "Form": f"{skill['form']}{', edited' * skill['edited']}, round {skill['round']}",
        "Applies": skill["applies"],
        "From": skill["task"] and f"{skill['task']}, episode {episodes}",
        "Component": skill["candidate"] and f"candidate {skill['candidate']}",
        "Weakness": (skill["weakness"] or "").replace("_", " "),
    }
    rows = [(Text(name), draw.line(fact, 300)) for name, fact in facts.items() if fact]
    return Group(draw.pairs(*rows), Text(), draw.plain(skill["text"]))
