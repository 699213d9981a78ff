"""One episode of a stack, a step at a time, and the record that it leaves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal

from envlab.core.environment import Environment
from envlab.core.errors import BenchmarkError, Fault, fault_of
from envlab.core.records import Action, Observation, State, Tool, ordered
from envlab.harness.chain import ChainLayer
from envlab.harness.contract import ContractLayer, shared_extras
from envlab.harness.layer import Bare, Layer, Leg, Source, Start, Step
from envlab.harness.stack import Chain, Component, Contract, Stack, Stage
from envlab.harness.stage import StageLayer

Outcome = Literal["won", "lost", "truncated", "error"]
MAX_REASON = 200  # characters
MAX_EPISODE = 250_000_000  # characters. An episode is stored in one transaction


@dataclass
class Episode:
    stack: Stack
    seed: int
    start: Start = Start(Observation(""), Observation(""))  # noqa: RUF009
    steps: list[Step] = field(default_factory=list)
    legs: list[Leg] = field(default_factory=list)
    outcome: Outcome = "truncated"
    score: float = 0.0
    metrics: list[dict[str, Any]] = field(default_factory=list)  # one a task
    error_source: str | None = None
    error_code: str | None = None
    error: str | None = None
    reason: str | None = None  # why it was not won, if the verifier says so

    @property
    def sent(self) -> list[Action]:
        return [step.sent for step in self.steps]

    @property
    def handovers(self) -> list[int]:
        """The steps at which a Chain moved on."""
        steps = enumerate(self.steps, 1)
        return [n for n, step in steps for change in step.changes if change.hook == "handover"]


class Game:
    """A stack in play. `finish` asks the verifiers and completes `episode`."""

    def __init__(self, top: Layer, episode: Episode, max_steps: int) -> None:
        self.top = top
        self.episode = episode
        self.max_steps = max_steps
        self._size = 0
        episode.start = top.reset()

    @property
    def over(self) -> bool:
        steps = self.episode.steps
        return len(steps) >= self.max_steps or (bool(steps) and steps[-1].ends)

    @property
    def tools(self) -> list[Tool]:
        return self.top.active.tools

    @property
    def observation(self) -> str:
        """What the agent was shown last."""
        steps = self.episode.steps
        return (steps[-1] if steps else self.episode.start).shown.text

    @property
    def leg(self) -> Leg:
        """The task that the agent is in, with all the actions that its benchmark has run."""
        return self.top.active.leg

    @property
    def env(self) -> Environment:
        """The adapter of that task."""
        return self.top.active.env

    def state(self) -> State:
        """Return that adapter's `get_env_state()`."""
        return self.top.active.state()

    def admissible(self) -> list[Action] | None:
        """Return the actions worth trying now, if the benchmark can list them."""
        return self.top.admissible()

    def withheld(self, action: Action) -> bool:
        """Return whether a Contract has taken an action off the agent's list."""
        offered = self.admissible()
        if not offered or action in offered:
            return False
        return action in (self.top.active.admissible() or ())

    def step(self, action: Action) -> Step:
        """Play an action through every layer, and record the step."""
        action = ordered(action, self.tools)
        try:
            step = self.top.step(action)
            self._count(step)
        except Fault as fault:  # the record keeps the action that led to it
            failed = Observation(f"[error] {fault}")
            self.episode.steps.append(Step(action, None, failed, failed))
            self.episode.legs = self.top.legs()
            raise
        self.episode.steps.append(step)
        return step

    def finish(self) -> Episode:
        """Ask the verifiers, and return the completed episode."""
        episode = self.episode
        evaluations = self.top.evaluate()
        if all(evaluation.success for evaluation in evaluations):
            episode.outcome = "won"
        elif episode.steps and episode.steps[-1].terminated:
            episode.outcome = "lost"
        else:
            episode.outcome = "truncated"
        episode.score = sum(evaluation.score for evaluation in evaluations) / len(evaluations)
        episode.metrics = [evaluation.metrics for evaluation in evaluations]
        reasons = (evaluation.reason for evaluation in evaluations if not evaluation.success)
        episode.reason = " ".join(next(reasons, "").split())[:MAX_REASON] or None
        episode.legs = self.top.legs()
        return episode

    def _count(self, step: Step) -> None:
        texts = [text for change in step.changes for text in (change.before, change.after)]
        texts += [text for seen in (step.made, step.shown) for text in (seen.text, str(seen.data))]
        self._size += sum(map(len, texts))
        if self._size > MAX_EPISODE:
            raise BenchmarkError(f"The episode's record is over {MAX_EPISODE // 10**6} MB.")


Actor = Callable[[Game], Action | None]  # gives the next action, or None to end the episode there
Observer = Callable[[Game], bool | None]  # sees the state before each step, and ends it with True


def step_budget(stack: Stack, source: Source, max_steps: int | None) -> int:
    """Return `max_steps`, or else the sum of the limits of a stack's tasks."""
    return max_steps or sum(source.about(part.benchmark).max_steps for part in stack.walk())


