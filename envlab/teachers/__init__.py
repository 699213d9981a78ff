"""The built-in teachers. `teacher.kinds` names them by their modules."""

from collections.abc import Collection

from envlab.loop.settings import WITH_SOLUTIONS, TeacherSettings
from envlab.teachers.logs import LogSettings
from envlab.teachers.search import SearchSettings

NAMED_BY = {"logs": "logs", "function": "function", "model": "model", "url": "model"}  # by key


class TeacherTable(SearchSettings, LogSettings, TeacherSettings):
    """A recipe's `[teacher]`, with the keys of all built-in teachers."""


def default_kinds(keys: Collection[str], use_solutions: bool) -> tuple[str, ...]:
    """Return the teachers that these keys of `[teacher]` name. With no other, it is the search."""
    named = tuple(dict.fromkeys(kind for key, kind in NAMED_BY.items() if key in keys))
    return named or (WITH_SOLUTIONS if use_solutions else ("search", "wins"))
