"""Solutions to the task types that clicks and the goal's own words can win.

They read only what an agent sees: the goal and the first page.
"""

import re
from collections.abc import Callable

from envlab.core.records import Action

from ..browser.browsing import do
from ..browser.tree import CONTROLS, FIELDS, Node

Script = Callable[[str, list[Node]], list[Action]]


def choices(goal: str, nodes: list[Node]) -> list[Action]:
    """List every click, every option, and every field filled with each quoted phrase."""
    actions, menu = [], ""
    for node in nodes:
        if "disabled" in node.details:
            continue
        if node.role == "combobox":
            menu = node.bid
        elif node.role == "option":
            actions.append(do("select_option", menu, node.name))
        elif node.role in FIELDS and _quoted(goal):
            actions += [do("fill", node.bid, phrase) for phrase in dict.fromkeys(_quoted(goal))]
        elif node.role in FIELDS | CONTROLS or "clickable" in node.details:
            actions.append(do("click", node.bid))
    return actions


def _quoted(goal: str) -> list[str]:
    return re.findall(r'"([^"]*)"', goal)


def _click(nodes: list[Node], role: str, name: str | None = None) -> Action:
    return do("click", next(n.bid for n in nodes if n.role == role and name in (None, n.name)))


def _form(goal: str, nodes: list[Node]) -> list[Action]:
    """Fill each field with a quoted phrase, the last one again if need be, and submit."""
    fields, phrases = [node.bid for node in nodes if node.role == "textbox"], _quoted(goal)
    fills = [do("fill", bid, phrases[min(n, len(phrases) - 1)]) for n, bid in enumerate(fields)]
    return [*fills, _click(nodes, "button")]


def _ticks(role: str) -> Script:
    def script(goal: str, nodes: list[Node]) -> list[Action]:
        names = _selected(goal).split(", ")
        ticks = [_click(nodes, role, name) for name in names if name != "nothing"]
        return [*ticks, _click(nodes, "button")]

    return script


def _list(goal: str, nodes: list[Node]) -> list[Action]:
    menu = next(node.bid for node in nodes if node.role == "combobox")
    option = _selected(goal).removesuffix(" from the list")
    return [do("select_option", menu, option), _click(nodes, "button")]


def _selected(goal: str) -> str:
    return goal.removeprefix("Select ").removesuffix(" and click Submit.")


SCRIPTS: dict[str, Script] = {
    "choose-list": _list,
    "click-button": lambda goal, nodes: [_click(nodes, "button", _quoted(goal)[0])],
    "click-checkboxes": _ticks("checkbox"),
    "click-dialog": lambda _, nodes: [_click(nodes, "button", "Close")],
    "click-link": lambda goal, nodes: [_click(nodes, "generic", _quoted(goal)[0])],
    "click-option": _ticks("radio"),
    "click-tab": lambda goal, nodes: [_click(nodes, "link", goal[goal.index("Tab #") : -1])],
    "enter-password": _form,
    "enter-text": _form,
    "focus-text": lambda _, nodes: [_click(nodes, "textbox")],
    "login-user": _form,
}
