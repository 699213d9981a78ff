"""Upstream's checkpoint: a task and its Setup and Rules layers, innermost first."""

from typing import Any, Literal

from pydantic import Field

from envlab.core.errors import InputError
from envlab.exchange import toy24
from envlab.exchange.records import JsonObject, Loose
from envlab.exchange.rules import rules_code
from envlab.exchange.tasks import UpstreamReset, named, reset_of
from envlab.harness.files import validate
from envlab.harness.outline import EXTRAS, parse
from envlab.harness.stack import MAX_COMPONENTS, UPSTREAM_RULES, Chain, Contract, Stack, Stage

NO_CHAIN = "upstream cannot save a Chain."


class SavedPart(Loose):
    type: str = Field(min_length=1)
    state: dict[str, Any] | None = None


class Checkpoint(Loose):
    schema_version: Literal[1]
    env: SavedPart
    harnesses: list[SavedPart] = Field(max_length=MAX_COMPONENTS - 1)  # a live save adds a Stage


def read(record: JsonObject, task: str | None = None) -> Stack:
    """Return a checkpoint's stack. `task` takes the place of the one that it names."""
    checkpoint = validate(Checkpoint, record, "checkpoint")
    benchmark = checkpoint.env.type
    state = checkpoint.env.state or {}
    components = [component for part in checkpoint.harnesses for component in _layer(part)]
    if task:
        return named(benchmark, task).wrap(*components)
    if benchmark == "toy24" and state.get("initial_numbers"):
        return _resumed(state, components)
    if base := validate(UpstreamReset, state, "env.state").task(benchmark):
        return base.wrap(*components)
    for component in components:  # no task would cure that, so it is said first
        if isinstance(component, Contract):
            parse(component.source, component.name)
    wanted = "the numbers, such as 4,4,6,6," if benchmark == "toy24" else "the task"
    raise InputError(
        f"it names its {benchmark} task only by a seed into upstream's own list. Give {wanted} "
        "as TASK to `envlab play` or `check`, or as --task to `envlab import`."
    )


def write(stack: Stack) -> JsonObject:
    """Return a stack as a checkpoint, or raise `InputError` if it holds a Chain."""
    harnesses = []
    for component in stack.components:
        if isinstance(component, Chain):
            raise InputError(NO_CHAIN)
        if isinstance(component, Stage):
            actions = [vars(action) for action in component.actions]
            harnesses.append({"type": "setup", "state": {"actions": actions}})
        else:
            harnesses.append({"type": "rules", "state": {"rules_code": rules_code(component)}})
    return {
        "schema_version": 1,
        "env": {"type": stack.benchmark, "state": reset_of(stack).model_dump()},
        "harnesses": harnesses,
        "metadata": {"envlab_stack": stack.hash},
    }


def setup(actions: Any) -> list[Stage]:
    """Return a Setup's actions as a list of one Stage, or of none if they are empty."""
    return [validate(Stage, {"actions": actions, "origin": "upstream"}, "Setup")] if actions else []


def rules(code: Any) -> list[Contract]:
    """Return a Rules layer's code as a list of one Contract, or of none if it is empty."""
    source = code.strip() if isinstance(code, str) else code
    return (
        [validate(Contract, {"name": UPSTREAM_RULES, "source": source}, "Rules")] if source else []
    )


def _layer(part: SavedPart) -> list[Stage] | list[Contract]:
    key = {"setup": "actions", "rules": "rules_code"}.get(part.type)
    state = part.state or {}
    if key is None:
        raise InputError(f"envlab reads the harnesses setup and rules, not {part.type!r:.40}.")
    if state and key not in state:
        raise InputError(f"the state of a {part.type} harness must hold {key}.")
    return setup(state.get(key)) if part.type == "setup" else rules(state.get(key))


def _resumed(state: JsonObject, components: list[Stage | Contract]) -> Stack:
    """Return a live save's stack. One Stage replays its history, Setups included."""
    save = validate(toy24.Save, state, "env.state")
    base = toy24.deal(save.initial_numbers, state.get("target", toy24.TARGET))
    memory = f"\n\n{EXTRAS} = {save.extras!r}" if save.extras else ""
    sources = [c.source + memory for c in components if isinstance(c, Contract)]
    return base.wrap(*setup(save.actions()), *(c for source in sources for c in rules(source)))
