"""A skill as a text that a person edits."""

import re

from envlab.core.errors import InputError
from envlab.store.skills import Form, Skill

PARTS = ("title", "applies", "text")


def as_text(skill: Skill) -> str:
    """Return the text to edit."""
    return "\n".join(f"## {part}\n{getattr(skill, part)}\n" for part in PARTS)


def edited(form: Form, text: str) -> Skill:
    """Read a skill back from its text, or raise `InputError`."""
    layout = "".join(f"## {part}\n(.*?)\\s*" for part in PARTS)
    if not (found := re.fullmatch(layout, text.lstrip(), re.DOTALL)):
        raise InputError("Keep the three headings: ## title, ## applies and ## text.")
    return Skill(form, found[1], found[2], found[3])
