"""What the search has learned of commands: which are refused, and which lead to wins."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field

from envlab.teachers.search.commands.preferences import Preferences, Taken
from envlab.teachers.search.commands.situation import Sort

FOLDS = 5  # of the tasks. A task's lesson comes from the wins of the other folds
PASSES = 10  # over those wins
REPEATS = 3  # steps on each choice of a new win
REVIEWED = 12  # earlier wins that are learned again after a new one
HOPELESS = 3  # refusals of a verb on a kind of thing, if it has never been accepted there
WORTH = 10  # tries in vain that one use in a win makes up for


@dataclass
class CommandExperience:
    preferences: Preferences = field(default_factory=Preferences)  # from all wins so far
    _tried: Counter[Sort | str] = field(default_factory=Counter)  # by sort, and by verb
    _used: Counter[Sort | str] = field(default_factory=Counter)  # in wins
    _accepted: Counter[Sort] = field(default_factory=Counter)
    _wins: dict[str, list[Taken]] = field(default_factory=dict)  # by task
    _others: dict[int, Preferences] = field(default_factory=dict)  # by the fold that is left out
    _rng: random.Random = field(default_factory=lambda: random.Random(0))

    def note_try(self, sort: Sort, is_refused: bool) -> None:
        verb, _ = sort
        self._tried.update([verb, sort])
        self._accepted[sort] += not is_refused

    def is_hopeless(self, sort: Sort) -> bool:
        return not self._accepted[sort] and self._tried[sort] >= HOPELESS

    def promise(self, sort: Sort) -> float:
        """Return a score, at most 0, that falls as a sort and its verb are tried in vain."""
        verb, _ = sort
        refusals = 0 if self._accepted[sort] else self._tried[sort]
        return self._yield(sort, patience=4) + self._yield(verb, patience=20) - 1.5 * refusals

    def has_win(self, task: str) -> bool:
        return task in self._wins

    def note_win(self, task: str, sorts: list[Sort], choices: list[Taken]) -> None:
        for verb, kind in sorts:
            self._used.update([verb, (verb, kind)])
        earlier = self._rng.sample(list(self._wins.values()), min(REVIEWED, len(self._wins)))
        for win in [*[choices] * REPEATS, *earlier]:
            for taken in win:
                self.preferences.learn(taken)
        self._wins[task] = choices
        self._others = {}

    def without(self, task: str) -> Preferences:
        """Return preferences that were learned without a task's own win."""
        fold = _fold(task)
        if fold not in self._others:
            wins = [win for other, win in self._wins.items() if _fold(other) != fold]
            choices = [taken for win in wins for taken in win]
            preferences = Preferences()
            rng = random.Random(fold)
            for _ in range(PASSES):
                for taken in rng.sample(choices, len(choices)):
                    preferences.learn(taken)
            self._others[fold] = preferences
        return self._others[fold]

    def _yield(self, key: Sort | str, patience: int) -> float:
        share = (WORTH * self._used[key] + patience) / (self._tried[key] + patience)
        return math.log(min(1.0, share))


def _fold(task: str) -> int:
    return random.Random(task).randrange(FOLDS)
