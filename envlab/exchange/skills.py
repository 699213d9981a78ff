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
    skills = [stored for stored in found if stored.enabled and not stored.stale]
    recipe = read(store.meta.RECIPE.get) or {}
    embedder = SkillSettings.model_validate(recipe.get("skills", {})).embedder
    embeds = files.on_disk(embedder)

    def line(stored: StoredSkill) -> JsonObject:
        skill = stored.skill
        return {
            "title": skill.title,
            "description": skill.applies,
            "content": skill.text,
            "embedding": models.embed(embedder, skill.applies).tolist() if embeds else [],
            "source": {"condition": stored.arm, "round": stored.round, "task_id": stored.task},
        }

    with closing(Models()) as models:
        count = write_lines(path, map(line, skills))
    if not embeds:
        note = f"The vectors are empty. For those of {embedder}: envlab models pull {embedder}."
    else:
        note = f"The vectors are those of {embedder}. Upstream must embed its queries alike."
    return Written("skill", count, [note] if count else [])
