"""Stacks that a person makes: by editing a component as text, or by forking an episode."""

import json

from envlab.core.errors import InputError
from envlab.core.records import Action, Tool, misuse
from envlab.harness.files import validate
from envlab.harness.game import Episode
from envlab.harness.parsing import parse
from envlab.harness.stack import Chain, Component, Contract, Stack, Stage

PARAMS = "# params: "


def as_text(component: Component, tools: list[Tool]) -> tuple[str, str]:
    """Return a file suffix, and the text to edit."""
    if isinstance(component, Contract):
        header = f"{PARAMS}{json.dumps(component.params)}\n" if component.params else ""
        return ".py", header + component.source
    if isinstance(component, Stage):
        lines = [f"# One action a line. The tools: {', '.join(map(str, tools))}"]
        lines += [_line(action, tools) for action in component.actions]
        return ".txt", "\n".join(lines) + "\n"
    return ".json", component.model_dump_json(indent=2) + "\n"


def edited(stack: Stack, text: str, tools: list[Tool]) -> Stack:
    """Return `stack` with its outermost component read back from `text`."""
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
            new = validate(Stage, {**dict(old), "actions": _actions(text, old, tools)}, "The edit")
        else:
            new = validate(Chain, json.loads(text), "The edit")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The edit is not valid JSON: {error}.") from error
    return validate(Stack, {**dict(stack), "components": (*inner, new)}, "The edit")


def fork(episode: Episode, step: int) -> Stack:
    """Return a Stage that ends after `step`, inside the episode's other components."""
    steps = episode.steps[:step]
    has_moved_on = any(handover <= step for handover in episode.handovers)
    if episode.error or has_moved_on or any(played.ends for played in steps):
        raise InputError("Fork a step before the first task ends, in an episode with no error.")
    in_first_task = episode.steps[: min(episode.handovers, default=None)]
    by_agent = sum(played.ran is not None for played in in_first_task)
    by_benchmark = episode.legs[0].actions
    actions = by_benchmark[: len(by_benchmark) - by_agent]  # those of its Stages
    actions += [played.ran for played in steps if played.ran and not played.refused]
    if not actions:
        raise InputError("No action has run by this step.")
    stages = [part for part in episode.stack.components if isinstance(part, Stage)]
    others = [part for part in episode.stack.components if not isinstance(part, Stage)]
    is_helped = any(stage.origin == "solution" for stage in stages)
    stage = Stage(actions=tuple(actions), origin="solution" if is_helped else "episode")
    return episode.stack.bare().wrap(stage, *others)


def _line(action: Action, tools: list[Tool]) -> str:
    """Return an action as a person types it, or as JSON if that would be read as another."""
    line = str(action)
    if line and line.isprintable() and line[0] != "#" and parse(line, tools).key == action.key:
        return line
    return json.dumps(vars(action), ensure_ascii=False)


def _actions(text: str, old: Stage, tools: list[Tool]) -> list[Action]:
    actions = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            actions.append(action := parse(line, tools))
            if action not in old.actions and (problem := misuse(action, tools)):
                raise InputError(f"Line {number} is no action. {problem}")
    return actions
