"""Finds the keys that can have no effect, given the rest of their recipe."""

from collections.abc import Iterator
from typing import Any

from envlab.learn.settings import ImitationSettings
from envlab.llm.model import ModelSettings
from envlab.rigger.settings import TeacherSettings
from envlab.rollout.policy import PolicySettings
from envlab.store.knowledge import SkillSettings

Tables = dict[str, Any]  # a whole recipe, as data
Rule = tuple[str, tuple[str, ...], str]  # a table, its keys, and why they have no effect

PROMPT = ("style", "examples", "temperature", "max_tokens", "top_k", "top_p", "min_p")
GRPO = ("groups", "learning_rate", "warm_start", "advantage")


def of(recipe: Tables) -> dict[str, str]:
    """Return why, for each key that can have no effect in this recipe."""
    rules = [*_models(recipe), *_rigging(recipe), *_learning(recipe)]
    return {f"{table}.{key}": why for table, keys, why in rules for key in keys}


def _models(recipe: Tables) -> Iterator[Rule]:
    for role in ("policy", "designer", "teacher"):
        if recipe[role]["url"]:
            yield role, ("gpu_layers",), "a server places its own model"
        else:
            yield role, ("api_key_env",), f"{role}.url names no server"
    follows = recipe["designer"]["template"] == recipe["policy"]["template"]
    designer_reads_it = follows and recipe["designer"]["kind"] in ("model", "agent")
    if (style := recipe["policy"]["style"]) in ("transcript", "compact") and not designer_reads_it:
        yield "policy", ("template",), f'style = "{style}" is no chat'
    if recipe["policy"]["function"]:
        keys = (*PROMPT, "lora")
        yield "policy", keys, "policy.function plays in place of the model"


def _rigging(recipe: Tables) -> Iterator[Rule]:
    kind = recipe["designer"]["kind"]
    objective = recipe["rigger"]["objective"]
    writes_notes = recipe["learn"]["by"] == "skills" and "note" in recipe["skills"]["forms"]
    if kind != "agent":
        yield "designer", ("calls", "probes", "max_tokens"), 'designer.kind is not "agent"'
    if kind not in ("model", "agent"):
        why = f'designer.kind = "{kind}" uses no model'
        yield "designer", ("ways", "repairs", "avoid_chance"), why
        if not writes_notes:
            yield "designer", ("temperature", "think"), why
    if kind == "teacher":
        yield "rigger", ("attempts",), "a teacher makes one attempt"
    if objective not in ("band", "weakness", "aimed"):
        yield "rigger", ("band",), f'rigger.objective is "{objective}"'


def _learning(recipe: Tables) -> Iterator[Rule]:
    by = recipe["learn"]["by"]
    why = f'learn.by is "{by}"'
    imitates = by in ("imitation", "imitation+grpo")
    if by != "skills":
        yield "skills", tuple(SkillSettings.model_fields), why
    if not imitates:
        yield "imitation", tuple(ImitationSettings.model_fields), why
    if by == "imitation":
        yield "learn", ("rollouts",), why
        yield "train", GRPO, f"{why}, and this is for GRPO. Imitation has the table [imitation]"
    if recipe["designer"]["kind"] != "teacher" and not imitates:
        why = 'only designer.kind = "teacher" and imitation ask a teacher'
        yield "teacher", tuple(TeacherSettings.model_fields), why
    elif "model" not in recipe["teacher"]["kinds"]:
        keys = (*ModelSettings.model_fields, *PolicySettings.model_fields)
        yield "teacher", keys, 'teacher.kinds lacks "model"'
