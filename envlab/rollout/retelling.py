"""Retells a worked example with another task's words, since a small model copies what it reads."""

import re
from collections.abc import Sequence
from dataclasses import replace

from envlab.store.skills import Skill

WORD = re.compile(r"[\w/]+")
BLANK = "something"
GLUE = {"a", "an", "some", "the", "and", "it", "them", "at", "in", "on", "to", "under", "with"}


class Retelling:
    """A task's subjects are the words that its actions take up: `mug`, but not `put` or `hot`."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        examples = [skill for skill in skills if skill.form == "example"]
        subjects = {word for skill in examples for word in _acted_on(skill)}
        words = {word for skill in examples for word in WORD.findall(skill.applies)}
        self.frame = (words - subjects) | GLUE

    def blanked(self, goal: str) -> str:
        """Without its subjects, so that tasks match by what is done, not to what."""
        subjects = self._subjects(goal)
        return WORD.sub(lambda word: BLANK if word[0] in subjects else word[0], goal)

    def retold(self, skill: Skill, goal: str) -> Skill:
        """As it is, unless its subjects and the goal's pair up."""
        new = self._subjects(goal)
        if skill.form != "example" or len(old := _acted_on(skill)) != len(new):
            return skill
        swaps = dict(zip(old, new, strict=True))
        parts = skill.text.split(skill.applies)
        told = (WORD.sub(lambda word: swaps.get(word[0], word[0]), part) for part in parts)
        return replace(skill, text=goal.join(told))

    def _subjects(self, goal: str) -> list[str]:
        """The first word is the verb."""
        return [word for word in dict.fromkeys(WORD.findall(goal)[1:]) if word not in self.frame]


def _acted_on(skill: Skill) -> list[str]:
    """An action's object is a word before a number (`mug 1`), or its last."""
    actions = [WORD.findall(line) for line in skill.text.splitlines() if line.startswith("> ")]
    taken = {
        word
        for words in actions
        for word, after in zip(words[1:], [*words[2:], "0"], strict=False)
        if after.isdigit()
    }
    return [word for word in dict.fromkeys(WORD.findall(skill.applies)) if word in taken]
