"""An agent designer's conversation, the newest first, so that it needs no scrolling."""

from rich.console import Group, RenderableType
from rich.text import Text

from envlab.store.messages import AgentMessage, Author
from envlab.tui import draw

SHOWN = 60  # messages
LINES, CHARACTERS = 16, 800  # of one text


def conversation(messages: list[AgentMessage]) -> RenderableType:
    """Draw each call with its thought and result, and each line to the designer."""
    if not messages:
        return Group()
    rows = [row for one in reversed(messages[-SHOWN:]) for row in (*_rows(one), ("", Text()))]
    return draw.section("Conversation, newest first", draw.pairs(*rows))


def _rows(one: AgentMessage) -> list[tuple[str, Text]]:
    if one.author is Author.PERSON:
        waits = draw.hint(" (not read yet)") if one.position is None else Text()
        return [("You", draw.plain(one.text, "bold") + waits)]
    if not one.call:
        return [("Rigger", _short(one.text))]
    arguments = "".join(f"\n{name}: {value}" for name, value in one.call.kwargs.items())
    call = Text.assemble(draw.plain(one.call.name, "bold"), _short(arguments))
    thought = [("Thought", _short(one.thought))] if one.thought else []
    return [*thought, ("Call", call), ("Result", _short(one.text))]


def _short(text: str) -> Text:
    shown = "\n".join(text[:CHARACTERS].split("\n")[:LINES])
    return draw.plain(shown if shown == text else f"{shown} …")
