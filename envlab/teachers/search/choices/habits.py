"""What the wins of all tasks have in common. It orders the next search, and every lesson."""

import math
from collections import Counter, defaultdict
from itertools import pairwise

from envlab.core.records import Action
from envlab.teachers.search.choices.names import Goal, kind_of, verb_of
from envlab.teachers.search.choices.outline import Outline, Stretch, reworded, stretches
from envlab.teachers.search.graph import Node

START = ""  # in place of a verb
MOSTLY = 0.75  # of a verb's steps hold a word of the goal, if the goal says where to look
PRIOR_FINDS = 1.5  # that each kind of place starts with
Wording = tuple[str, ...]  # a goal's words, with a slot such as `#3` for each thing


class Habits:
    def __init__(self) -> None:
        self._follows: dict[str, Counter[str]] = defaultdict(Counter)  # by the verb before
        self._depths: dict[str, Counter[int]] = defaultdict(Counter)  # of verbs in approaches
        self._named: dict[str, Counter[bool]] = defaultdict(Counter)  # likewise, by the goal
        self._found: Counter[tuple[str, ...]] = Counter()  # by an action's kind, and by its verb
        self._offered: Counter[tuple[str, ...]] = Counter()
        self._outlines: dict[Wording, Counter[Outline]] = defaultdict(Counter)

    def note_win(self, win: Node, goal: Goal) -> None:
        """Count a win's verbs, and where it has found its things."""
        for before, verb in pairwise([START, *map(verb_of, win.path)]):
            self._follows[before][verb] += 1
        for stretch in stretches(win, goal):
            for depth, node in enumerate(stretch.approach):
                self._depths[verb_of(node.action)][depth] += 1
            if stretch.sought:
                self._note_find(stretch, goal)

    def note_outline(self, outline: Outline, goal: Goal) -> None:
        """Keep an outline that wins, for other goals of the same wording."""
        things = {name.word for step in outline for name in step.names[1:] if name}
        slots = {word: f"#{n}" for n, word in enumerate(goal.words) if word in things}
        wording = tuple(slots.get(word, word) for word in goal.words)
        self._outlines[wording][reworded(outline, slots)] += 1

    def outlines_for(self, goal: Goal) -> list[Outline]:
        """Return the outlines of goals that are worded alike, the commonest first."""
        found: Counter[Outline] = Counter()
        for wording, outlines in self._outlines.items():
            if len(wording) != len(goal.words):
                continue
            pairs = list(zip(wording, goal.words, strict=True))
            words = {slot: word for slot, word in pairs if slot != word}
            if all(slot.startswith("#") for slot in words):
                for outline, count in outlines.items():
                    found[reworded(outline, words)] += count
        return [outline for outline, _ in found.most_common()]

    def share_after(self, before: str, verb: str) -> float:
        """Return how often a win goes on with a verb, after another one."""
        counts = self._follows[before]
        return counts[verb] / (counts.total() + 1)

    def depth(self, action: Action) -> int | None:
        """Return where an action's verb usually stands in an approach, if it does in any."""
        depths = self._depths.get(verb_of(action))
        return depths.most_common(1)[0][0] if depths else None

    def is_named_by_goal(self, action: Action) -> bool:
        """Return whether the goal usually says which action of this verb leads to a thing."""
        named = self._named[verb_of(action)]
        return named[True] >= MOSTLY * (named.total() + 1)

    def rank(self, action: Action) -> int:
        """Return the turn of an action's kind, by how often such actions have led to a thing.

        It is coarse, so that chance does not change the order from one round to the next.
        """
        kind = kind_of(action)
        verb = kind[:1]
        expected = self._offered[kind] * self._found[verb] / max(1, self._offered[verb])
        return -int(math.log2((self._found[kind] + PRIOR_FINDS) / (expected + PRIOR_FINDS)))

    def _note_find(self, stretch: Stretch, goal: Goal) -> None:
        for node in stretch.approach:
            assert node.parent
            verb = verb_of(node.action)
            self._named[verb][bool(goal.named_by(node.action))] += 1
            self._found.update({(verb,), kind_of(node.action)})
            for action in node.parent.tried.listed:
                if verb_of(action) == verb:
                    self._offered.update({(verb,), kind_of(action)})
