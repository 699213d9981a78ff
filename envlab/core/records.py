"""What passes between an agent and a benchmark."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

State = dict[str, Any]
Schema = dict[str, Any]  # a JSON schema
ParameterType = Literal["string", "integer", "number", "boolean", "array", "object", "any"]
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list, tuple),
    "object": (dict,),
}


@dataclass(frozen=True)
class Action:
    name: str
    kwargs: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        """Return the action as a command line. The tool `do` is written as its text alone."""
        words = [v if isinstance(v, str) else json.dumps(v) for v in self.kwargs.values()]
        return " ".join(words if self.name == "do" else [self.name, *words])

    @property
    def key(self) -> str:
        """Equal for equal actions, whatever the order of their arguments."""
        return json.dumps([self.name, self.kwargs], sort_keys=True)


@dataclass(frozen=True)
class Observation:
    text: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Transition:
    observation: Observation
    reward: float = 0.0
    terminated: bool = False
    refused: bool = False  # the action was invalid here and changed nothing
    truncated: bool = False  # the benchmark's own time limit has ended the episode

    @property
    def ends(self) -> bool:
        return self.terminated or self.truncated


@dataclass(frozen=True)
class Evaluation:
    success: bool
    score: float
    metrics: dict[str, Any] = field(default_factory=dict)
    reason: str = ""  # why it is no success, in a few words that all such losses share


@dataclass(frozen=True)
class Picture:
    """A map in characters, without the agent, who is at `row` and `column` of it."""

    rows: tuple[str, ...]
    row: int
    column: int
    legend: str = ""


@dataclass(frozen=True)
class Task:
    id: str
    split: str
    held_out: bool
    kind: str = ""  # the task's type, where a benchmark has several
    excluded: str = ""  # why the benchmark's own data leaves it out, if it does


@dataclass(frozen=True)
class Parameter:
    name: str
    type: ParameterType = "string"
    choices: tuple[Any, ...] = ()
    required: bool = True
    description: str = ""
    # The rest of its JSON schema, such as `minimum`, `items` or `properties`.
    schema: Schema = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return f"{self.name}: {json.dumps(self.whole_schema, ensure_ascii=False)}"

    @property
    def whole_schema(self) -> Schema:
        whole: Schema = {} if self.type == "any" else {"type": self.type}
        if self.description:
            whole["description"] = self.description
        if self.choices:
            whole["enum"] = list(self.choices)
        return whole | self.schema

    def accepts(self, value: Any) -> bool:
        """Return whether a value has the right type and is among the choices."""
        if value is None and self.schema.get("default", "") is None:
            return True
        fits = self.type == "any" or type(value) in PYTHON_TYPES[self.type]
        return fits and (not self.choices or value in self.choices)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: tuple[Parameter, ...] = ()

    def __str__(self) -> str:
        shown = (f"{p.name}: {'|'.join(map(str, p.choices)) or p.type}" for p in self.parameters)
        return f"{self.name}({', '.join(shown)})"


# Where a benchmark has this tool, a model that answers in words has called it.
REPLY = Tool("reply", "Answer the user in words.", (Parameter("text"),))


def reply(text: str) -> Action:
    """Return the action of an answer in words."""
    return Action(REPLY.name, {"text": text})


@dataclass(frozen=True)
class About:
    """What a benchmark declares of itself."""

    instructions: str = ""  # read by the policy before each task
    max_steps: int = 30
    deterministic: bool = False  # equal actions give equal results, so known steps are reused
    markov: bool = False  # every observation restates task and state, so a Stage needs no recap
    snapshots: bool = False  # `from_state` is cheaper than a replay, so a Stage is played once
    parallel: int = 32  # episodes that may run at once
    goal: str = ""  # the words after which a first observation states the task, on the same line
    free_setup: bool = False  # upstream's `step_count` leaves out a Setup, so a `_Rules`'s does too
    refusal: str = ""  # its answer to any action that it refuses, if that is always the same
    clean_reset: bool = False  # `reset` restores everything, files too, so a container is reused
    joined: tuple[str, ...] = ()  # lists in the state that upstream, so a `_Rules`, has as one text
    simulated: bool = False  # steps are cheap and touch nothing real, even if not deterministic
    shared_files: bool = False  # the files that it reads count for all tasks, beside fingerprints
    changing_tools: bool = False  # which tools there are depends on the state: see `current_tools`

    @property
    def is_cheap(self) -> bool:
        """Whether its steps may be tried by the thousand."""
        return self.deterministic or self.simulated


def ordered(action: Action, tools: list[Tool]) -> Action:
    """Return an action with its arguments in the tool's order, so that equal actions read alike."""
    if len(action.kwargs) < 2:
        return action
    names = [p.name for tool in tools if tool.name == action.name for p in tool.parameters]
    keys = [*names, *sorted(action.kwargs, key=str)]
    return Action(action.name, {key: action.kwargs[key] for key in keys if key in action.kwargs})


def misuse(action: Action, tools: list[Tool]) -> str | None:
    """Return why `action` fits none of `tools`, or None if it fits one."""
    tool = next((tool for tool in tools if tool.name == action.name), None)
    if tool is None:
        return f"There is no tool {action.name!r}. The tools are {', '.join(map(str, tools))}."
    known = {p.name: p for p in tool.parameters}
    missing = any(p.required and p.name not in action.kwargs for p in tool.parameters)
    if missing or not all(k in known and known[k].accepts(v) for k, v in action.kwargs.items()):
        return f"Expected {tool}, got {json.dumps(action.kwargs, ensure_ascii=False)[:200]}."
    return None
