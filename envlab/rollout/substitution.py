"""Puts another task's words into a worked example, since a small model copies what it reads."""

import re
from collections.abc import Sequence
from dataclasses import replace

from envlab.store.skills import Skill

WORD = re.compile(r"[\w/]+")
BLANK = "something"
FILLERS = {"a", "an", "some", "the", "and", "it", "them", "at", "in", "on", "to", "under", "with"}


class Substitution:
    """A task's subjects are the words that its actions take up: `mug`, but not `put` or `hot`."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        examples = [skill for skill in skills if skill.form == "example"]
        subjects = {word for skill in examples for word in _acted_on(skill)}
        words = {word for skill in examples for word in WORD.findall(skill.applies)}
        self.frame = (words - subjects) | FILLERS

    def blanked(self, goal: str) -> str:
        """Return the goal without its subjects, so that tasks match by what is done."""
        subjects = self._subjects(goal)
        return WORD.sub(lambda word: BLANK if word[0] in subjects else word[0], goal)

    def applied(self, skill: Skill, goal: str) -> Skill:
        """Return the example with the goal's subjects, or unchanged if they do not pair up."""
        new = self._subjects(goal)
        if skill.form != "example" or len(old := _acted_on(skill)) != len(new):
            return skill
        swaps = dict(zip(old, new, strict=True))
        parts = skill.text.split(skill.applies)
        changed = (WORD.sub(lambda word: swaps.get(word[0], word[0]), part) for part in parts)
        return replace(skill, text=goal.join(changed))

    def _subjects(self, goal: str) -> list[str]:
        """Return a goal's subjects. Its first word is the verb, and never one."""
        return [word for word in dict.fromkeys(WORD.findall(goal)[1:]) if word not in self.frame]


def _acted_on(skill: Skill) -> list[str]:
    """Return the goal's words that an action has last, or before a number (`mug 1`)."""
    actions = [WORD.findall(line) for line in skill.text.splitlines() if line.startswith("> ")]
    taken = {
        word
        for words in actions
        for word, after in zip(words[1:], [*words[2:], "0"], strict=False)
        if after.isdigit()
    }
    return [word for word in dict.fromkeys(WORD.findall(skill.applies)) if word in taken]
