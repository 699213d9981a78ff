"""Bad input, and the three boundaries that a failed episode can be blamed on."""

from typing import ClassVar


class EnvlabError(Exception):
    """A failure whose message is written for the user."""


class InputError(EnvlabError):
    """Something that the user gave or lacks. The message names the cause and the cure."""


class Fault(EnvlabError):
    """Ends an episode as an `error`, which is not a loss."""

    source: ClassVar[str]
    code = "fault"


class BenchmarkError(Fault):
    source = "benchmark"


class ModelError(Fault):
    source = "model"


class ComponentError(Fault):
    source = "component"

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Cancelled(Exception):
    """The user stopped the work in hand. What was finished is kept."""
