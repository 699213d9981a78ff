"""Stores a session's warnings, and says each of them once."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from envlab.recipe import warnings
from envlab.recipe.recipe import Recipe
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Database, overview

log = logging.getLogger(__name__)


@dataclass
class Announcer:
    db: Database
    rigs: bool
    listener: Callable[[str], None]
    _said: set[str] = field(default_factory=set)

    def store(self, recipe: Recipe, benchmarks: Benchmarks, held_out: bool) -> list[str]:
        """Find the warnings about `[tasks]` or `[eval]`, in place of earlier ones."""
        lines = warnings.set_aside(recipe, benchmarks, held_out)
        if not held_out:
            lines += warnings.no_solutions(recipe, benchmarks, rigs=self.rigs)
        overview.warn(self.db, "eval" if held_out else "tasks", lines)
        return lines

    def announce(self, recipe: Recipe, benchmarks: Benchmarks, held_out: bool) -> None:
        """Store them, and say the new ones."""
        self.say(self.store(recipe, benchmarks, held_out))

    def tell(self, subject: str, lines: list[str]) -> None:
        """Store lines in place of the earlier ones on their subject, and say them."""
        overview.warn(self.db, subject, lines)
        self.say(lines)

    def say(self, lines: list[str]) -> None:
        """Say those lines that have not been said."""
        for line in lines:
            if line not in self._said:
                self._said.add(line)
                log.warning("%s", line)
                self.listener(line)
