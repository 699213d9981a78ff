"""Typed functions as tools."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from types import UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import docstring_parser
import typing_extensions
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from envlab.core.errors import InputError, ToolError
from envlab.core.records import REPLY, Action, Schema, Tool
from envlab.core.schemas import inlined, tool_of
from envlab.tools.task_list import OwnTask
from envlab.tools.toolset import as_text

EMPTY = inspect.Parameter.empty
SCALARS = (str, int, float, bool)
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class ToolFunction:
    """Raises `InputError` for a function that lacks what a model must be told."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        described = function.func if isinstance(function, partial) else function
        self.name = getattr(described, "__name__", "")
        if not (inspect.isroutine(described) and self.name.isidentifier()):
            raise InputError(f"A tool is a function with a name, not {function!r:.60}.")
        if not (text := inspect.getdoc(described)):
            raise InputError(f"The tool {self.name} needs a docstring, which the model reads.")
        docstring = docstring_parser.parse(text)
        notes = {note.arg_name: note.description for note in docstring.params if note.description}
        self._types: dict[str, TypeAdapter[Any]] = {}
        self._fields: dict[str, FieldInfo] = {}  # the defaults that are given as `Field(...)`
        schema: Schema = {"properties": {}, "required": []}
        for parameter in self._parameters():
            field = self._declare(parameter)
            if parameter.name in notes:
                field.setdefault("description", notes[parameter.name])
            schema["properties"][parameter.name] = field
            if self._is_required(parameter):
                schema["required"].append(parameter.name)
        self.tool = tool_of(self.name, docstring.description or text, schema)

    def call(self, state: object, kwargs: dict[str, Any]) -> object:
        """Call it with values of its own types, or raise `ToolError` if they do not fit."""
        values = {}
        for parameter in self.tool.parameters:
            name = parameter.name
            if name in kwargs and (parameter.required or kwargs[name] is not None):
                values[name] = self._value(name, copy.deepcopy(kwargs[name]))
            elif parameter.required:
                raise ToolError(f"{self.name} needs {name}")
            elif name in self._fields:
                values[name] = self._fields[name].get_default(call_default_factory=True)
        result = self.function(state, **values)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    def _value(self, name: str, given: object) -> object:
        try:
            return self._types[name].validate_python(given)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join([name, *map(str, first["loc"])])
            raise ToolError(f"{place}: {first['msg']}") from None

    def _parameters(self) -> list[inspect.Parameter]:
        """Return those that the model gives."""
        try:
            signature = inspect.signature(self.function, eval_str=True)
        except NameError as error:
            raise InputError(f"A type of the tool {self.name} is unknown: {error}.") from error
        if not signature.parameters:
            raise InputError(f"The tool {self.name} needs a first parameter, for the task's state.")
        first, *parameters = signature.parameters.values()
        if first.name != "state" and first.annotation in SCALARS:
            raise InputError(
                f"The first parameter of the tool {self.name} gets the task's state, and not a "
                f"value from the model. Write `def {self.name}(state, {first.name}: …)`."
            )
        bound = self.function.keywords if isinstance(self.function, partial) else {}
        return [parameter for parameter in parameters if parameter.name not in bound]

    def _declare(self, parameter: inspect.Parameter) -> Schema:
        """Note a parameter's type, and return its JSON schema."""
        named = f"The parameter {parameter.name} of the tool {self.name}"
        if parameter.kind not in NAMED:
            raise InputError(f"{named} cannot be given by its name, as a model gives it.")
        if (kind := parameter.annotation) is EMPTY:
            raise InputError(f"{named} needs a type, as in `{parameter.name}: str`.")
        default = parameter.default
        if isinstance(default, FieldInfo):
            self._fields[parameter.name] = default
            kind = Annotated[kind, default]
        try:
            self._types[parameter.name] = TypeAdapter(_portable(kind))
            schema = inlined(self._types[parameter.name].json_schema())
        except PydanticUserError as error:
            said = error.message.partition("\n")[0].rstrip(".")
            raise InputError(f"{named} has a type that JSON cannot give: {said}.") from error
        if default is not EMPTY and not isinstance(default, FieldInfo):
            schema["default"] = to_jsonable_python(default, fallback=str)
        return schema

    def _is_required(self, parameter: inspect.Parameter) -> bool:
        if isinstance(parameter.default, FieldInfo):
            return parameter.default.is_required()
        return parameter.default is EMPTY


class Functions:
    """A toolset of functions, each of which gets the episode's own state."""

    def __init__(self, functions: dict[str, ToolFunction]) -> None:
        self._functions = functions
        self._state: object = None

    def tools(self) -> list[Tool]:
        return [function.tool for function in self._functions.values()]

    def begin(self, task: OwnTask) -> None:
        self._state = copy.deepcopy(task.state)

    def call(self, action: Action) -> str:
        if action.name not in self._functions:
            raise ToolError(f"there is no tool {action.name}")
        return as_text(self._functions[action.name].call(self._state, action.kwargs))

    def state(self) -> object:
        return self._state

    def identity(self) -> object:
        return None

    def close(self) -> None:
        """Do nothing: functions hold nothing of envlab's."""


def by_name(functions: Sequence[Callable[..., object]]) -> dict[str, ToolFunction]:
    """Return functions as tools, or raise `InputError`."""
    found: dict[str, ToolFunction] = {}
    for tool in map(ToolFunction, functions):
        if tool.name in found:
            raise InputError(f"Two tools are named {tool.name}.")
        if tool.name == REPLY.name:
            raise InputError(f"`{REPLY.name}` is the agent's answer in words. Rename that tool.")
        found[tool.name] = tool
    if not found:
        raise InputError("from_tools needs at least one tool.")
    return found


def _portable(kind: Any) -> Any:
    """Return a type without `typing.TypedDict`, which pydantic refuses under Python 3.11."""
    if is_typeddict(kind):
        fields = {}
        for name, hint in get_type_hints(kind, include_extras=True).items():
            is_optional = name in kind.__optional_keys__ and get_origin(hint) is not NotRequired
            fields[name] = NotRequired[_portable(hint)] if is_optional else _portable(hint)
        return typing_extensions.TypedDict(kind.__name__, fields)  # type: ignore[operator]
    inner = tuple(map(_portable, get_args(kind)))
    if inner == get_args(kind):
        return kind
    origin: Any = Union if get_origin(kind) is UnionType else get_origin(kind)
    return origin[inner if len(inner) > 1 else inner[0]]
