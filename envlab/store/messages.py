"""An agent designer's conversation: its calls with their results, and what it is told."""

from enum import StrEnum, auto

from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.store.database import Database, Record

MAX_LINE = 2000  # characters of a person's line


class Author(StrEnum):
    DESIGNER = auto()
    RIGGER = auto()  # a verdict, or a decision
    PERSON = auto()


class AgentMessage(Record):
    author: Author
    text: str  # for the designer, the result of its call
    attempt: int = 0
    call: Action | None = None  # None also for a reply that could not be read
    thought: str = ""
    said: str = ""  # the text beside its call
    draft: str | None = None  # the hash of the designer's stack after the call
    position: int | None = None  # for a line to the designer, its calls before it read that


def save(db: Database, iteration: int, message: AgentMessage) -> None:
    """Append a message to an iteration's conversation."""
    db.insert("message", iteration=iteration, **message.model_dump())


def tell(db: Database, iteration: int, text: str) -> None:
    """Add a person's line, which the designer reads before its next call."""
    if not 0 < len(text := text.strip()) <= MAX_LINE:
        raise InputError(f"A line to the designer has 1 to {MAX_LINE:,} characters.")
    save(db, iteration, AgentMessage(author=Author.PERSON, text=text))


def deliver(db: Database, iteration: int) -> list[AgentMessage]:
    """Mark the waiting lines as read, and return the conversation."""
    with db.transaction():
        calls = sum(message.author is Author.DESIGNER for message in of_iteration(db, iteration))
        sql = "SELECT id FROM message WHERE iteration = ? AND author <> ? AND position IS NULL"
        for number in db.values(sql, iteration, Author.DESIGNER):
            db.update("message", number, position=calls)
        return of_iteration(db, iteration)


def of_iteration(db: Database, iteration: int) -> list[AgentMessage]:
    """Return an iteration's conversation, oldest first."""
    return db.records(AgentMessage, "FROM message WHERE iteration = ? ORDER BY id", iteration)
