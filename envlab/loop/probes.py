"""Plays a stack with no model, to see what its components do."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from envlab.core.records import Action, Parameter
from envlab.harness.game import Episode, Game, begin, blamed
from envlab.harness.layer import Change, Source
from envlab.harness.stack import Stack, Stage
from envlab.store import Proof

RETRIES = 4  # of a blocked action, since a block may pass
REPEAT = 0.3  # how often a random walk repeats itself, as policies do
SAMPLES = {"string": "true", "integer": 0, "number": 0, "boolean": False}


@dataclass(frozen=True)
class Prober:
    stack: Stack
    source: Source
    max_steps: int | None

    def replay(self, actions: Sequence[Action], seed: int = 0) -> Episode:
        """Play actions without asking the verifier, which can take minutes."""
        episode = Episode(self.stack, seed)
        with blamed(episode), begin(episode, self.source, self.max_steps) as game:
            for action in actions:
                if not game.over:
                    game.step(action)
        return episode

    def walk(self, seed: int, steps: int, lead: Sequence[Action] = ()) -> Episode:
        """Follow `lead`, then act at random. After a block, try what has not been tried."""
        episode, rng = Episode(self.stack, seed), random.Random(seed)
        with blamed(episode), begin(episode, self.source, self.max_steps) as game:
            while not game.over and len(episode.steps) < len(lead) + steps:
                sent = episode.sent
                blocked = [step.sent for step in episode.steps if step.blocked is not None]
                options = [a for a in options_of(game) if a not in blocked] or options_of(game)
                if len(sent) < len(lead):
                    game.step(lead[len(sent)])
                elif sent and sent[-1] not in blocked and rng.random() < REPEAT:
                    game.step(sent[-1])
                else:  # by verb first, or the one `stop` would drown among many `combine`s
                    chosen = rng.choice(sorted({verb(action) for action in options}))
                    game.step(rng.choice([a for a in options if verb(a) == chosen]))
        return episode

    def prove(self, paths: Iterable[Sequence[Action]]) -> tuple[Proof, Episode] | None:
        """Try known wins through the stack: from where its Stages leave off, then whole."""
        staged = sum(len(c.actions) for c in self.stack.components if isinstance(c, Stage))
        for path in paths:
            for skip in dict.fromkeys([staged, *range(min(staged, len(path)) - 1, -1, -1)]):
                episode = self._insist(path[skip:])
                if episode.outcome == "won":
                    return Proof(episode.sent, episode.seed), episode
        return None

    def wins(self, actions: Sequence[Action], seed: int) -> bool:
        """Return whether actions win under a seed, each tried again as often as it is blocked."""
        return self._insist(actions, seed, 10**4).outcome == "won"

    def _insist(self, actions: Sequence[Action], seed: int = 0, tries: int = RETRIES) -> Episode:
        episode = Episode(self.stack, seed)
        with blamed(episode), begin(episode, self.source, self.max_steps) as game:
            for action in actions:
                if not game.over and game.withheld(action):  # the policy could not choose it
                    break
                for _ in range(tries):
                    if game.over or game.step(action).blocked is None:
                        break
            game.finish()
        return episode


def options_of(game: Game) -> list[Action]:
    """Return the admissible actions, or else one call of each tool."""

    def sample(parameter: Parameter) -> object:
        return parameter.choices[0] if parameter.choices else SAMPLES[parameter.type]

    calls = (
        Action(t.name, {p.name: sample(p) for p in t.parameters if p.required}) for t in game.tools
    )
    return game.admissible() or list(calls)


def verb(action: Action) -> str:
    """Return the first word of an action."""
    return str(action).partition(" ")[0].partition("(")[0]


def changes_of(episode: Episode) -> Iterator[tuple[int, Change]]:
    """Yield each change with its step, where 0 is the start."""
    for number, part in enumerate([episode.start, *episode.steps]):
        yield from ((number, change) for change in part.changes)  # type: ignore[attr-defined]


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
