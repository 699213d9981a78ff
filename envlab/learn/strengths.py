"""Keeps each stack at the strength at which the policy wins it some of the time."""

from dataclasses import dataclass, field

from envlab.core.rate import Rate
from envlab.harness.stack import Stack

LOW, HIGH = 0.25, 0.75


@dataclass
class Strengths:
    variants: dict[str, list[Stack]]  # by the lesson's stack, easiest first
    levels: dict[str, int] = field(default_factory=dict)  # those that have moved

    def current(self, stack: Stack) -> Stack:
        """Return the variant of a stack that is to be played now."""
        key = stack.hash
        return self.variants[key][self.levels[key]] if key in self.levels else stack

    def follow(self, stack: Stack, rate: Rate) -> None:
        """Move one variant harder after mostly wins, and one easier after mostly losses."""
        if (variants := self.variants.get(stack.hash)) and rate.n:
            level, won = variants.index(self.current(stack)), rate.wins / rate.n
            if won >= HIGH:
                self.levels[stack.hash] = min(level + 1, len(variants) - 1)
            elif won <= LOW:
                self.levels[stack.hash] = max(level - 1, 0)
