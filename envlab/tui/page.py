"""What the pages of a session share: the tabs, the status line, the footer and reloading."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from envlab.tui import draw
from envlab.tui.widgets import Pane

if TYPE_CHECKING:
    from envlab.tui.app import Lab

TABS = {
    "rigger": "Rigger",
    "review": "Review",
    "trajectories": "Trajectories",
    "overview": "Overview",
    "sql": "SQL",
    "skills": "Skills",
    "results": "Results",
}
PACES = {"paused": "paused", "review": "running to a review", "run": "running"}
BACK = Binding("escape", "app.pop_screen", "Back")


class Page(Screen[None]):
    """Its docstring is its help. `load` draws it, whenever the session has changed."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]
    BINDINGS = [
        Binding("J,ctrl+d", "scroll_pane(1)", "Scroll the pane down", False),
        Binding("K,ctrl+u", "scroll_pane(-1)", "Scroll the pane up", False),
    ]

    @property
    def lab(self) -> "Lab":
        return cast("Lab", self.app)

    def compose(self) -> ComposeResult:
        yield Static(id="tabs")
        with Container(id="body"):
            yield from self.body()
        yield Static(id="alert")
        yield Static(id="status")
        yield Static(id="keys")  # Textual's Footer is a widget a key, built anew on each change

    def body(self) -> Iterator[Widget]:
        raise NotImplementedError

    async def load(self) -> None:
        """Ask the session, and draw."""

    def reload(self) -> None:
        self.run_worker(self.load, group="load", exclusive=True)  # type: ignore[arg-type]

    def on_screen_resume(self) -> None:
        self.tick()
        self.refresh_bindings()
        self.reload()

    def tick(self) -> None:
        """Draw what changes from moment to moment."""
        lab, status = self.lab, self.lab.status
        self._put("#tabs", _tabs(lab.current_mode, lab.summary.get("waiting", 0)))
        problem = lab.trouble or status.get("error")
        self.query("#alert").set(display=bool(problem))
        self._put("#alert", draw.line(f"! {problem} Press R to start again.", 600))
        if status:
            self._put(
                "#status",
                _status(status, lab.summary, lab.client is not None and lab.client.attached),
            )

    def refresh_bindings(self) -> None:
        super().refresh_bindings()
        if self.is_mounted and self.is_active:
            live = [
                key for _, key, enabled, _ in self.active_bindings.values() if key.show and enabled
            ]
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


def _tabs(current: str, waiting: int) -> Content:
    tabs = []
    for number, (mode, title) in enumerate(TABS.items(), 1):
        label = f"{number} {title}{f' ({waiting})' if mode == 'review' and waiting else ''}"
        shown = f"[b reverse]▸{label} [/]" if mode == current else f" {label} "
        tabs.append(f"[@click=app.go('{mode}')]{shown}[/]")
    return Content.from_markup("".join(tabs))


def _status(status: dict[str, Any], summary: dict[str, Any], attached: bool) -> Text:
    busy, mode = status["busy"], status["mode"]
    left = summary.get("iterations", 0) - summary.get("done", 0) - summary.get("waiting", 0)
    pace = PACES[mode] if mode != "run" or busy or left > 0 or status["studying"] else "finished"
    parts = ["stepping" if busy and mode == "paused" else pace, "attached" * attached]
    parts += [
        status["model"],
        status["device"] or ("loading" if busy else "not loaded") * bool(status["model"]),
    ]
    if status["speed"] >= 1:
        parts.append(f"{status['speed']:.0f} tok/s")
    if status["seconds_a_task"] and left > 0:
        parts.append(f"~{max(1, round(left * status['seconds_a_task'] / 60))} min left")
    return draw.line(" · ".join(filter(None, parts)))
