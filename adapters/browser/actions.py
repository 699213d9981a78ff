"""What an agent can do. Each public method is an action, with BrowserGym's name and arguments."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from .syntax import Refused

if TYPE_CHECKING:
    from playwright.sync_api import Locator

    from .chromium import Browser

Button = Literal["left", "middle", "right"]
Modifiers = tuple[Literal["Alt", "Control", "ControlOrMeta", "Meta", "Shift"], ...]
OPTIONS = "menu => [...menu.options ?? []].flatMap(option => [option.value, option.label])"


class PageActions:
    """Actions that stay on the page."""

    def __init__(self, browser: "Browser") -> None:
        self._browser = browser
        self._targets: list[str] = []  # the bids that were acted on

    def click(self, bid: str, button: Button = "left", modifiers: Modifiers = ()) -> None:
        self._find(bid).click(button=button, modifiers=modifiers)

    def dblclick(self, bid: str, button: Button = "left", modifiers: Modifiers = ()) -> None:
        self._find(bid).dblclick(button=button, modifiers=modifiers)

    def fill(self, bid: str, value: str, enable_autocomplete_menu: bool = False) -> None:
        field = self._find_writable(bid)
        if enable_autocomplete_menu:  # such menus listen for keys
            field.fill(value[:-1])
            field.press_sequentially(value[-1:])
        else:
            field.fill(value)

    def select_option(self, bid: str, options: str | list[str]) -> None:
        menu = self._find(bid)
        offered = menu.evaluate(OPTIONS)
        for option in [options] if isinstance(options, str) else options:
            if offered and option not in offered:  # Playwright would wait for it
                raise Refused(f"The element has no option {option[:40]!r}.")
        menu.select_option(options)

    def check(self, bid: str) -> None:
        self._find(bid).check()

    def uncheck(self, bid: str) -> None:
        self._find(bid).uncheck()

    def hover(self, bid: str) -> None:
        self._find(bid).hover()

    def press(self, bid: str, key_comb: str) -> None:
        self._find(bid).press(key_comb)

    def focus(self, bid: str) -> None:
        self._find(bid).focus()

    def clear(self, bid: str) -> None:
        self._find_writable(bid).clear()

    def drag_and_drop(self, from_bid: str, to_bid: str) -> None:
        source, target = self._find(from_bid), self._find(to_bid)
        source.hover()
        self.mouse_drag_and_drop(*_centre(source), *_centre(target))

    def scroll(self, delta_x: float, delta_y: float) -> None:
        self._browser.page.mouse.wheel(delta_x, delta_y)

    def mouse_move(self, x: float, y: float) -> None:
        self._browser.page.mouse.move(x, y)

    def mouse_down(self, x: float, y: float, button: Button = "left") -> None:
        self.mouse_move(x, y)
        self._browser.page.mouse.down(button=button)

    def mouse_up(self, x: float, y: float, button: Button = "left") -> None:
        self.mouse_move(x, y)
        self._browser.page.mouse.up(button=button)

    def mouse_click(self, x: float, y: float, button: Button = "left") -> None:
        self._browser.page.mouse.click(x, y, button=button)

    def mouse_dblclick(self, x: float, y: float, button: Button = "left") -> None:
        self._browser.page.mouse.dblclick(x, y, button=button)

    def mouse_drag_and_drop(self, from_x: float, from_y: float, to_x: float, to_y: float) -> None:
        self.mouse_down(from_x, from_y)
        self._browser.page.mouse.move(to_x, to_y, steps=5)  # one jump does not start a drag
        self._browser.page.mouse.up()

    def keyboard_press(self, key: str) -> None:
        self._browser.page.keyboard.press(key)

    def keyboard_down(self, key: str) -> None:
        self._browser.page.keyboard.down(key)

    def keyboard_up(self, key: str) -> None:
        self._browser.page.keyboard.up(key)

    def keyboard_type(self, text: Annotated[str, Field(max_length=1000)]) -> None:
        self._browser.page.keyboard.type(text)

    def keyboard_insert_text(self, text: str) -> None:
        self._browser.page.keyboard.insert_text(text)

    def noop(self, wait_ms: Annotated[float, Field(ge=0, le=10_000)] = 1000) -> None:
        self._browser.wait(wait_ms)

    def _find_writable(self, bid: str) -> "Locator":
        field = self._find(bid)
        if field.evaluate("field => field.readOnly"):  # Playwright would wait for it
            raise Refused("The field is read-only.")
        return field

    def _find(self, bid: str) -> "Locator":
        missing = Refused(f"There is no element {bid[:40]!r} on this page.")
        if not re.fullmatch(r"[0-9]+(-[0-9]+)*", bid):
            raise missing
        parts = bid.split("-")  # `7-2` is element 2 of the frame 7
        found = self._browser.page.locator(f'[bid="{parts[0]}"]')
        for length in range(2, len(parts) + 1):
            found = found.first.content_frame.locator(f'[bid="{"-".join(parts[:length])}"]')
        if not found.count():
            raise missing
        self._targets.append(bid)
        self._browser.aim_at(found.first)
        return found.first


class TabActions(PageActions):
    """Also actions that leave the page."""

    def goto(self, url: str) -> None:
        if not self._browser.reaches(url):
            raise Refused("That address is on none of this benchmark's sites.")
        self._browser.page.goto(url)

    def go_back(self) -> None:
        self._browser.page.go_back()

    def go_forward(self) -> None:
        self._browser.page.go_forward()

    def new_tab(self) -> None:
        self._browser.context.new_page()

    def tab_close(self) -> None:
        self._browser.page.close()

    def tab_focus(self, index: int) -> None:
        tabs = self._browser.context.pages
        if not 0 <= index < len(tabs):
            raise Refused(f"There is no tab {index}. The tabs are 0 to {len(tabs) - 1}.")
        self._browser.show(tabs[index])
        tabs[index].bring_to_front()


def _centre(element: "Locator") -> tuple[float, float]:
    box = element.bounding_box()
    if box is None:
        raise Refused("The element is hidden.")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
