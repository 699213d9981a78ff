"""The system's Chromium, driven by Playwright. It can reach the sites it is given, and no more."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import BrowserContext, Error, Locator, Page, Request, sync_playwright
from playwright.sync_api import TimeoutError as Late

from envlab.core.errors import InputError

from . import tree
from .syntax import Refused

PORTS = {"http": 80, "https": 443}
ACTION_MS = 5_000
BLOCKED_MS = 250  # in its place, for a target that is blocked on a page whose clock stands still
LOAD_MS = 60_000
QUIET_MS = 500  # page time that passes after an action
BUSY_SECONDS = 5  # the longest wait for a page's requests to end
EPOCH = "2018-01-01T12:00:00Z"
IS_BLOCKED = """element => {
  element.scrollIntoViewIfNeeded();
  const box = element.getClientRects()[0];
  if (!box || element.disabled) return true;
  const root = element.getRootNode();
  return !element.contains(root.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""


class Browser:
    """One Chromium, and a new context for each visit.

    With `frozen`, a page's clock moves only in `wait`. What an agent sees then depends on its
    actions, and not on how long it thinks.
    """

    context: BrowserContext
    page: Page

    def __init__(self, path: str, sites: Sequence[str], *, frozen: bool) -> None:
        self.hosts = {_host(site) for site in sites}
        self.frozen = frozen
        self.pending: set[Request] = set()
        # Unlike Playwright's routes, the resolver also holds redirects and Chromium's own traffic.
        rules = ", ".join([*(f"MAP {host} {host}" for host in self.hosts), "MAP * ~NOTFOUND"])
        flags = [f"--host-resolver-rules={rules}", "--no-proxy-server", "--disable-gpu"]
        self.playwright = sync_playwright().start()
        try:
            self.chromium = self.playwright.chromium.launch(executable_path=path, args=flags)
        except Error as error:
            self.playwright.stop()
            raise InputError(
                f"{path} does not start as Chromium: {_headline(error)} "
                "Name another browser in the option `chromium`."
            ) from error

    def visit(self, urls: Sequence[str], **settings: Any) -> None:
        """Open a tab for each of `urls`, with nothing left from the last visit."""
        self.leave()
        self.context = self.chromium.new_context(
            locale="en-US", timezone_id="UTC", accept_downloads=False, **settings
        )
        self.context.set_default_timeout(ACTION_MS)
        self.context.set_default_navigation_timeout(LOAD_MS)
        self.context.on("page", self.show)
        self.context.on("dialog", lambda dialog: dialog.accept())
        if self.frozen:
            self.context.clock.pause_at(EPOCH)
        else:
            self.context.on("request", lambda request: self.pending.add(request))
            self.context.on("requestfinished", lambda request: self.pending.discard(request))
            self.context.on("requestfailed", lambda request: self.pending.discard(request))
        for url in urls:
            self.context.new_page().goto(url)
        self.show(self.context.pages[0])

    def leave(self) -> None:
        """End the visit, which completes any recording of it."""
        for context in self.chromium.contexts:
            context.close()
        self.pending.clear()

    def show(self, page: Page) -> None:
        """Make a tab the active one."""
        self.page = page

    def reaches(self, url: str) -> bool:
        """Return whether an address is on one of the allowed sites."""
        try:
            return _host(url) in self.hosts
        except (KeyError, ValueError):
            return False

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Blame a failure on the action. If the browser is at fault, `read` fails next."""
        try:
            yield
        except Late as error:
            raise Refused("Timed out: the target is hidden, covered, disabled or slow.") from error
        except Error as error:
            raise Refused(_headline(error)) from error
        finally:
            self.context.set_default_timeout(ACTION_MS)

    def aim_at(self, target: Locator) -> None:
        """Give this action little time, if its target is blocked and nothing can free it."""
        if self.frozen and target.evaluate(IS_BLOCKED):
            self.context.set_default_timeout(BLOCKED_MS)

    def wait(self, milliseconds: float) -> None:
        """Let this much of the page's time pass."""
        with suppress(Error):  # a page's timer may throw, and a tab may close itself
            if self.frozen:
                self.context.clock.run_for(round(milliseconds))
            else:
                self.page.wait_for_timeout(milliseconds)

    def read(self) -> list[tree.Node]:
        """Return the active tab, once it has settled."""
        for _ in range(2):
            with suppress(Error):  # the page moved on while it was being read
                return self._read()
        return self._read()

    def title(self, tab: Page) -> str:
        """Return a tab's title, which is empty while it moves on to another page."""
        with suppress(Error):
            return tab.title()
        return ""

    def close(self) -> None:
        self.playwright.stop()

    def _read(self) -> list[tree.Node]:
        self.wait(QUIET_MS)
        deadline = time.monotonic() + BUSY_SECONDS
        while self.pending and time.monotonic() < deadline:
            self.wait(QUIET_MS)
        self.pending.clear()  # a request that never ends delays one step only
        if self.page.is_closed():
            self.show((self.context.pages or [self.context.new_page()])[-1])
        self.page.wait_for_load_state("domcontentloaded")
        return tree.read(self.page)


def _host(url: str) -> str:
    parts = urlsplit(url)
    usual = PORTS[parts.scheme]
    return f"{parts.hostname}:{parts.port or usual}"


def _headline(error: Error) -> str:
    return error.message.partition("\n")[0][:200]
