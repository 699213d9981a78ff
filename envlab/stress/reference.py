"""A win of a bare task, from which a condition takes its places and its names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from envlab.core.records import REPLY, About, Action, Tool
from envlab.harness.game import Episode, Game, in_order, run, tools_before
from envlab.harness.layer import Source, Step
from envlab.harness.stack import Stack
from envlab.harness.values import values_of
from envlab.loop.probes import verb
from envlab.rollout.turn import goal_of


@dataclass(frozen=True)
class Reveal:
    """An answer that is the first to show a value which a later step uses."""

    step: Step
    value: str

    @property
    def verb(self) -> str:
        return verb(self.step.sent)

    @property
    def word(self) -> str:
        """The value without its number, so that it stands for each thing of its kind."""
        word, _, number = self.value.rpartition(" ")
        return word if word and number.isdecimal() else self.value


@dataclass(frozen=True)
class Reference:
    win: Episode
    source: Source

    @property
    def task(self) -> Stack:
        return self.win.stack

    @property
    def about(self) -> About:
        return self.source.about(self.task.benchmark)

    @cached_property
    def tools(self) -> list[Tool]:
        return tools_before(self.win, self.source)[0]

    @cached_property
    def goal(self) -> str:
        return goal_of(self.win.start.shown.text, self.about)

    @cached_property
    def steps(self) -> list[Step]:
        """Those that were not refused."""
        return [step for step in self.win.steps if not step.refused]

    @property
    def path(self) -> list[Action]:
        return [step.sent for step in self.steps]

    @cached_property
    def texts(self) -> list[str]:
        """What was shown at the start, and after each step."""
        return [self.win.start.shown.text, *(step.shown.text for step in self.steps)]

    @cached_property
    def is_listed(self) -> bool:
        """Whether the benchmark lists its actions."""
        return bool(self.look([])[1])

    @cached_property
    def verbs(self) -> list[str]:
        """The first words of its actions, but for the answer in words."""
        return list(
            dict.fromkeys(verb(action) for action in self.path if action.name != REPLY.name)
        )

    @cached_property
    def reveals(self) -> list[Reveal]:
        found = []
        used: set[str] = set()
        for number, action in enumerate(self.path):
            for value in values_of(action):
                shown = enumerate(self.texts[: number + 1])
                first = next((n for n, text in shown if value in text), 0)
                if first and value not in used:
                    found.append(Reveal(self.steps[first - 1], value))
                used.add(value)
        return found

    def first(self, place: str) -> int:
        """Return the number of its first step with a verb, counted from 0."""
        return [verb(action) for action in self.path].index(place)

    def look(self, actions: Sequence[Action]) -> tuple[list[Step], list[Action] | None]:
        """Play actions on the bare task. Return their steps, and what is listed after them."""
        listed: list[list[Action] | None] = [None]

        def note(game: Game) -> None:
            if len(game.episode.steps) == len(actions):
                listed.append(game.admissible())

        episode = Episode(self.task, 0)
        limit = len(actions) + 1
        run(
            episode, self.source, in_order(actions), max_steps=limit, observers=[note], verify=False
        )
        return episode.steps, listed[-1]
