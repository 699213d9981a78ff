"""Skills, into the session and out again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from envlab.core.errors import InputError

if TYPE_CHECKING:  # the lab reads skills without loading DuckDB
    from envlab.store.database import Database

Form = Literal["example", "note"]
MAX_CHARACTERS = 20_000


@dataclass(frozen=True)
class Skill:
    form: Form
    title: str
    applies: str  # what a task's text is matched against
    text: str
    id: int = 0

    def __post_init__(self) -> None:
        if not (self.applies.strip() and self.text.strip()):
            raise InputError("A skill must say when it applies, and have a text.")
        if len(self.title + self.applies + self.text) > MAX_CHARACTERS:
            raise InputError(f"A skill may have {MAX_CHARACTERS:,} characters at most.")


def save_skill(
    db: "Database",
    skill: Skill,
    arm: str,
    round: int = 1,
    stack: str | None = None,
    episodes: Sequence[int] = (),
    duplicate_of: int | None = None,
) -> int:
    require_training(db, episodes)
    fields = {key: value for key, value in vars(skill).items() if key != "id"}
    links = {"stack": stack, "episodes": list(episodes), "duplicate_of": duplicate_of}
    return db.insert("skill", arm=arm, round=round, **fields, **links)


def require_training(db: "Database", episodes: Sequence[int]) -> None:
    """Nothing is learned from a held-out task."""
    sql = "SELECT id, task FROM episode WHERE held_out AND list_contains(?::INTEGER[], id)"
    for row in db.rows(sql, list(episodes)):
        raise InputError(f"Episode {row['id']} is of {row['task']}, which is held out.")
