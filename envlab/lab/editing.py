"""What a person makes: an edit of a component or a skill, or a fork of an episode."""

import json
import re
from typing import TYPE_CHECKING, Any

from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.harness.files import validate
from envlab.harness.stack import Chain, Component, Contract, Stack, Stage
from envlab.store.skills import Form, Skill

if TYPE_CHECKING:
    from envlab.harness.game import Episode

PARAMS = "# params: "
SKILL_PARTS = ("title", "applies", "text")


def as_text(component: Component) -> tuple[str, str]:
    """A file suffix, and the text to edit."""
    if isinstance(component, Contract):
        header = f"{PARAMS}{json.dumps(component.params)}\n" if component.params else ""
        return ".py", header + component.source
    if isinstance(component, Stage):
        lines = (json.dumps(vars(action), ensure_ascii=False) for action in component.actions)
        return ".json", "[\n" + ",\n".join(lines) + "\n]\n"
    return ".json", component.model_dump_json(indent=2) + "\n"


def edited(stack: Stack, text: str) -> Stack:
    """`stack` with its outermost component read back from `text`."""
    *inner, old = stack.components
    new: Component
    try:
        if isinstance(old, Contract):
            header, _, rest = text.partition("\n")
            given = header.startswith(PARAMS)
            params = json.loads(header.removeprefix(PARAMS)) if given else {}
            fields = {"name": old.name, "source": rest if given else text, "params": params}
            new = validate(Contract, fields, "The edit")
        elif isinstance(old, Stage):
            new = validate(Stage, {"actions": json.loads(text), "origin": old.origin}, "The edit")
        else:
            new = validate(Chain, json.loads(text), "The edit")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The edit is not valid JSON: {error}.") from error
    return validate(Stack, {**dict(stack), "components": (*inner, new)}, "The edit")


def skill_as_text(skill: dict[str, Any]) -> str:
    return "\n".join(f"## {part}\n{skill[part]}\n" for part in SKILL_PARTS)


def edited_skill(form: Form, text: str) -> Skill:
    layout = "".join(f"## {part}\n(.*?)\\s*" for part in SKILL_PARTS)
    if not (found := re.fullmatch(layout, text.lstrip(), re.DOTALL)):
        raise InputError("Keep the three headings: ## title, ## applies and ## text.")
    return Skill(form, found[1], found[2], found[3])


def fork(episode: "Episode", step: int) -> Stack:
    """A Stage that starts where `step` left the benchmark, under the episode's other components."""
    steps, components = episode.steps[:step], episode.stack.components
    moved = episode.handovers
    if episode.error or any(s.terminated for s in steps) or any(n <= step for n in moved):
        raise InputError("Fork a step before the first task ends, in an episode with no error.")
    played = sum(s.ran is not None for s in episode.steps[: min(moved, default=None)])
    everything = episode.legs[0].actions
    actions: list[Action] = everything[: len(everything) - played]
    actions += [s.ran for s in steps if s.ran and not s.refused]
    if not actions:
        raise InputError("No action has run by this step.")
    helped = any(isinstance(c, Stage) and c.origin == "solution" for c in components)
    stage = Stage(actions=tuple(actions), origin="solution" if helped else "episode")
    return episode.stack.bare().wrap(stage, *(c for c in components if not isinstance(c, Stage)))
