"""What the pages of a session share: the tabs, the status line, the footer and reloading."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack
from typing import cast

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.events import ScreenResume
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from envlab.core.text import counted
from envlab.harness.scene import Scene
from envlab.service.messages import Draw
from envlab.service.status import Pace, Status
from envlab.store.overview import Summary
from envlab.tui import draw, guide, scene
from envlab.tui.connected import ConnectedApp
from envlab.tui.widgets import Pane, SceneView
from envlab.views.formatting import rigged

ROOMY_TABS = 96  # columns
HIDDEN_WHILE_EMPTY = ("sql", "skills")  # they are last, so the digits have no gap
WIDE = 110  # columns
BRIEF = 0.05  # seconds that a frame waits for more to draw, since each costs about as much
BACK = Binding("escape", "app.pop_screen", "Back")


class Page(Screen[None]):
    """Its docstring is its help. `load` draws it, whenever the session has changed."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]
    BINDINGS = [
        Binding("J,ctrl+d", "scroll_pane(1)", "Scroll the pane down", False),
        Binding("K,ctrl+u", "scroll_pane(-1)", "Scroll the pane up", False),
    ]
    _scene: Draw | None = None  # that was last asked for

    @property
    def lab(self) -> ConnectedApp:
        return cast(ConnectedApp, self.app)

    def compose(self) -> ComposeResult:
        self.add_class("-wide" if self.app.size.width >= WIDE else "-narrow")  # saves a frame
        yield Static(id="tabs")
        with Container(id="body"):
            yield from self.body()
        yield Static(id="alert")
        yield Static(id="next")
        yield Static(id="status")
        yield Static(id="keys")  # Textual's Footer is a widget a key, built anew on each change

    def body(self) -> Iterator[Widget]:
        """Yield the page's own widgets."""
        raise NotImplementedError

    async def load(self) -> None:
        """Ask the session, and draw."""

    async def show_selected(self) -> None:
        """Draw the details of the row under the cursor."""

    def on_data_table_row_highlighted(self) -> None:
        self.run_worker(self.show_selected, group="detail", exclusive=True)  # type: ignore[arg-type]

    def reload(self) -> None:
        """Run `load`, in place of any that is running."""
        self.run_worker(self.load, group="load", exclusive=True)  # type: ignore[arg-type]

    async def draw_scene(self, wanted: Draw | None) -> None:
        """Draw a map. One that is quick shares the caller's frame, and a slow one comes later."""

        async def fetch() -> Scene | None:
            return await self.lab.ask(wanted) if wanted else None

        async def show() -> None:
            found = await fetching
            for view in self.query(SceneView):
                view.update(scene.drawn(found) if found else "")
                view.set_class(bool(found), "-drawn")

        if wanted != self._scene:
            await asyncio.wait([fetching := asyncio.create_task(fetch())], timeout=BRIEF)
            self._scene = wanted
            self.workers.cancel_group(self, "scene")
            if fetching.done():
                await show()
            else:
                self.run_worker(show, group="scene")  # type: ignore[arg-type]

    @on(ScreenResume)
    def _resume(self, event: ScreenResume) -> None:
        event.refresh_styles = False  # they are current, and applying them empties every cache
        self.tick()
        self.refresh_bindings()
        self.run_worker(self._enter, group="load", exclusive=True)  # type: ignore[arg-type]

    async def _enter(self) -> None:
        """Load the page, and hold back its frames meanwhile unless that takes long."""
        with ExitStack() as held:
            held.callback(self.refresh)
            held.enter_context(self.app.batch_update())
            asyncio.get_running_loop().call_later(2 * BRIEF, held.close)
            await self.load()

    def tick(self) -> None:
        """Draw what changes from moment to moment."""
        lab = self.lab
        status = self.lab.status
        empty: set[str] = set()
        if status and lab.summary and lab.milestones:
            empty = guide.empty_pages(lab.summary, lab.milestones)
            step = guide.next_step(status, lab.summary, lab.milestones)
            self._put("#next", draw.line(step.said(lab.current_mode)))
        self._put("#tabs", _tabs(lab.current_mode, lab.waiting, empty, lab.size.width))
        problem = lab.trouble or (status and status.error)
        self.query("#alert").set(display=bool(problem))
        cure = draw.plain(f" Press R to start again. {lab.log_pointer}")
        self._put("#alert", draw.line(f"! {problem}", 600) + cure)
        if status and lab.summary and lab.client:
            self._put("#status", _status(status, lab.summary, lab.client.attached))

    def refresh_bindings(self) -> None:
        super().refresh_bindings()
        if self.is_mounted and self.is_active:
            bound = self.active_bindings.values()
            live = [key for _, key, enabled, _ in bound if key.show and enabled]
            self._put("#keys", Content("  ").join(self._link(key) for key in live))

    def _link(self, key: Binding) -> Content:
        markup = f"[@click=app.simulate_key('{key.key}')][b]$key[/] $what[/]"
        return Content.from_markup(markup, key=self.app.get_key_display(key), what=key.description)

    def action_focus_on(self, name: str) -> None:
        self.query_one(f"#{name}").focus()

    def action_scroll_pane(self, direction: int) -> None:
        for pane in self.query(Pane):
            pane.scroll_relative(y=direction * max(1, pane.size.height // 2), animate=False)

    def _put(self, selector: str, content: Text | Content) -> None:
        for widget in self.query(selector).results(Static):  # none, once the screen is closing
            if widget.content != content:
                widget.update(content, layout=selector == "#alert")


def _tabs(current: str, waiting: int, empty: set[str], width: int) -> Content:
    gap = " " if width >= ROOMY_TABS else ""
    tabs = []
    for number, (mode, title) in enumerate(guide.TABS.items(), 1):
        count = f" ({waiting})" if waiting and mode == "review" else ""
        label = f"{number} {title}{count}{gap}"
        if mode == current:
            shown = f"[b reverse]▸{label}[/]"
        elif mode not in empty:
            shown = f" {label}"
        elif mode not in HIDDEN_WHILE_EMPTY:
            shown = f" [dim]{label}[/]"
        else:
            continue
        tabs.append(f"[@click=app.go('{mode}')]{shown}[/]")
    return Content.from_markup("".join(tabs))


def _status(status: Status, summary: Summary, attached: bool) -> Text:
    parts = [_activity(status, summary), *["attached"] * attached]
    if status.progress:
        parts.append(status.progress)
    elif status.jobs:
        parts.append(rigged(summary.progress, status.seconds_a_task))
    if status.speed >= 1:
        parts.append(f"{status.speed:.0f} tok/s")
    if summary.warnings:
        parts.append(f"{counted(len(summary.warnings), 'warning')} on the Score page")
    if summary.trimmed:
        parts.append(f"{counted(summary.trimmed, 'prompt')} trimmed")
    parts.append(status.model)
    if status.device is not None:
        parts.append(status.device or ("loading" if status.jobs else "not loaded"))
    return draw.line(" · ".join(filter(None, parts)))


def _activity(status: Status, summary: Summary) -> str:
    if status.scoring:
        return "scoring"
    if status.pace is Pace.PAUSED and status.jobs:
        return "stepping"
    if status.pace is Pace.PAUSED and (summary.ready or status.evaluating):
        return "paused" if summary.episodes else "ready"
    if status.jobs or summary.ready or status.progress:
        return "running" if status.pace is Pace.RUN else "running to a review"
    if summary.failed:
        return f"{counted(len(summary.failed), 'task')} stopped by an error"
    return "waiting for your reviews" if summary.waiting else "finished"
