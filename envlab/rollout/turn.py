"""What a policy is given, and what it must be."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, cast

from envlab.core.boundary import Misfit, blaming, checked_action
from envlab.core.errors import Cancelled, ModelError
from envlab.core.records import About, Action, Tool
from envlab.llm.reply import Reply
from envlab.llm.room import Seat
from envlab.store import Skill


@dataclass(frozen=True)
class Earlier:
    """What a chat repeats of an earlier turn, beside its action and observation."""

    admissible: list[Action] | None = None
    thought: str = ""
    said: str = ""  # the text beside a call


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)


class EpisodeScope:
    """Holds what a policy keeps from turn to turn, until the episode ends."""

    def __init__(self, seat: Seat | None = None) -> None:
        self.seat = seat  # in a model's cache
        self._held: dict[type, Closable] = {}

    def held(self, kind: type[C], make: Callable[[], C]) -> C:
        """Return the episode's one thing of a kind, which is made on first use."""
        if kind not in self._held:
            self._held[kind] = make()
        return cast(C, self._held[kind])

    def close(self) -> None:
        if self.seat:
            self.seat.close()
        while self._held:
            self._held.popitem()[1].close()


class Finished(Exception):
    """The policy has nothing more to do, on a benchmark that has no action for saying so."""


@dataclass(frozen=True)
class Turn:
    """All that the agent may see when it acts."""

    benchmark: str
    task: str
    instructions: str
    first: str  # the first observation
    history: list[tuple[Action, str]]  # each action, with the observation after it
    tools: list[Tool]
    admissible: list[Action] | None
    seed: int  # for this turn's random choices
    handover: int = 0  # the step at which a Chain moved on to the current task
    goal: str = ""  # the part of `first` that states the task
    skills: tuple[Skill, ...] = ()  # the best first
    markov: bool = False  # whether the last observation says all that matters
    earlier: tuple[Earlier, ...] = ()  # one for each step of `history`, or none
    scope: EpisodeScope = field(default_factory=EpisodeScope, compare=False, repr=False)

    @property
    def observation(self) -> str:
        return self.history[-1][1] if self.history else self.first


PolicyFunction = Callable[[Turn], Action]


class Policy(Protocol):
    @property
    def hash(self) -> str:
        """Differs whenever its rollouts might."""

    @property
    def model(self) -> str | None: ...

    @property
    def parallel(self) -> int: ...

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        """Choose an action. A long wait ends once `cancelled` is set."""


class FunctionPolicy:
    """A user's own function from a turn to an action."""

    model = None
    parallel = 1

    def __init__(self, function: PolicyFunction, hash: str) -> None:
        self.function = function
        self.hash = hash

    def act(self, turn: Turn, cancelled: threading.Event) -> tuple[Action, Reply]:
        with blaming(lambda said: ModelError(f"The policy raised {said}"), but=Cancelled):
            returned = self.function(turn)
        try:
            action = checked_action(returned)
        except Misfit as misfit:
            raise ModelError(f"The policy returns a wrong value: {misfit}.") from misfit
        return action, Reply(str(action), str(action), "", skills=tuple(s.id for s in turn.skills))


def goal_of(first: str, about: About) -> str:
    """Return the part of a first observation that states the task."""
    stated = first.partition(about.goal)[2].partition("\n")[0] if about.goal else ""
    return stated.strip() or first


def seed_of(*parts: object) -> int:
    """Return a seed that depends only on `parts`, so that a resumed run draws the same."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1
