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
    steps, components = episode.steps[:step], episode.stack.components
    moved = episode.handovers
    if episode.error or any(s.ends for s in steps) or any(n <= step for n in moved):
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
