"""The bare benchmark as the innermost layer, and the wrapper that components build on."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from envlab.core.environment import Environment
from envlab.core.records import About, Action, Evaluation, Observation, State, Tool, ordered
from envlab.harness import arguments
from envlab.harness.snapshots import Snapshots
from envlab.harness.stack import Stack


class Source(Protocol):
    """Where a stack gets its benchmarks."""

    snapshots: "Snapshots[StageEnd]"

    def about(self, name: str) -> About:
        """Return what a benchmark declares of itself."""

    def lease(self, name: str, *, fresh: bool = False) -> AbstractContextManager[Environment]:
        """Lend an adapter for one episode. With `fresh`, no cache answers for it."""


@dataclass(frozen=True)
class Change:
    """What one layer did to an action or an observation."""

    layer: str
    hook: str
    before: str
    after: str


@dataclass(frozen=True)
class Start:
    made: Observation
    shown: Observation
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True)
class StageEnd:
    """Where a Stage has led: what the agent sees, the benchmark's saved state, and what it ran."""

    start: Start
    saved: State
    actions: list[Action]


@dataclass(frozen=True)
class Step:
    sent: Action
    ran: Action | None  # None when the benchmark never saw it
    made: Observation
    shown: Observation
    blocked: str | None = None
    refused: bool = False
    reward: float = 0.0
    terminated: bool = False
    changes: tuple[Change, ...] = ()
    truncated: bool = False  # by the benchmark's own time limit

    @property
    def ends(self) -> bool:
        return self.terminated or self.truncated


@dataclass
class Leg:
    """Everything that one benchmark ran in an episode, a Stage's actions included."""

    benchmark: str
    task: str
    seed: int
    actions: list[Action] = field(default_factory=list)


class Layer:
    """Delegates inward; a component overrides what it changes."""

    inner: "Layer"

    def reset(self) -> Start:
        """Begin the episode, and return its first observation."""
        return self.inner.reset()

    def step(self, action: Action) -> Step:
        """Play an action."""
        return self.inner.step(action)

    def observe(self) -> Start:
        """Return the current observation, as made and as shown."""
        return self.inner.observe()

    def admissible(self) -> list[Action] | None:
        """Return the actions worth trying now, if the benchmark can list them."""
        return self.inner.admissible()

    def evaluate(self) -> list[Evaluation]:
        """Return an evaluation for each task."""
        return self.inner.evaluate()

    def legs(self) -> list[Leg]:
        """Return what each benchmark has run."""
        return self.inner.legs()

    @property
    def active(self) -> "Bare":
        """The task that the agent is in."""
        return self.inner.active


class Bare(Layer):
    def __init__(self, env: Environment, stack: Stack) -> None:
        self.env = env
        self.leg = Leg(stack.benchmark, stack.task, stack.seed)
        self.tools: list[Tool] = [] if env.about.changing_tools else env.tools()
        self.staged = 0  # how many of the leg's actions were a Stage's

    def reset(self) -> Start:
        self.leg.actions.clear()
        observation = self.env.reset(self.leg.task, self.leg.seed)
        self.note_tools()
        return Start(observation, observation)

    def step(self, action: Action) -> Step:
        ran = arguments.decoded(action, self.tools)
        if problem := arguments.refusal(ran, self.tools):
            answer = Observation(problem)
            return Step(action, None, answer, answer, refused=True)
        result = self.env.step(ran)
        self.leg.actions.append(ran)
        self.note_tools()
        made = result.observation
        outcome = result.refused, result.reward, result.terminated
        return Step(action, ran, made, made, None, *outcome, truncated=result.truncated)

    def observe(self) -> Start:
        observation = self.env.observe()
        return Start(observation, observation)

    def admissible(self) -> list[Action] | None:
        actions = self.env.admissible()
        return actions and [ordered(action, self.tools) for action in actions]

    def evaluate(self) -> list[Evaluation]:
        return [self.env.evaluate()]

    def legs(self) -> list[Leg]:
        return [self.leg]

    @property
    def active(self) -> "Bare":
        return self

    def note_tools(self) -> None:
        """Ask for the tools again, if they depend on the state."""
        if self.env.about.changing_tools:
            self.tools = self.env.current_tools()

    def state(self) -> State:
        """Return what a Contract may read."""
        return self.env.get_env_state()
