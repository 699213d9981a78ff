"""The hash under which a session knows the function that plays it."""

from envlab.rollout import function_identity
from envlab.rollout.turn import PolicyFunction
from envlab.store import Database, meta


class FunctionHash:
    """A function that keeps a count or a cache is still the same after it has played."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._known_as: str | None = None

    def of(self, function: PolicyFunction) -> str:
        """Return the name of a function that is about to play, with the hash of its content."""
        content = function_identity.digest(function)
        self._known_as = (meta.SAME_FUNCTION.get(self.db) or {}).get(content, content)
        return f"{function_identity.name_of(function)}@{self._known_as}"

    def note_state(self, function: PolicyFunction) -> None:
        """Record that the function, as playing has left it, is the one that began."""
        if self._known_as is None:
            return
        content = function_identity.digest(function)
        same = meta.SAME_FUNCTION.get(self.db) or {}
        if same.get(content, content) != self._known_as:
            meta.SAME_FUNCTION.set(self.db, same | {content: self._known_as})
