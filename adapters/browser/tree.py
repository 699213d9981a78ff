"""A page's accessibility tree, with the ids that actions use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playwright.sync_api import CDPSession, Page

# Numbers elements in document order, once each, so an id lasts as long as its element.
# The map, not the attribute, remembers: a cloned element copies its attributes.
NUMBER = """() => {
  const number = (root, prefix, seen) => {
    for (const element of root.querySelectorAll("*")) {
      if (!seen.bids.has(element)) seen.bids.set(element, prefix + seen.count++);
      const bid = seen.bids.get(element);
      if (element.getAttribute("bid") !== bid) element.setAttribute("bid", bid);
      if (element.shadowRoot) number(element.shadowRoot, prefix, seen);
      if (element.contentDocument) enter(element.contentDocument, bid + "-");
    }
  };
  const enter = (page, prefix) =>
    number(page, prefix, page[Symbol.for("bids")] ??= {bids: new WeakMap(), count: 0});
  enter(document, "");
}"""
TEXT = "StaticText"
NOISE = {"InlineTextBox", "LineBreak", "ListMarker"}
WRAPPERS = {"generic", "none", "paragraph", "LabelText", "MenuListPopup", "strong", "emphasis"}
FIELDS = {"textbox", "searchbox", "spinbutton"}
CONTROLS = {"button", "checkbox", "link", "menuitem", "radio", "tab"}
FLAGS = ("checked", "selected", "pressed", "expanded", "disabled", "required", "focused")

Raw = dict[str, Any]


@dataclass(frozen=True)
class Node:
    depth: int
    bid: str
    role: str
    name: str
    details: tuple[str, ...]

    @property
    def description(self) -> str:
        return ", ".join([f"{self.role} {self.name!r}", *self.details])


Layout = Callable[[Node], str]  # gives the line of an element that has a bid


def bid_first(node: Node) -> str:
    """Lay a line out as BrowserGym does."""
    return f"[{node.bid}] {node.description}"


def bid_last(node: Node) -> str:
    """A small model learns far sooner to copy what follows a name than what precedes it."""
    return f"{node.description} [{node.bid}]"


def text(nodes: list[Node], layout: Layout) -> str:
    """Return a tree with a line for each node."""
    lines = ("\t" * node.depth + (layout(node) if node.bid else node.description) for node in nodes)
    return "\n".join(lines)


def read(page: "Page") -> list[Node]:
    """Number the page's elements, and return its accessibility tree in document order."""
    page.evaluate(NUMBER)
    session = page.context.new_cdp_session(page)
    nodes = list(_Reader(session).frame(0, 0))
    session.detach()
    return nodes


class _Reader:
    """Joins the accessibility tree to the DOM, which knows ids, frames and click listeners."""

    def __init__(self, session: "CDPSession") -> None:
        self.session = session
        snapshot = session.send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
        strings = snapshot["strings"]
        self.frames = [strings[document["frameId"]] for document in snapshot["documents"]]
        self.bids: dict[int, str] = {}
        self.clickable: set[int] = set()
        self.inner: dict[int, int] = {}
        for document in snapshot["documents"]:
            dom = document["nodes"]
            ids, owners = dom["backendNodeId"], dom["contentDocumentIndex"]
            for element, attributes in zip(ids, dom["attributes"], strict=True):
                for name, value in zip(attributes[::2], attributes[1::2], strict=True):
                    if strings[name] == "bid":
                        self.bids[element] = strings[value]
            self.clickable |= {
                ids[index]
                for index in dom["isClickable"]["index"]
                if strings[dom["nodeName"][index]] not in ("HTML", "BODY", "LABEL")
            }
            self.inner |= {ids[i]: n for i, n in zip(owners["index"], owners["value"], strict=True)}

    def frame(self, number: int, depth: int) -> Iterator[Node]:
        raws = self.session.send("Accessibility.getFullAXTree", {"frameId": self.frames[number]})
        known = {raw["nodeId"]: raw for raw in raws["nodes"]}
        pending = [(raws["nodes"][0], depth, "")]
        while pending:
            raw, depth, said = pending.pop()
            if _get(raw, "role") in NOISE:
                continue
            children = [known[child] for child in raw.get("childIds", []) if child in known]
            if node := self._node(raw, children, depth, said):
                yield node
                depth, said = depth + 1, _get(raw, "value") if _labelled(raw) else node.name
                if (inner := self.inner.get(raw.get("backendDOMNodeId", 0))) is not None:
                    yield from self.frame(inner, depth)
                if node.role in FIELDS:
                    continue
            pending += [(child, depth, said) for child in reversed(children)]

    def _node(self, raw: Raw, children: list[Raw], depth: int, said: str) -> Node | None:
        """Return None for what adds nothing: layout, and text that its parent has `said`."""
        role, name = _get(raw, "role"), _get(raw, "name")
        element = raw.get("backendDOMNodeId", 0)
        if raw["ignored"] or (role == TEXT and name in said):
            return None
        bid = self.bids.get(element, "")
        details = [f"value={value!r}"] if (value := _get(raw, "value")) else []
        states = {state["name"]: state["value"].get("value") for state in raw.get("properties", [])}
        for flag in FLAGS if bid else ():
            if states.get(flag) in (True, "true"):
                details.append(flag)
        if bid and element in self.clickable and role not in FIELDS | CONTROLS:
            details.append("clickable")
            if not name and all(_get(child, "role") == TEXT for child in children):
                name = " ".join(_get(child, "name") for child in children)
        if role in WRAPPERS and not (name or details):
            return None
        return Node(depth, bid, role, name, tuple(details))


def _labelled(raw: Raw) -> bool:
    """Return whether a node's name comes from elsewhere than its text, as a title does."""
    sources = (s["type"] for s in raw.get("name", {}).get("sources", []) if _get(s, "value"))
    return bool(next(sources, "contents") != "contents")


def _get(raw: Raw, key: str) -> str:
    return str(raw.get(key, {}).get("value", "")).strip()
