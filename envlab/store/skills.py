"""Skills: what an arm has learned, as text for the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from envlab.core.errors import InputError
from envlab.store.database import Database, Record
from envlab.store.enums import Arm
from envlab.store.episodes import require_training

Form = Literal["example", "note"]
MAX_CHARACTERS = 20_000


@dataclass(frozen=True)
class Skill:
    """A text for the prompt: a worked `example`, or a `note` of advice."""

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


class Origin(Record):
    """Where a skill came from."""

    arm: Arm
    round: int = 1
    stack: str | None = None
    episodes: tuple[int, ...] = ()


class StoredSkill(Origin):
    skill: Skill
    enabled: bool
    edited: bool
    stale: bool
    task: str | None
    candidate: int | None
    weakness: str | None


SELECT = "SELECT *, struct_pack(form, title, applies, text, id) AS skill FROM skills"


def save(db: Database, skill: Skill, origin: Origin, duplicate_of: int | None = None) -> int:
    """Store a skill and return its id. One from a held-out task is refused."""
    require_training(db, origin.episodes)
    fields = {key: value for key, value in vars(skill).items() if key != "id"}
    return db.insert("skill", duplicate_of=duplicate_of, **fields, **dict(origin))


def get(db: Database, number: int) -> StoredSkill:
    """Return a skill, or raise `InputError`."""
    return db.record(StoredSkill, f"skill {number}", f"{SELECT} WHERE id = ?", number)


def every(db: Database, *arms: Arm) -> list[StoredSkill]:
    """Return the skills of these arms, or of all, by arm and age. Duplicates are left out."""
    sql = f"{SELECT} WHERE list_contains(?, arm) ORDER BY arm, id"
    return db.records(StoredSkill, sql, list(arms or Arm))


def mined(db: Database, arm: Arm, form: Form, episodes: Sequence[int]) -> list[int]:
    """Return the ids of the skills, duplicates too, that came from exactly these episodes."""
    sql = "SELECT id FROM skill WHERE arm = ? AND form = ? AND episodes::INTEGER[] = ?"
    return db.values(sql, arm, form, list(episodes))


def edit(db: Database, number: int, new: Skill) -> None:
    """Replace a skill's texts with a person's."""
    db.update("skill", number, title=new.title, applies=new.applies, text=new.text, edited=True)


def switch(db: Database, number: int) -> None:
    """Switch a skill off, or on again."""
    db.execute("UPDATE skill SET enabled = NOT enabled WHERE id = ?", number)


def mark_stale(db: Database, arm: Arm, round: int, fresh: list[int], stacks: list[str]) -> None:
    """Mark a round's mined skills as stale, but for `fresh` and the edited ones of `stacks`."""
    sql = """UPDATE skill SET stale = NOT (list_contains(?::INTEGER[], id)
                                           OR edited AND list_contains(?::VARCHAR[], stack))
             WHERE arm = ? AND round = ? AND stack IS NOT NULL"""
    db.execute(sql, fresh, stacks, arm, round)


def withdraw(db: Database, round: int, stacks: list[str]) -> None:
    """Mark as stale the skills that were mined from these stacks, or after this round."""
    sql = """UPDATE skill SET stale = true WHERE stack IS NOT NULL AND (
             round > ? OR list_contains(?::VARCHAR[], stack) AND arm IN ('harnessed', 'mixed'))"""
    db.execute(sql, round, stacks)
