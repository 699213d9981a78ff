"""Steps through a task's graph by commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from envlab.core.records import Action
from envlab.teachers.search.commands.choosing import ChosenCommand
from envlab.teachers.search.commands.experience import CommandExperience
from envlab.teachers.search.commands.preferences import Preferences
from envlab.teachers.search.commands.signatures import Signature, signatures_of
from envlab.teachers.search.commands.situation import Command, Situation
from envlab.teachers.search.commands.wording import Wording
from envlab.teachers.search.graph import Graph, Node


@dataclass(frozen=True)
class Move:
    """A step that was played."""

    before: Situation
    command: Command | None  # None for an action that the search could not have built
    after: Situation

    @property
    def has_effect(self) -> bool:
        return self.after.shown != self.before.shown or self.after.node.tried.ended

    @property
    def reveals(self) -> bool:
        return self.has_effect and bool(self.after.new)


@dataclass
class Walker:
    graph: Graph
    experience: CommandExperience

    @cached_property
    def start(self) -> Situation:
        root = self.graph.root
        return Situation(root, Wording(self.graph.goal), root.tried.shown)

    @cached_property
    def signatures(self) -> list[Signature]:
        return signatures_of(self.graph.tools)

    def choice(self, situation: Situation) -> ChosenCommand:
        return ChosenCommand(situation, self.signatures, self.experience)

    def is_over(self, situation: Situation) -> bool:
        return situation.node.tried.ended or len(situation.node.path) >= self.graph.max_steps

    def step(self, situation: Situation, command: Command) -> Situation:
        """Play a command, and note whether it is refused."""
        is_new = command.action.key not in situation.node.children
        node = self.graph.after(situation.node, command.action)
        if is_new:
            self.experience.note_try(command.sort, node.tried.refused)
        return situation.after(node, command)

    def moves(self, end: Node) -> list[Move]:
        """Return the steps that lead to a state."""
        moves = []
        situation = self.start
        for node in end.line[1:]:
            command = self.choice(situation).command_of(node.action)
            moves.append(Move(situation, command, situation.after(node, command)))
            situation = moves[-1].after
        return moves

    def after(self, actions: Sequence[Action]) -> Situation:
        """Return the situation after the actions of an episode."""
        moves = self.moves(self.graph.follow(actions))
        return moves[-1].after if moves else self.start

    def likeliest(self, situation: Situation, preferences: Preferences, least: float) -> Situation:
        """Play the likeliest command of each state, while it has an effect and enough chance."""
        seen = set()
        while not self.is_over(situation) and not self.graph.is_win(situation.node):
            ranked = self.choice(situation).ranked(preferences)
            if situation.shown in seen or not ranked or ranked[0].chance < least:
                break
            seen.add(situation.shown)
            situation = self.step(situation, ranked[0].command)
        return situation
