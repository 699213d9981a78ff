"""The settings of an experiment."""

from collections.abc import Iterator
from typing import Any

from pydantic import PrivateAttr, model_validator

from envlab.criteria import RiggerTable
from envlab.learners.grpo.settings import TrainSettings
from envlab.learners.imitation import ImitationSettings
from envlab.llm.model import ModelSettings
from envlab.loop.finding import PROPOSERS
from envlab.loop.parts import Parts
from envlab.loop.settings import Experiment
from envlab.proposers import DesignerTable
from envlab.recipe import idle_keys, paths, trust
from envlab.recipe.origin import RecipeOrigin
from envlab.runtime.benchmarks import Benchmarks
from envlab.teachers import TeacherTable, default_kinds

# These say where and how fast a session runs, not what it measures, so a resume may change them.
PLACEMENT = {"description", "data", "runtime", "threads", "gpu_layers", "parallel", "timeout"}
PLACEMENT |= {"parallel_tasks", "url", "api_key_env", "cluster"}
# Rigging does not depend on these, and what does is stored under their hash.
LEARNING = {"learn", "skills", "train", "imitation", "eval", "stress"}
# A designer that names no model takes these from the policy.
SHARED = ("model", "template", "url", "api_key_env", "context", "threads", "gpu_layers", "timeout")


class Recipe(Experiment):
    """An experiment, whose tables also have the keys of the built-in parts."""

    designer: DesignerTable = DesignerTable()
    teacher: TeacherTable = TeacherTable()
    rigger: RiggerTable = RiggerTable()
    train: TrainSettings = TrainSettings()
    imitation: ImitationSettings = ImitationSettings()
    _origin: RecipeOrigin = PrivateAttr(RecipeOrigin())

    @model_validator(mode="before")
    @classmethod
    def _designer_defaults_to_policy(cls, data: Any) -> Any:
        if isinstance(data, dict):
            policy = data.get("policy", {})
            designer = data.get("designer", {})
            if isinstance(policy, dict) and isinstance(designer, dict) and "model" not in designer:
                shared = {key: policy[key] for key in SHARED if key in policy}
                if designer.get("url", policy.get("url")) != policy.get("url"):
                    for key in ("api_key_env", "template", "gpu_layers"):  # of the policy's place
                        shared.pop(key, None)
                if isinstance(shared.get("context"), int):
                    shared["context"] = max(shared["context"], 1024)
                return {**data, "designer": shared | designer}
        return data

    @model_validator(mode="before")
    @classmethod
    def _proposer_may_want_more_context(cls, data: Any) -> Any:
        """It runs before the designer takes the policy's keys, since it is declared after that."""
        if isinstance(data, dict):
            policy = data.get("policy", {})
            designer = data.get("designer", {})
            if isinstance(policy, dict) and isinstance(designer, dict):
                kind = designer.get("kind")
                url = designer.get("url", None if "model" in designer else policy.get("url"))
                if url and kind in PROPOSERS.names():
                    wanted = PROPOSERS.built_in(kind).server_context
                    return {**data, "designer": {"context": wanted} | designer} if wanted else data
        return data

    @model_validator(mode="before")
    @classmethod
    def _teachers_follow_from_their_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            teacher = data.get("teacher", {})
            rigger = data.get("rigger", {})
            if isinstance(teacher, dict) and isinstance(rigger, dict):
                kinds = default_kinds(teacher, bool(rigger.get("use_solutions")))
                return {**data, "teacher": {"kinds": kinds} | teacher}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> "Recipe":
        if self.eval.max_steps and self.cluster:
            raise ValueError("eval.max_steps goes without [cluster]")
        self.parts().check_recipe()
        return self

    @property
    def origin(self) -> RecipeOrigin:
        return self._origin

    def with_origin(self, origin: RecipeOrigin) -> "Recipe":
        """Return an equal recipe that has come from elsewhere."""
        copy = self.model_copy()
        copy._origin = origin
        return copy

    def parts(self) -> Parts:
        """Return its parts, to plan with. This runs no file: an interface stands in for each."""
        return Parts(self)

    def roles(self, own_policy: bool = False, rigs: bool = True) -> list[ModelSettings]:
        """Return the models that rigging uses, or else scoring. `own_policy` is a function."""
        roles: list[ModelSettings] = (
            [self.policy] if self.policy.is_model and not own_policy else []
        )
        return roles + self.parts().roles() if rigs else roles

    def benchmarks(self) -> Benchmarks:
        """Return a new pool of the recipe's benchmarks, which the caller closes.

        All play begins here, so here a session's recipe is refused unless the user trusts it.
        """
        trust.require(self.model_dump(), self.origin)
        return Benchmarks(self.benchmark, *self.chained)

    def differences(self, other: "Recipe") -> list[str]:
        """Return the keys that make `other` a different experiment."""
        return [key for key in self.contrast(other) if key.partition(".")[0] not in LEARNING]

    def contrast(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """Return both values of each key that differs, but for where and how fast they run."""
        return {
            key: (mine, theirs)
            for key, (mine, theirs) in self.changes(other).items()
            if not is_placement(key) and not paths.name_the_same_parts(key, mine, theirs)
        }

    def changes(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """Return both values of each key that differs, and has an effect in both recipes."""
        mine = self.flat()
        theirs = other.flat()
        idle = {*self.idle_keys(), *other.idle_keys()}
        return {
            key: (mine.get(key), theirs.get(key))
            for key in sorted(mine | theirs)
            if mine.get(key) != theirs.get(key) and key not in idle
        }

    def idle_keys(self) -> dict[str, str]:
        """Return why, for each key that can have no effect here."""
        return idle_keys.of(self.parts())

    def flat(self) -> dict[str, Any]:
        """Return each value under its whole key, such as `policy.model`."""
        return dict(_flat(self.model_dump()))


def _flat(data: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _flat(value, f"{prefix}{key}.")
    elif prefix == "chained.":
        yield from _flat(dict(enumerate(data)), prefix)
    else:
        yield prefix[:-1], data


def is_placement(key: str) -> bool:
    """Return whether a key says where or how fast a session runs."""
    return ".options." not in key and not PLACEMENT.isdisjoint(key.split("."))
