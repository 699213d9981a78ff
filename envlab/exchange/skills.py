"""A session's skills, as upstream's skill bank."""

from contextlib import closing
from pathlib import Path

from envlab import store
from envlab.exchange.records import JsonObject
from envlab.exchange.written import Written, write_lines
from envlab.llm import files
from envlab.llm.models import Models
from envlab.store import Arm, Reader, StoredSkill
from envlab.store.knowledge import SkillSettings


def bank(read: Reader, path: Path) -> Written:
    """Write a line for each skill in use that was learned from the harness, or imported."""
    found = read(store.skills.every, Arm.HARNESSED, Arm.MIXED, Arm.IMPORTED)
    skills = [one for one in found if one.enabled and not one.stale]
    recipe = read(store.meta.RECIPE.get) or {}
    embedder = SkillSettings.model_validate(recipe.get("skills", {})).embedder
    embeds = files.on_disk(embedder)

    def line(one: StoredSkill) -> JsonObject:
        skill = one.skill
        return {
            "title": skill.title,
            "description": skill.applies,
            "content": skill.text,
            "embedding": models.embed(embedder, skill.applies).tolist() if embeds else [],
            "source": {"condition": one.arm, "round": one.round, "task_id": one.task},
        }

    with closing(Models()) as models:
        count = write_lines(path, map(line, skills))
    if not embeds:
        note = f"The vectors are empty. For those of {embedder}: envlab models pull {embedder}."
    else:
        note = f"The vectors are those of {embedder}. Upstream must embed its queries alike."
    return Written("skill", count, [note] if count else [])
