"""Plays a stack with no model, to see what its components do."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from envlab.core.records import Action, Parameter
from envlab.harness.game import Actor, Episode, Game, in_order, run
from envlab.harness.layer import Change, Source
from envlab.harness.stack import Stack

RETRIES = 4  # of a blocked action, since a block may pass
ENDLESS_RETRIES = 10**4
REPEAT = 0.3  # how often a random walk repeats itself, as policies do
SAMPLES = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


@dataclass(frozen=True)
class Prober:
    stack: Stack
    source: Source
    max_steps: int | None

    def replay(self, actions: Sequence[Action], seed: int = 0) -> Episode:
        """Play actions without asking the verifier, which can take minutes."""
        return self.play(in_order(actions), seed, verify=False)

    def walk(self, seed: int, steps: int, lead: Sequence[Action] = ()) -> Episode:
        """Follow `lead`, and then explore at random for this many steps."""
        rng = random.Random(seed)

        def act(game: Game) -> Action | None:
            done = len(game.episode.steps)
            if done < len(lead):
                return lead[done]
            return _exploring(game, rng) if done < len(lead) + steps else None

        return self.play(act, seed, verify=False)

    def prove(self, paths: Iterable[Sequence[Action]]) -> Episode | None:
        """Return a win along one of these paths: from where the Stages leave off, or earlier."""
        staged = len(self.stack.staged_actions())
        for path in paths:
            earlier_starts = reversed(range(min(staged, len(path))))
            for start in [staged, *earlier_starts]:
                episode = self.play(_insisting(path[start:], RETRIES), seed=0)
                if episode.outcome == "won":
                    return episode
        return None

    def wins(self, actions: Sequence[Action], seed: int) -> bool:
        """Return whether actions win under a seed, each tried again as often as it is blocked."""
        return self.play(_insisting(actions, ENDLESS_RETRIES), seed).outcome == "won"

    def play(self, actor: Actor, seed: int, *, verify: bool = True) -> Episode:
        """Return an episode of this actor."""
        episode = Episode(self.stack, seed)
        return run(episode, self.source, actor, max_steps=self.max_steps, verify=verify)


def at_random(seed: int) -> Actor:
    """Return an actor that chooses uniformly among the options."""
    rng = random.Random(seed)
    return lambda game: rng.choice(options_of(game))


def options_of(game: Game) -> list[Action]:
    """Return the admissible actions, or else one call of each tool."""
    if admissible := game.admissible():
        return admissible
    calls = []
    for tool in game.tools:
        required = [parameter for parameter in tool.parameters if parameter.required]
        calls.append(Action(tool.name, {p.name: _sample(p) for p in required}))
    return calls


def verb(action: Action) -> str:
    """Return the first word of an action."""
    return str(action).partition(" ")[0].partition("(")[0]


def changes_of(episode: Episode) -> Iterator[tuple[int, Change]]:
    """Yield each change with its step, where 0 is the start."""
    for change in episode.start.changes:
        yield 0, change
    for number, step in enumerate(episode.steps, 1):
        for change in step.changes:
            yield number, change


def solution_of(stack: Stack, source: Source) -> list[Action] | None:
    """Return the known solutions of a stack's tasks, one after another."""
    path: list[Action] = []
    for part in stack.walk():
        with source.lease(part.benchmark) as env:
            env.reset(part.task, part.seed)
            solution = env.solution()
        if solution is None:
            return None
        path += solution
    return path


def _sample(parameter: Parameter) -> object:
    return parameter.choices[0] if parameter.choices else SAMPLES.get(parameter.type, "true")


def _exploring(game: Game, rng: random.Random) -> Action:
    """Choose at random. After a block, try what has not been blocked."""
    sent = game.episode.sent
    blocked = [step.sent for step in game.episode.steps if step.blocked is not None]
    if sent and sent[-1] not in blocked and rng.random() < REPEAT:
        return sent[-1]
    options = options_of(game)
    options = [action for action in options if action not in blocked] or options
    # By verb first, or the one `stop` would drown among many `combine`s.
    chosen = rng.choice(sorted({verb(action) for action in options}))
    return rng.choice([action for action in options if verb(action) == chosen])


def _insisting(actions: Sequence[Action], tries: int) -> Actor:
    """Return an actor that plays these actions, and tries a blocked one again."""
    following = iter(actions)
    tried = 0

    def act(game: Game) -> Action | None:
        nonlocal tried
        steps = game.episode.steps
        if steps and steps[-1].blocked is not None and tried < tries:
            tried += 1
            return steps[-1].sent
        tried = 1
        action = next(following, None)
        if action is None or game.withheld(action):  # the policy could not choose it
            return None
        return action

    return act
