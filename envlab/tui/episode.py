"""One episode, a step at a time."""

import json
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from envlab import store
from envlab.service.messages import Draw, Fork
from envlab.store.browsing import EpisodeOutline, StepDetail, StepOutline
from envlab.tui import draw
from envlab.tui.page import BACK, Page
from envlab.tui.play import PlayScreen
from envlab.tui.widgets import Pane, Rows, SceneView, side


class EpisodeScreen(Page):
    """What was sent and what ran, what came back and what was shown, and which layer did it."""

    BINDINGS = [
        BACK,
        Binding("p", "prompt", "Prompt/layers", tooltip="The exact prompt and reply, or layers"),
        Binding("y", "copy", "Copy", tooltip="Copy this step, or its prompt, in full"),
        Binding("f", "fork", "Fork", tooltip="Make a Stage that starts after this step"),
        Binding("h", "play", "Play", tooltip="Play this stack by hand"),
    ]

    def __init__(self, number: int, step: int = 0) -> None:
        super().__init__()
        self.number = number
        self.first = step
        self.prompting = False
        self.episode: EpisodeOutline | None = None

    def body(self) -> Iterator[Widget]:
        yield Static(id="title")
        yield side(Rows("Step", "Action", "", id="list"))
        yield Pane(Static(id="step"), SceneView())

    @property
    def step(self) -> int:
        return self.query_one(Rows).selected or 0

    async def on_mount(self) -> None:
        await self.load()  # so that the first frame is the finished one

    async def load(self) -> None:
        if self.episode:
            return  # a finished episode never changes
        outline = await self.lab.read(store.browsing.outline, self.number)
        if not outline:
            return
        self.episode = outline
        title = Text.assemble(f"Episode {self.number} ", draw.marked(outline.outcome), " · ")
        title += draw.short(outline.task, 24) + Text(" ")
        if outline.reason:
            title += draw.line(f"· {outline.reason}") + Text(" ")
        title += draw.line(f"· {outline.purpose} · {outline.body}")
        if outline.error:
            title += draw.plain(f"\n! The {outline.error_source} failed: {outline.error[:300]}")
        self.query_one("#title", Static).update(title)
        start = (0, [Text("0"), draw.hint("start"), Text()])
        self.query_one(Rows).fill([start, *((s.n, _cells(s)) for s in outline.steps)], self.first)
        await self.show_selected()

    async def show_selected(self) -> None:
        if self.episode and (
            step := await self.lab.read(store.browsing.step, self.number, self.step)
        ):
            await self.draw_scene(Draw(episodes=[self.number], step=step.n))
            given = {} if step.n else self.episode.skills
            shown = _prompt(step) if self.prompting else _layers(step, given)
            self.query_one("#step", Static).update(shown)
            self.query_one(Pane).scroll_home(animate=False)

    async def action_prompt(self) -> None:
        self.prompting = not self.prompting
        await self.show_selected()

    async def action_copy(self) -> None:
        if step := await self.lab.read(store.browsing.whole_step, self.number, self.step):
            whole = json.dumps(step, indent=2, ensure_ascii=False)
            self.app.copy_to_clipboard(step.get("prompt", "") if self.prompting else whole)
            self.notify("Copied.")

    async def action_fork(self) -> None:
        if added := await self.lab.tell(Fork(episode=self.number, step=self.step)):
            await self.lab.review(added)

    def action_play(self) -> None:
        if self.episode:
            self.app.push_screen(PlayScreen(self.episode.stack))


def _cells(step: StepOutline) -> list[Text]:
    flags = {"blocked": step.blocked, "refused": step.refused, "changed": step.changed}
    flag = next((flag for flag in flags if flags[flag]), "")
    return [Text(str(step.n)), draw.line(step.action, 30), Text(flag, "bold")]


def _layers(step: StepDetail, skills: dict[int, str]) -> RenderableType:
    rows = [(f"Skill {number}", draw.line(title)) for number, title in skills.items()]

    def changes(on_action: bool) -> None:
        for change in step.changes:
            if (change.hook == "filter_action") == on_action:
                by = draw.plain(f"{change.layer}, {change.hook}: ", "bold")
                rows.append(("  ↓", Text.assemble(by, draw.line(change.after, 120))))

    if step.n:
        rows.append(("Sent", draw.plain(step.action)))
        if step.label not in (None, step.action):
            rows.append(("Teacher", draw.plain(step.label, "bold")))
        changes(True)
        ran = draw.plain(step.ran) if step.ran else draw.hint("nothing")
        rows.append(("Ran", ran + Text(" (refused)", "bold") if step.refused else ran))
    rows.append(("Came back", draw.plain(step.made)))
    changes(False)
    same = step.shown == step.made
    rows.append(("Shown", draw.hint("the same") if same else draw.plain(step.shown)))
    if step.n:
        rows.append(
            ("Reward", Text(f"{step.reward:g}{', and it ends' if step.terminated else ''}"))
        )
    return draw.pairs(*rows)


def _prompt(step: StepDetail) -> RenderableType:
    if not step.prompt:
        return draw.hint("No model was asked here. Choose a step that the policy played.")
    cost = f"{step.reply_tokens} tokens, {step.seconds:.2f} s"
    return Group(
        draw.section(f"Raw reply ({cost})", draw.plain(step.reply.rstrip())),
        draw.section(f"Prompt ({step.prompt_tokens} tokens)", draw.plain(step.prompt)),
    )
