"""The app: its pages, the keys that work everywhere, and the line to the session's owner."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import ModalScreen, Screen

from envlab.core.errors import EnvlabError
from envlab.core.text import printable
from envlab.lab import recent
from envlab.lab.channel import Gone
from envlab.lab.client import Client
from envlab.tui.dialogs import Help
from envlab.tui.overview import OverviewPage
from envlab.tui.page import TABS, Page
from envlab.tui.results import ResultsPage
from envlab.tui.review import ReviewPage
from envlab.tui.rigger import RiggerPage
from envlab.tui.skills import SkillsPage
from envlab.tui.sql import SqlPage
from envlab.tui.threads import off_thread
from envlab.tui.trajectories import TrajectoriesPage

POLL = 0.25  # seconds
EVERYWHERE = [
    ("↑ ↓ j k", "Move"),
    ("enter", "Open"),
    ("tab", "The next pane"),
    ("^p", "The command palette"),
]


def _start() -> Screen[None]:
    from envlab.tui.start import StartScreen  # it checks recipes, and so imports nearly everything

    return StartScreen()


class Lab(App[None]):
    TITLE = "envlab"
    CSS_PATH = "lab.tcss"
    MODES = {
        "start": _start,
        "rigger": RiggerPage,
        "review": ReviewPage,
        "trajectories": TrajectoriesPage,
        "overview": OverviewPage,
        "sql": SqlPage,
        "skills": SkillsPage,
        "results": ResultsPage,
    }
    BINDINGS = [
        *(
            Binding(str(n), f"go('{mode}')", title, False)
            for n, (mode, title) in enumerate(TABS.items(), 1)
        ),
        Binding("R", "restart", "Start again after a failure", False),
        Binding("T", "toggle_dark", "Light or dark", False),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, client: Client | None = None) -> None:
        super().__init__()
        self.client, self.objective = client, ""
        self.status: dict[str, Any] = {}
        self.summary: dict[str, Any] = {}
        self.trouble: str | None = None  # why the session's owner cannot be reached

    def on_mount(self) -> None:
        if self.client:
            self.enter(self.client)
        else:
            self.switch_mode("start")

    def on_unmount(self) -> None:
        if self.client:
            self.client.close()

    @work
    async def enter(self, client: Client) -> None:
        self.client = client
        recent.remember(client.path)
        self.objective = await self.ask("objective") or ""
        await self.poll()
        await self.switch_mode("rigger")
        self.set_interval(POLL, self.poll)

    async def call(self, command: str, *args: Any) -> Any:
        assert self.client
        answer = await off_thread(self.client, command, *args)
        if not self.is_running:  # the user quit meanwhile, and the page that asked is coming apart
            raise asyncio.CancelledError
        return answer

    async def ask(self, command: str, *args: Any) -> Any:
        """The owner's answer. If there is none, the user is told why, and it is None."""
        try:
            return await self.call(command, *args)
        except Gone:
            return None  # `poll` shows it
        except EnvlabError as error:
            self.complain(str(error))
            return None

    async def tell(self, command: str, *args: Any) -> Any:
        """A command that changes something, which is drawn at once."""
        answer = await self.ask(command, *args)
        await self.poll()
        return answer

    async def poll(self) -> None:
        before = self.status
        try:
            status = await self.call("status")
            if changed := status["version"] != before.get("version"):
                self.summary = await self.call("summary")
            self.status, self.trouble = status, None
        except EnvlabError as error:
            changed, self.status = False, {}
            if before and self.client and self.client.attached:  # the run has finished
                self.action_restart()
            else:
                self.trouble = self.trouble or f"{error} Finished work is kept."
        if self.is_running and isinstance(page := self.screen, Page) and page.is_mounted:
            page.tick()
            if any(self.status.get(key) != before.get(key) for key in ("mode", "busy", "studying")):
                page.refresh_bindings()
            if changed:
                page.reload()

    def complain(self, message: str) -> None:
        self.notify(printable(message), severity="warning", markup=False)

    async def review(self, candidate: int) -> None:
        await self.action_go("review")
        page = self.screen
        assert isinstance(page, ReviewPage)
        page.wanted = candidate
        page.reload()

    async def find(self, search: str) -> None:
        await self.action_go("trajectories")
        page = self.screen
        assert isinstance(page, TrajectoriesPage)
        page.action_search(search)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.client is not None if action in ("go", "restart") else True

    async def action_go(self, mode: str) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        await self.switch_mode(mode)

    @work(exclusive=True, group="restart")
    async def action_restart(self) -> None:
        assert self.client
        try:
            if not self.status:
                await off_thread(self.client.connect)
            await self.tell("retry")
        except EnvlabError as error:
            self.trouble = str(error)

    def action_help(self) -> None:
        if not isinstance(screen := self.screen, ModalScreen):
            keys = [
                (self.get_key_display(b), b.tooltip or b.description) for _, b in self._keys(screen)
            ]
            self.push_screen(Help(type(screen).__doc__ or "", [*keys, *EVERYWHERE]))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, key in self._keys(screen):
            run = partial(self.run_action, key.action, node)
            yield SystemCommand(key.description, key.tooltip or self.get_key_display(key), run)
        yield from (
            c for c in super().get_system_commands(screen) if c.title in ("Theme", "Screenshot")
        )

    def _keys(self, screen: Screen[Any]) -> list[tuple[DOMNode, Binding]]:
        """The page's own keys, then those of every page."""
        shared = Page.BINDINGS if isinstance(screen, Page) else []
        own = vars(type(screen)).get("BINDINGS", [])
        keys = [(screen, b) for b in (*own, *shared)] + [(self, b) for b in self.BINDINGS]
        return [(node, b) for node, b in keys if isinstance(b, Binding)]
