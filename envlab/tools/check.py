"""A user's check as the verifier."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from envlab.core.boundary import plain
from envlab.core.errors import BenchmarkError, InputError
from envlab.core.records import Evaluation
from envlab.tools.task_list import OwnTask

CALLS = "calls"
FORM = "check(state, task), with reply as an optional third parameter"


class Check:
    """Raises `InputError` for a function that cannot be called as a check is."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not callable(function):
            raise InputError(f"The check must be a function: {FORM}.")
        self._function = function
        signature = inspect.signature(function)
        names = list(signature.parameters)
        self._takes_calls = CALLS in names[2:]
        further = [name for name in names[2:] if name != CALLS]
        self._reply = "reply" if "reply" in further else None
        if further and not self._reply:
            third = signature.parameters[further[0]]
            if third.default is third.empty and third.kind is third.POSITIONAL_OR_KEYWORD:
                self._reply = third.name
        try:
            signature.bind(None, None, **self._keywords("", []))
        except TypeError as error:
            raise InputError(f"The check must be {FORM}: {error}.") from error

    def __call__(
        self, state: object, task: OwnTask, reply: str, calls: list[dict[str, Any]]
    ) -> Evaluation:
        """Ask it about copies, since it may be asked in mid-episode, and about one task often."""
        arguments = copy.deepcopy((state, dict(task)))
        keywords = self._keywords(reply, copy.deepcopy(calls))
        found = plain(self._function(*arguments, **keywords))
        if isinstance(found, bool):
            return Evaluation(found, float(found))
        if not isinstance(found, Evaluation):
            raise BenchmarkError(
                f"The check must return a bool or an Evaluation, not {found!r:.60}."
            )
        return found

    def _keywords(self, reply: str, calls: list[dict[str, Any]]) -> dict[str, object]:
        keywords: dict[str, object] = {}
        if self._reply:
            keywords[self._reply] = reply
        if self._takes_calls:
            keywords[CALLS] = calls
        return keywords
