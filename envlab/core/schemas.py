"""A tool from the JSON schema of its arguments, as a server or pydantic gives it."""

from typing import Any, get_args

from envlab.core.records import Parameter, ParameterType, Schema, Tool

VALUES = ("default", "const", "enum", "examples")  # they hold data, and no schemas
LEFT_OUT = ("$ref", "$defs", "definitions", "title", "discriminator")


def tool_of(name: str, description: str, schema: Schema) -> Tool:
    """Return the tool whose arguments are an object of this schema."""
    schema = inlined(schema)
    required = schema.get("required", ())
    parameters = [
        _parameter(key, field, required=key in required)
        for key, field in schema.get("properties", {}).items()
    ]
    return Tool(name, " ".join(description.split()), tuple(parameters))


def inlined(schema: Schema) -> Schema:
    """Return a schema with each reference replaced by what it names, at any depth."""
    definitions = schema.get("$defs") or schema.get("definitions") or {}
    return dict(_inlined(schema, definitions, within=()))


def _parameter(name: str, field: Schema | bool, *, required: bool) -> Parameter:
    rest = dict(field) if isinstance(field, dict) else {}
    if not required:
        rest = _without_null(rest)
    kind: ParameterType = "any"
    if rest.get("type") in get_args(ParameterType):
        kind = rest.pop("type")
    choices = [rest.pop("const")] if "const" in rest else rest.pop("enum", ())
    if not all(isinstance(choice, str | int | float) for choice in choices):
        rest["enum"] = choices
        choices = ()
    return Parameter(
        name=name,
        type=kind,
        choices=tuple(choices),
        required=required,
        description=" ".join(rest.pop("description", "").split()),
        schema=rest,
    )


def _without_null(field: Schema) -> Schema:
    """Return an optional field as the one kind of value that it takes, if there is only one."""
    kinds = [kind for kind in field.get("anyOf", ()) if kind.get("type") != "null"]
    if len(kinds) == 1:
        field = kinds[0] | {key: field[key] for key in field if key != "anyOf"}
    if isinstance(field.get("type"), list):
        types = [name for name in field["type"] if name != "null"]
        if len(types) == 1:
            field = field | {"type": types[0]}
    return field


def _inlined(part: Any, definitions: Schema, within: tuple[str, ...]) -> Any:
    if isinstance(part, list):
        return [_inlined(item, definitions, within) for item in part]
    if not isinstance(part, dict):
        return part
    found = {}
    for key, value in part.items():
        if key == "properties":
            found[key] = {name: _inlined(value[name], definitions, within) for name in value}
        elif key in VALUES:
            found[key] = value
        elif key not in LEFT_OUT:
            found[key] = _inlined(value, definitions, within)
    if "$ref" not in part:
        return found
    name = part["$ref"].rpartition("/")[2]
    if name in within:
        return {"description": f"Another {name}, like the one around it."} | found
    return _inlined(definitions.get(name, {}), definitions, (*within, name)) | found
