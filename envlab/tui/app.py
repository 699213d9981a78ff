"""The app: its pages, and the keys that work everywhere."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import ModalScreen, Screen

from envlab.service.status import Status
from envlab.tui.connected import ConnectedApp
from envlab.tui.dialogs import Help
from envlab.tui.episodes import EpisodesPage
from envlab.tui.guide import TABS
from envlab.tui.page import Page
from envlab.tui.queries import SqlPage
from envlab.tui.results import ResultsPage
from envlab.tui.review import ReviewPage
from envlab.tui.rigger import RiggerPage
from envlab.tui.score import ScorePage
from envlab.tui.session import SessionPage
from envlab.tui.skills import SkillsPage

EVERYWHERE = [
    ("↑ ↓ j k", "Move"),
    ("enter", "Open"),
    ("tab", "The next pane"),
    ("^p", "The command palette"),
]


def _start() -> Screen[None]:
    from envlab.tui.start import StartScreen  # it checks recipes, and so imports nearly everything

    return StartScreen()


def _activity(status: Status | None) -> object:
    return status and (status.pace, list(status.jobs), status.evaluating, status.scoring)


class Lab(ConnectedApp):
    TITLE = "envlab"
    CSS_PATH = "lab.tcss"
    MODES = {
        "start": _start,
        "rigger": RiggerPage,
        "review": ReviewPage,
        "episodes": EpisodesPage,
        "sql": SqlPage,
        "skills": SkillsPage,
        "results": ResultsPage,
        "score": ScorePage,
        "session": SessionPage,
    }
    BINDINGS = [
        *(
            Binding(str(n), f"go('{mode}')", title, False)
            for n, (mode, title) in enumerate(TABS.items(), 1)
        ),
        Binding("R", "restart", "Start again after a failure", False),
        Binding("T", "toggle_dark", "Light or dark", False),
        Binding("question_mark", "help", "Help", tooltip="These keys, and a glossary"),
        Binding("q", "quit", "Quit"),
    ]

    def on_mount(self) -> None:
        if self.client:
            self.enter(self.client)
        else:
            self.switch_mode("start")

    def on_unmount(self) -> None:
        if self.client:
            self.client.close()

    def polled(self, before: Status | None) -> None:
        if self.is_running and isinstance(page := self.screen, Page) and page.is_mounted:
            page.tick()
            if _activity(self.status) != _activity(before):
                page.refresh_bindings()
            if self.status and self.status.version != (before and before.version):
                page.reload()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.client is not None if action in ("go", "restart") else True

    def action_help(self) -> None:
        if not isinstance(screen := self.screen, ModalScreen):
            bound = [key for _, key in self._keys(screen)]
            keys = [(self.get_key_display(key), key.tooltip or key.description) for key in bound]
            self.push_screen(Help(type(screen).__doc__ or "", [*keys, *EVERYWHERE]))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, key in self._keys(screen):
            run = partial(self.run_action, key.action, node)
            yield SystemCommand(key.description, key.tooltip or self.get_key_display(key), run)
        built_in = super().get_system_commands(screen)
        yield from (command for command in built_in if command.title in ("Theme", "Screenshot"))

    def _keys(self, screen: Screen[Any]) -> list[tuple[DOMNode, Binding]]:
        """Return the page's own keys, then those of every page."""
        shared = Page.BINDINGS if isinstance(screen, Page) else []
        own = vars(type(screen)).get("BINDINGS", [])
        keys = [(screen, b) for b in (*own, *shared)] + [(self, b) for b in self.BINDINGS]
        return [(node, b) for node, b in keys if isinstance(b, Binding)]
