"""Stacks, by their hash."""

from envlab.harness.files import validate
from envlab.harness.stack import Stack
from envlab.store.database import Database


def save(db: Database, stack: Stack) -> str:
    """Store the stack if it is new, and return its hash."""
    key = stack.hash
    with db.transaction():
        if not db.rows("SELECT 1 FROM stack WHERE hash = ?", key):
            db.extend("stack", [{"hash": key, "body": stack.model_dump()}])
    return key


def load(db: Database, key: str) -> Stack:
    """Return the stack with this hash."""
    return validate(Stack, db.values("SELECT body FROM stack WHERE hash = ?", key)[0], "A stack")
