"""An agent designer's conversation, the newest first, so that it needs no scrolling."""

from rich.console import Group, RenderableType
from rich.text import Text

from envlab.store.messages import AgentMessage, Author
from envlab.tui import draw

SHOWN = 60  # messages
LINES = 16  # of one text
CHARACTERS = 800  # of one text


def conversation(messages: list[AgentMessage]) -> RenderableType:
    """Draw each call with its thought and result, and each line to the designer."""
    if not messages:
        return Group()
    rows = [
        row for message in reversed(messages[-SHOWN:]) for row in (*_rows(message), ("", Text()))
    ]
    return draw.section("Conversation, newest first", draw.pairs(*rows))


def _rows(message: AgentMessage) -> list[tuple[str, Text]]:
    if message.author is Author.PERSON:
        waits = draw.hint(" (not read yet)") if message.position is None else Text()
        return [("You", draw.plain(message.text, "bold") + waits)]
    if not message.call:
        return [("Rigger", _short(message.text))]
    arguments = "".join(f"\n{name}: {value}" for name, value in message.call.kwargs.items())
    call = Text.assemble(draw.plain(message.call.name, "bold"), _short(arguments))
    thought = [("Thought", _short(message.thought))] if message.thought else []
    said = [("Said", _short(message.said))] if message.said else []
    return [*thought, *said, ("Call", call), ("Result", _short(message.text))]


def _short(text: str) -> Text:
    shown = "\n".join(text[:CHARACTERS].split("\n")[:LINES])
    return draw.plain(shown if shown == text else f"{shown} …")
