"""Finds the keys that can have no effect, given the rest of their recipe."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envlab.loop.finding import KINDS
from envlab.loop.parts import Parts
from envlab.rollout.policy import PolicySettings
from envlab.teachers import TeacherTable

PROMPT = (
    "style",
    "examples",
    "temperature",
    "max_tokens",
    "top_k",
    "top_p",
    "min_p",
    "constrained",
)


class Idle(NamedTuple):
    table: str
    keys: Iterable[str]
    why: str


def of(parts: Parts) -> dict[str, str]:
    """Return why, for each key that can have no effect in the recipe of these parts."""
    found = list(_of_models(parts))
    if parts.are_known:  # a user's own part may read any key
        found += [*_of_other_parts(parts), *_of_unasked_models(parts)]
    idle = {f"{table}.{key}": why for table, keys, why in found for key in keys}
    for part in parts.every():
        idle |= part.idle_keys()
    return idle


def _of_models(parts: Parts) -> Iterator[Idle]:
    experiment = parts.experiment
    for role in ("policy", "designer", "teacher"):
        if getattr(experiment, role).url:
            yield Idle(role, ["gpu_layers"], "a server places its own model")
        else:
            yield Idle(role, ["api_key_env"], f"{role}.url names no server")
    policy = experiment.policy
    is_shared = parts.proposer.asks_designer and experiment.designer.template == policy.template
    if policy.style in ("transcript", "compact") and not is_shared:
        yield Idle("policy", ["template"], f'style = "{policy.style}" is no chat')
    if not policy.is_model:
        player = "policy.function" if policy.function else "policy.command"
        yield Idle("policy", [*PROMPT, "lora"], f"{player} plays in place of the model")


def _of_other_parts(parts: Parts) -> Iterator[Idle]:
    """Yield the keys that only parts have which the recipe has not chosen."""
    for kind in KINDS:
        named = getattr(getattr(parts.experiment, kind.table), kind.key)
        chosen = parts.of_kind(kind)
        used = {(part.table, key) for part in chosen for key in part.Settings.model_fields}
        for other in map(kind.built_in, kind.names()):
            if other.table and other.table != "train":  # `envlab train` reads that in any case
                keys = [
                    key for key in other.Settings.model_fields if (other.table, key) not in used
                ]
                yield Idle(other.table, keys, f'{kind.table}.{kind.key} is "{named}"')


def _of_unasked_models(parts: Parts) -> Iterator[Idle]:
    if not any(part.asks_designer for part in parts.every()):
        why = f'designer.kind = "{parts.proposer.name}" uses no model'
        yield Idle("designer", ["temperature", "think"], why)
    if not any(part.asks_teachers for part in parts.every()):
        why = "neither its designer, its objective nor its learner asks a teacher"
        yield Idle("teacher", TeacherTable.model_fields, why)
    elif not any(teacher.roles() for teacher in parts.teachers):
        keys = PolicySettings.model_fields.keys() - {"function"}
        yield Idle("teacher", keys, "no model is among teacher.kinds")
