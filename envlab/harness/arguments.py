"""Holds an action's arguments to their whole JSON schemas, which takes a library."""

from contextlib import suppress

from envlab.core.errors import InputError
from envlab.core.records import Action, Parameter, Tool, misuse
from envlab.harness.files import parse_json

SHOWN = 200  # characters of a validator's message


def decoded(action: Action, tools: list[Tool]) -> Action:
    """Return an action with each list or object that came as JSON text, as models often give it."""
    kwargs = dict(action.kwargs)
    for parameter in _given(action, tools):
        value = kwargs[parameter.name]
        if parameter.type in ("array", "object") and isinstance(value, str):
            with suppress(InputError):
                kwargs[parameter.name] = parse_json(value, parameter.name, finite=True)
    return Action(action.name, kwargs)


def refusal(action: Action, tools: list[Tool]) -> str | None:
    """Return why an action fits none of the tools, or None if it fits one."""
    if problem := misuse(action, tools):
        return problem
    for parameter in _given(action, tools):
        value = action.kwargs[parameter.name]
        if parameter.schema and (problem := _violation(parameter, value)):
            return f"{action.name} cannot take this {parameter.name}: {problem}."
    return None


def _violation(parameter: Parameter, value: object) -> str | None:
    import jsonschema  # it is slow to import, and most tools need none of it

    if value is None and not parameter.required:
        return None
    errors = jsonschema.Draft202012Validator(parameter.schema).iter_errors(value)
    error = jsonschema.exceptions.best_match(errors)
    if error is None:
        return None
    place = error.json_path.removeprefix("$")
    message = error.message[:SHOWN]
    return f"at {place}, {message}" if place else str(message)


def _given(action: Action, tools: list[Tool]) -> list[Parameter]:
    declared = (p for tool in tools if tool.name == action.name for p in tool.parameters)
    return [parameter for parameter in declared if parameter.name in action.kwargs]
