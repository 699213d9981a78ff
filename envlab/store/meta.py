"""The values that a session holds once, each under a key."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import Field, TypeAdapter

from envlab.store.database import Database, Record

T = TypeVar("T")


@dataclass(frozen=True)
class Key(Generic[T]):
    name: str
    kind: type[T]

    def get(self, db: Database) -> T | None:
        """Return the stored value, or None if there is none."""
        value = db.get(self.name)
        return None if value is None else TypeAdapter(self.kind).validate_python(value)

    def set(self, db: Database, value: T) -> None:
        """Store the value in place of any earlier one."""
        db.set(self.name, value)

    def remove(self, db: Database) -> None:
        """Remove the value, if there is one."""
        db.execute("DELETE FROM meta WHERE key = ?", self.name)


class Briefing(Record):
    """The benchmark's instructions, so that chats can be exported without the benchmark."""

    plain: str
    with_tools: str
    tools: list[dict[str, Any]] = Field(default_factory=list)  # if the policy calls them
    words: bool = False  # whether an answer in words is the action `reply`


class Imported(Record):
    """The content hashes of all that was imported, so that nothing comes in twice."""

    stacks: tuple[str, ...] = ()
    episodes: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()


class Unrecorded(Record):
    """What is known of the episodes from formats 1 and 2, until they are given versions."""

    recipe: dict[str, Any]
    other_prompts: bool = False  # a model has read them in a layout that no longer exists
    benchmark: str | None = None  # its hash when the session was first resumed


ID = Key("id", str)  # tells the session's LoRAs from those of a deleted one
RECIPE = Key("recipe", dict[str, Any])
FIRST_RECIPE = Key("first_recipe", dict[str, Any])  # of a session that has grown
LEARNED_WITH = Key("learned_with", dict[str, Any])  # the recipe when the arms last learned
LEARNER_CODE = Key("learner_code", str)  # the hash of the user's own learners then
FOLDER = Key("folder", str)  # where the session lay when its recipe was stored
INPUTS = Key("inputs", dict[str, str])  # the hash of all that it last played on, by name
FILES_READ = Key("files_read", dict[str, dict[str, str]])  # by benchmark: each file's first hash
SAME_FUNCTION = Key("same_function", dict[str, str])  # its hash before it played, by that after
UNRECORDED = Key("unrecorded", Unrecorded)
MODELS = Key("models", dict[str, str])  # what formats 1 and 2 recorded in place of `INPUTS`
BRIEFING = Key("briefing", Briefing)
IMPORTED = Key("imported", Imported)
ROUND = Key("round", int)  # the latest that has begun, which may have no iterations
WARNINGS = Key("warnings", dict[str, list[str]])  # by subject


def recipe_of_results(db: Database) -> dict[str, Any] | None:
    """Return the recipe that the session's results are of. It may have changed since."""
    has_learned = db.rows("SELECT 1 FROM arms LIMIT 1")
    return (LEARNED_WITH.get(db) if has_learned else None) or RECIPE.get(db)


OF_DESIGNER = "designer"  # the subject of warnings that arise while a designer works
