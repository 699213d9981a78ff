"""One episode, a step at a time."""

import json
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from envlab.core.records import Action
from envlab.harness.stack import Stack
from envlab.store import Row
from envlab.tui import draw
from envlab.tui.page import BACK, Page
from envlab.tui.play import PlayScreen
from envlab.tui.widgets import Detail, Rows


class EpisodeScreen(Page):
    """What was sent and what ran, what came back and what was shown, and which layer did it."""

    BINDINGS = [
        BACK,
        Binding(
            "p", "prompt", "Prompt/layers", tooltip="The exact prompt and raw reply, or layers"
        ),
        Binding("y", "copy", "Copy", tooltip="Copy this step, or its prompt, in full"),
        Binding("f", "fork", "Fork", tooltip="Make a Stage that starts after this step"),
        Binding("h", "play", "Play", tooltip="Play this stack by hand"),
    ]

    def __init__(self, number: int, step: int = 0) -> None:
        super().__init__()
        self.number, self.first, self.prompting = number, step, False
        self.episode: Row = {}

    def body(self) -> Iterator[Widget]:
        yield Static(id="title")
        yield Rows("Step", "Action", "", id="list")
        yield Detail()

    async def load(self) -> None:
        if self.episode or not (episode := await self.lab.ask("episode", self.number)):
            return  # a finished episode never changes
        self.episode = episode
        facts = f"· {episode['purpose']} · {Stack.model_validate(episode['body'])}"
        title = Text.assemble(f"Episode {self.number} ", draw.marked(episode["outcome"]), " · ")
        title += draw.short(episode["task"], 24) + Text(" ") + draw.line(facts)
        if episode["error"]:
            title += draw.plain(
                f"\n! The {episode['error_source']} failed: {episode['error'][:300]}"
            )
        self.query_one("#title", Static).update(title)
        start = (0, [Text("0"), draw.hint("start"), Text()])
        self.query_one(Rows).fill(
            [start, *((s["n"], _cells(s)) for s in episode["steps"])], self.first
        )
        await self._detail()

    async def _detail(self) -> None:
        if step := await self.lab.ask("step", self.number, self.query_one(Rows).selected or 0):
            pane = self.query_one(Detail)
            given = self.episode["skills"] if not step["n"] else []
            pane.show(_prompt(step) if self.prompting else _layers(step, given))
            pane.scroll_home(animate=False)

    def on_data_table_row_highlighted(self) -> None:
        self.run_worker(self._detail, group="detail", exclusive=True)  # type: ignore[arg-type]

    async def action_prompt(self) -> None:
        self.prompting = not self.prompting
        await self._detail()

    async def action_copy(self) -> None:
        if step := await self.lab.ask(
            "step", self.number, self.query_one(Rows).selected or 0, True
        ):
            whole = json.dumps(step, indent=2, ensure_ascii=False)
            self.app.copy_to_clipboard(step.get("prompt", "") if self.prompting else whole)
            self.notify("Copied.")

    async def action_fork(self) -> None:
        if added := await self.lab.tell("fork", self.number, self.query_one(Rows).selected or 0):
            await self.lab.review(added)

    def action_play(self) -> None:
        if self.episode:
            self.app.push_screen(PlayScreen(self.episode["stack"]))


def _cells(step: Row) -> list[Text]:
    flag = next((flag for flag in ("blocked", "refused", "changed") if step[flag]), "")
    return [Text(str(step["n"])), draw.line(step["action"], 30), Text(flag, "bold")]


def _layers(step: Row, skills: list[Row]) -> RenderableType:
    rows: list[tuple[RenderableType, ...]] = [
        (Text(f"Skill {skill['id']}"), draw.line(skill["title"])) for skill in skills
    ]

    def changes(on_action: bool) -> None:
        for change in step["changes"]:
            if (change["hook"] == "filter_action") == on_action:
                by = draw.plain(f"{change['layer']}, {change['hook']}: ", "bold")
                rows.append((Text("  ↓"), Text.assemble(by, draw.line(change["after"], 120))))

    if step["n"]:
        rows.append((Text("Sent"), draw.plain(step["action"])))
        changes(True)
        ran = draw.plain(Action(**step["ran"])) if step["ran"] else draw.hint("nothing")
        rows.append((Text("Ran"), ran + Text(" (refused)" * step["refused"], "bold")))
    same = step["shown"] == step["made"]
    rows.append((Text("Came back"), draw.plain(step["made"])))
    changes(False)
    rows.append((Text("Shown"), draw.hint("the same") if same else draw.plain(step["shown"])))
    if step["n"]:
        rows.append(
            (Text("Reward"), Text(f"{step['reward']:g}{', and it ends' * step['terminated']}"))
        )
    return draw.pairs(*rows)


def _prompt(step: Row) -> RenderableType:
    if not step.get("prompt"):
        return draw.hint("No model was asked here. Choose a step that the policy played.")
    cost = f"{step['reply_tokens']} tokens, {step['seconds']:.2f} s"
    return Group(
        draw.section(f"Raw reply ({cost})", draw.plain(step["reply"].rstrip())),
        draw.section(f"Prompt ({step['prompt_tokens']} tokens)", draw.plain(step["prompt"])),
    )
