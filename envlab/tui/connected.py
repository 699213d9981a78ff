"""What every screen uses of the app: the session's owner, and the ways to other pages."""

import asyncio
import time
from collections.abc import Callable
from typing import Concatenate

from textual import events, work
from textual.app import App

from envlab import store
from envlab.core import log
from envlab.core.errors import EnvlabError
from envlab.core.text import printable
from envlab.service.channel import Gone
from envlab.service.client import Client
from envlab.service.messages import GetStatus, P, Read, Retry, ServiceMessage, T
from envlab.service.status import Status
from envlab.session import recent
from envlab.store import Database
from envlab.store.overview import Milestones, Summary
from envlab.tui import guide
from envlab.tui.threads import off_thread

POLL = 0.25  # seconds
MOST_STALE = 1.5  # seconds for which keys may put off a poll


class ConnectedApp(App[bool]):
    """It ends with True if the user wants the Start screen."""

    def __init__(self, client: Client | None = None) -> None:
        super().__init__()
        self.client = client
        self.status: Status | None = None  # None while the owner cannot be reached
        self.summary: Summary | None = None
        self.milestones: Milestones | None = None
        self.trouble: str | None = None  # why it cannot be reached
        self.wanted_candidate: int | None = None  # for the Review page to select
        self.wanted_search: str | None = None  # for the Episodes page to run
        self._pressed_at = 0.0
        self._polled_at = 0.0

    @work
    async def enter(self, client: Client) -> None:
        """Show a session."""
        self.client = client
        recent.remember(client.path)
        await self.poll()
        page = "score"
        if self.status and self.summary and self.milestones:
            page = guide.news(self.status, self.summary, self.milestones)
        await self.switch_mode(page)
        self.set_interval(POLL, self._poll_between_keys)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self._pressed_at = time.monotonic()
        await super().on_event(event)

    async def _poll_between_keys(self) -> None:
        """Poll, unless a key was just pressed. Its answer should not wait for a page's reload."""
        now = time.monotonic()
        if now - self._pressed_at > POLL or now - self._polled_at > MOST_STALE:
            self._polled_at = now
            await self.poll()

    async def send(self, message: ServiceMessage[T]) -> T:
        """Return the owner's answer, or raise its error."""
        assert self.client
        answer: T = await off_thread(self.client.send, message)
        if not self.is_running:  # the user quit meanwhile, and the page that asked is coming apart
            raise asyncio.CancelledError
        return answer

    async def ask(self, message: ServiceMessage[T]) -> T | None:
        """Return the owner's answer. If there is none, tell the user why and return None."""
        try:
            return await self.send(message)
        except EnvlabError as error:
            if not isinstance(error, Gone):  # `poll` shows that one
                self.warn(str(error))
            return None

    async def read(
        self, query: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """Ask for the result of one of the store's queries."""
        return await self.ask(Read(query, *args, **kwargs))

    async def tell(self, message: ServiceMessage[T]) -> T | None:
        """Ask for a change, and draw it at once."""
        answer = await self.ask(message)
        await self.poll()
        return answer

    async def poll(self) -> None:
        """Fetch the status, and the summary if the session has changed."""
        before = self.status
        try:
            status = await self.send(GetStatus())
            if not before or status.version != before.version:
                self.summary = await self.send(Read(store.overview.summary))
                self.milestones = await self.send(Read(store.overview.milestones))
            self.status = status
            self.trouble = None
        except EnvlabError as error:
            self.status = None
            if before and self.client and self.client.attached:  # the run has finished
                self.action_restart()
            else:
                self.trouble = self.trouble or f"{error} Finished work is kept."
        self.polled(before)

    def polled(self, before: Status | None) -> None:
        """Draw what has changed since the status `before`."""

    @property
    def waiting(self) -> int:
        return self.summary.waiting if self.summary else 0

    @property
    def log_pointer(self) -> str:
        return log.pointer(self.client.path) if self.client else ""

    def inform(self, message: str) -> None:
        """Show a message, whose text is never parsed."""
        self.notify(printable(message), markup=False)

    def warn(self, message: str) -> None:
        """Show a warning, whose text is never parsed."""
        self.notify(printable(message), severity="warning", markup=False, timeout=12)

    async def review(self, candidate: int) -> None:
        """Go to a candidate on the Review page."""
        self.wanted_candidate = candidate
        await self.action_go("review")

    async def find(self, search: str) -> None:
        """Go to a search on the Episodes page."""
        self.wanted_search = search
        await self.action_go("episodes")

    async def action_go(self, mode: str) -> None:
        with self.batch_update():
            while len(self.screen_stack) > 1:
                await self.pop_screen()
            await self.switch_mode(mode)

    def delay_update(self, delay: float = 0.05) -> None:
        """Do not wait on a change of page: a page holds back its own frames while it loads."""

    @work(exclusive=True, group="restart")
    async def action_restart(self) -> None:
        assert self.client
        try:
            if not self.status:
                await off_thread(self.client.connect)
            await self.tell(Retry())
        except EnvlabError as error:
            self.trouble = str(error)
