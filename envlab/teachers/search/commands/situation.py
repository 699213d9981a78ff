"""A state as the search reads it: the screen, the goal, and the commands that have led there."""

from dataclasses import dataclass, replace
from functools import cached_property

from envlab.core.records import Action
from envlab.teachers.search.commands.screen import ScreenLine, lines_of
from envlab.teachers.search.commands.signatures import Signature
from envlab.teachers.search.commands.wording import Mention, Wording
from envlab.teachers.search.graph import Node

Sort = tuple[str, str]  # a verb, and the kind of thing that it acts on


@dataclass(frozen=True)
class Command:
    signature: Signature
    target: ScreenLine
    text: str | None = None

    @property
    def action(self) -> Action:
        texts = [] if self.text is None else [self.text]
        return self.signature.action(self.target.handle, *texts)

    @property
    def sort(self) -> Sort:
        return self.signature.verb, self.target.kind


@dataclass(frozen=True)
class Situation:
    node: Node
    wording: Wording
    shown: str  # by the last step that was not refused
    done: tuple[Command, ...] = ()  # those that have changed what is shown
    earlier: frozenset[str] = frozenset()  # the handles before the last of them

    @cached_property
    def lines(self) -> tuple[ScreenLine, ...]:
        return lines_of(self.shown, self.wording.text)

    @cached_property
    def targets(self) -> list[ScreenLine]:
        return [line for line in self.lines if line.handle]

    @cached_property
    def mentions(self) -> dict[ScreenLine, Mention]:
        """The lines whose label the goal names."""
        found = {line: self.wording.mention(line.label) for line in self.lines}
        return {line: mention for line, mention in found.items() if mention}

    @cached_property
    def touched(self) -> set[str]:
        return {command.target.handle for command in self.done}

    @cached_property
    def written(self) -> set[str | None]:
        return {command.text for command in self.done}

    @cached_property
    def new(self) -> set[str]:
        """The handles that the last command has revealed."""
        return {line.handle for line in self.targets} - self.earlier if self.done else set()

    def caption(self, line: ScreenLine) -> str:
        """Return a line's label, or else the nearest one above it, in lower case."""
        above = self.lines[: line.number + 1]
        label = next((own.label for own in reversed(above) if own.label), "")
        return label.lower().strip(" :")

    def after(self, node: Node, command: Command | None) -> "Situation":
        """Return the situation in a child of its node. `command` is None if none fits the step."""
        if node.tried.refused or node.tried.shown == self.shown:
            return replace(self, node=node)
        return Situation(
            node=node,
            wording=self.wording,
            shown=node.tried.shown,
            done=(*self.done, command) if command else self.done,
            earlier=frozenset(line.handle for line in self.targets),
        )
