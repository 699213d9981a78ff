"""Bad input, and the three boundaries that a failed episode can be blamed on."""

from typing import ClassVar, Protocol


class EnvlabError(Exception):
    """A failure whose message is written for the user."""


class InputError(EnvlabError):
    """Something that the user gave or lacks. The message names the cause and the cure."""


class OutOfMemory(InputError):
    """A model or its training does not fit, even at the least size that envlab can choose."""


class ToolError(Exception):
    """A tool refuses a call. The agent reads the message, and goes on."""


class Fault(EnvlabError):
    """Ends an episode as an `error`, which is not a loss."""

    source: ClassVar[str]
    code = "fault"


class BenchmarkError(Fault):
    source = "benchmark"


class CannotJudge(BenchmarkError):
    """A task's verifier cannot work in its image and limits, now or later."""


class ModelError(Fault):
    source = "model"


class ComponentError(Fault):
    source = "component"

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class SandboxKilled(Fault):
    """Something else ended a Contract's process, which says nothing of the Contract."""

    source = "component"
    code = "killed"


class Failed(Protocol):
    """An episode whose outcome is `error`."""

    @property
    def error_source(self) -> str | None: ...
    @property
    def error_code(self) -> str | None: ...
    @property
    def error(self) -> str | None: ...


def fault_of(episode: Failed) -> Fault:
    """Return the fault that an episode has recorded."""
    if episode.error_source == ComponentError.source and episode.error_code != SandboxKilled.code:
        return ComponentError(episode.error_code or "", episode.error or "")
    kinds = {kind.source: kind for kind in (ModelError, SandboxKilled)}
    return kinds.get(episode.error_source or "", BenchmarkError)(episode.error)


class Cancelled(Exception):
    """The user stopped the work in hand. What was finished is kept."""