@contextmanager
def begin(episode: Episode, source: Source, max_steps: int | None = None) -> Iterator[Game]:
    """Open and reset the episode's stack."""
    stack = episode.stack
    budget = step_budget(stack, source, max_steps)
    with ExitStack() as held:
        yield Game(_build(stack, source, episode.seed, held, ""), episode, budget)


@contextmanager
def blamed(episode: Episode) -> Iterator[None]:
    """Record a fault as the episode's outcome."""
    try:
        yield
    except Fault as fault:
        episode.outcome = "error"
        episode.error = str(fault)
        episode.error_source = fault.source
        episode.error_code = fault.code


def run(
    episode: Episode,
    source: Source,
    actor: Actor,
    *,
    max_steps: int | None = None,
    observers: Sequence[Observer] = (),
    verify: bool = True,
    working: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Episode:
    """The one episode loop. It fills in `episode` and returns it. A fault becomes its outcome.

    Without `verify`, the verifier is not asked. The benchmark and the observers work inside a
    `working` block, and the actor outside it.
    """

    def goes_on(game: Game) -> bool:
        return not game.over and not any(observer(game) for observer in observers)

    with blamed(episode), ExitStack() as held:
        with working():
            game = held.enter_context(begin(episode, source, max_steps))
            playing = goes_on(game)
        while playing and (action := actor(game)) is not None:
            with working():
                game.step(action)
                playing = goes_on(game)
        if verify:
            game.finish()
    return episode


def in_order(actions: Iterable[Action]) -> Actor:
    """Return an actor that plays these actions, and then ends the episode."""
    following = iter(actions)
    return lambda game: next(following, None)


def sound(episode: Episode) -> Episode:
    """Return an episode, or raise the fault that has ended it."""
    if episode.error:
        raise fault_of(episode)
    return episode


def play(
    stack: Stack,
    actions: Iterable[Action],
    source: Source,
    *,
    seed: int = 0,
    max_steps: int | None = None,
) -> Episode:
    """Play fixed actions, until they run out or the episode ends."""
    return run(Episode(stack, seed), source, in_order(actions), max_steps=max_steps)


def tools_before(episode: Episode, source: Source) -> list[list[Tool]]:
    """Return the tools that there were before each step of an episode, and after the last."""
    names = [part.benchmark for part in episode.stack.walk()]
    if not any(source.about(name).changing_tools for name in names):
        by_task = []
        for name in names:
            with source.lease(name) as env:
                by_task.append(env.tools())
        steps = range(len(episode.steps) + 1)
        return [by_task[sum(step <= done for step in episode.handovers)] for done in steps]
    found: list[list[Tool]] = []
    replay = Episode(episode.stack, episode.seed)
    limit = len(episode.steps) + 1
    observers = [lambda game: found.append(game.tools)]
    run(replay, source, in_order(episode.sent), max_steps=limit, observers=observers, verify=False)
    return found + found[-1:] * (limit - len(found))


def wins_bare(episode: Episode, source: Source) -> bool:
    """Return whether the actions that ran win with no layer and no cache."""
    for leg in episode.legs:
        with source.lease(leg.benchmark, fresh=True) as env:
            env.reset(leg.task, leg.seed)
            for action in leg.actions:
                env.step(action)
            if not env.evaluate().success:
                return False
    return len(episode.legs) == len(list(episode.stack.walk()))


def deterministic(stack: Stack, source: Source) -> bool:
    """Return whether equal actions give equal results on all of a stack's benchmarks."""
    return all(source.about(part.benchmark).deterministic for part in stack.walk())


def labels(stack: Stack, path: str = "") -> Iterator[tuple[str, Component]]:
    """Yield every component with the name that records give its layer: `2.1 stage`."""
    for number, component in enumerate(stack.components, 1):
        yield _label(f"{path}{number}", component), component
        if isinstance(component, Chain):
            yield from labels(component.next, f"{path}{number}.")


def contracts_of(stack: Stack) -> dict[str, Contract]:
    """Return a stack's Contracts by their labels, those behind a Chain too."""
    return {label: part for label, part in labels(stack) if isinstance(part, Contract)}


def _label(place: str, component: Component) -> str:
    return f"{place} {component.name if isinstance(component, Contract) else component.kind}"


def _build(stack: Stack, source: Source, seed: int, held: ExitStack, path: str) -> Layer:
    layer: Layer = Bare(held.enter_context(source.lease(stack.benchmark)), stack)
    extras = shared_extras(stack)
    for number, component in enumerate(stack.components, 1):
        label = _label(f"{path}{number}", component)
        if isinstance(component, Stage):
            layer = StageLayer(layer, component, label, source.snapshots)
        elif isinstance(component, Contract):
            layer = ContractLayer(layer, component, label, seed, extras)
            held.callback(layer.sandbox.close)
        else:
            second = _build(component.next, source, seed, held, f"{path}{number}.")
            layer = ChainLayer(layer, second, component, label)
    return layer
