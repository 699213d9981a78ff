"""The part of an adapter that any benchmark in a browser needs."""

import importlib.util
import shutil
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from envlab.core.credentials import Mask
from envlab.core.environment import Replayed
from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.paths import expanded
from envlab.core.records import Action, Observation, Parameter, State, Tool

from . import syntax, tree
from .actions import PageActions

if TYPE_CHECKING:
    from .chromium import Browser

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
SHELL = "chromium-headless-shell"  # it has no window to build, so an episode begins sooner


def do(name: str, *args: object) -> Action:
    """Return the action that calls `name` with these arguments."""
    return Action("do", {"action_str": syntax.write(name, *args)})


class Browsing(Replayed):
    runtime = "worker"  # Playwright is bound to the thread that started it
    performer: ClassVar[type[PageActions]] = PageActions
    frozen: ClassVar[bool] = False
    goal: str

    def __init__(
        self,
        chromium: str | None,
        sites: Sequence[str] = (),
        passwords: Sequence[str] = (),
        layout: tree.Layout = tree.bid_first,
    ) -> None:
        self.chromium = chromium
        self.layout = layout
        self.reachable = sites
        self.mask = Mask(*passwords)  # a page may repeat one
        self._unseen: list[str] = []

    @cached_property
    def browser(self) -> "Browser":
        path = self._find_chromium()
        from .chromium import Browser

        return Browser(path, self.reachable, frozen=self.frozen)

    def tools(self) -> list[Tool]:
        about = f"One of these calls: {syntax.usage(self.performer)}. {syntax.BIDS}"
        return [Tool("do", about, (Parameter("action_str"),))]

    def require(self, tasks: list[str]) -> None:
        self._find_chromium()

    def get_env_state(self) -> State:
        return {"goal_text": self.goal, **self.seen, "step_count": len(self.actions)}

    def close(self) -> None:
        if "browser" in vars(self):
            self.browser.close()
            del self.browser

    def attempt(self, action: Action, performer: PageActions) -> str:
        """Do `action`, or say why it cannot be done."""
        try:
            with self.browser.acting():
                syntax.perform(action.kwargs["action_str"], performer)
        except syntax.Refused as refusal:
            return str(refusal)
        shown = {node.bid for node in self.nodes}  # the page numbers other elements too
        self._unseen = [bid for bid in performer._targets if bid not in shown]
        return ""

    def look(self, error: str = "") -> Observation:
        """Read the page, and return it as an observation with the last action's error."""
        unseen, self._unseen = self._unseen, []
        self.nodes = self.browser.read()
        page = self.browser.page
        focused = [node.bid for node in self.nodes if "focused" in node.details]
        seen = {
            "url": page.url,
            "page_title": self.nodes[0].name,
            "axtree_text": tree.text(self.nodes, self.layout),
            "last_action": self.actions[-1].kwargs["action_str"] if self.actions else "",
            "last_action_error": error,
            "focused_element_bid": focused[-1] if focused else "",
            "open_page_urls": [tab.url for tab in page.context.pages],
            "open_page_titles": [self.browser.title(tab) for tab in page.context.pages],
        }
        self.seen: State = self.mask.in_data(seen)
        tabs = [
            f"Tab {number}{' (active)' if tab is page else ''}: {tab.url}"
            for number, tab in enumerate(page.context.pages)
            if self.reachable
        ]
        notes = [f"Note: the tree shows no element {bid}. {syntax.BIDS}" for bid in unseen]
        lines = [f"Goal: {self.goal}", *([f"Error: {error}"] if error else notes), *tabs]
        return Observation(self.mask.in_data("\n".join([*lines, self.seen["axtree_text"]])))

    def _find_chromium(self) -> str:
        if not importlib.util.find_spec("playwright"):
            raise missing_extra("Playwright, which drives the browser,", "browser")
        names = [str(expanded(str(self.chromium)))] if self.chromium else [SHELL, *NAMES]
        if path := next(filter(None, map(shutil.which, names)), None):
            return path
        lacking = names[0] if self.chromium else NAMES[0]
        raise InputError(
            f"There is no browser {lacking}. Install Chromium (`apt install chromium`), "
            "or give its path in the option `chromium`."
        )
