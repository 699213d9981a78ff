"""The Start screen's fields: what they show of a recipe, and the changes that they stand for."""

import json
import re
from dataclasses import dataclass, fields

from envlab.core.errors import InputError
from envlab.loop.finding import CRITERIA, PROPOSERS, is_file
from envlab.recipe.loading import load_recipe
from envlab.recipe.recipe import Recipe

OBJECTIVES = {
    "band 0.2 0.8": "Stacks that are won 20 to 80% of the time",
    "aimed": "Stacks whose losses advice against the weakness prevents",
    "easier": "More wins than now",
    "harder": "Fewer wins than now",
    "steps 4 8": "Wins that take 4 to 8 steps",
    "weakness It repeats itself.": "The band, against a weakness in your own words",
}
RULES = [name for name in PROPOSERS.names() if not PROPOSERS.built_in(name).tokens]  # use no model
NUMBERS = re.compile(r"[\d., ]+")


@dataclass(frozen=True)
class StartForm:
    benchmark: str
    data: str
    tasks: str  # "all", a number, a number and "sampled", or ids
    policy: str  # a model, or FILE.py:NAME
    designer: str  # a model, or one of RULES
    objective: str  # its name, and then its values

    @staticmethod
    def of(recipe: Recipe) -> "StartForm":
        """Return the fields of a recipe."""
        tasks = recipe.tasks
        rigger = recipe.rigger
        values = dict(rigger).get(rigger.objective)  # the key of the same name, if there is one
        if not isinstance(values, tuple):
            values = (rigger.weakness or "",)
        return StartForm(
            benchmark=recipe.benchmark.name,
            data=recipe.benchmark.data or "",
            tasks=" ".join(tasks.ids) or f"{tasks.limit or 'all'}{' sampled' * tasks.sample}",
            policy=recipe.policy.function or recipe.policy.model,
            designer=recipe.designer.model if _asks_model(recipe) else recipe.designer.kind,
            objective=" ".join(map(str, [rigger.objective, *values])).strip(),
        )

    def changes(self, name: str) -> list[str]:
        """Return the `--set` changes that make a recipe say what the fields do."""
        recipe = load_recipe(name)
        was = StartForm.of(recipe)
        changes = list[str]()
        edited = {
            f.name for f in fields(self) if getattr(self, f.name) not in ("", getattr(was, f.name))
        }
        if "benchmark" in edited:  # its options and its tasks go with it
            changes += ["benchmark={}", _set("benchmark.name", self.benchmark), "tasks={}"]
            changes += ["eval.ids-", "eval.kinds-", "eval.split-"]
        if self.data:
            changes.append(_set("benchmark.data", self.data))
        if edited & {"benchmark", "tasks"}:
            changes += self._tasks(kept="benchmark" not in edited or "tasks" in edited)
        if "policy" in edited:
            changes.append(
                _set("policy.function" if ".py:" in self.policy else "policy.model", self.policy)
            )
        if edited & {"policy", "designer"} and self.designer:
            changes += self._designer(name, recipe)
        if "objective" in edited:
            changes += self._objective()
        if edited & {"benchmark", "policy"}:
            said = f"{self.benchmark}, played by {self.policy.rpartition('/')[2]}."
            changes.append(_set("description", said))
        return changes

    def _tasks(self, kept: bool) -> list[str]:
        """Ids that were not typed for this benchmark are not `kept`."""
        if found := re.fullmatch(r"(all|\d+)( +sampled)?", self.tasks.lower()):
            limit = "tasks.limit-" if found[1] == "all" else _set("tasks.limit", int(found[1]))
            return ["tasks.ids-", limit, _set("tasks.sample", bool(found[2]))]
        ids = self.tasks.split() if kept else []
        return [_set("tasks.ids", ids), _set("tasks.limit", len(ids) or 10)]

    def _designer(self, name: str, recipe: Recipe) -> list[str]:
        if self.designer in RULES or is_file(self.designer):
            return [_set("designer.kind", self.designer)]
        changes = [] if _asks_model(recipe) else ["designer.kind=model"]
        follows = load_recipe(name, ["policy.model=other"]).designer.model == "other"
        played_by = recipe.policy.model if ".py:" in self.policy else self.policy
        shared = follows and self.designer == played_by  # so that it keeps the policy's settings
        return changes if shared else [*changes, _set("designer.model", self.designer)]

    def _objective(self) -> list[str]:
        name, _, rest = self.objective.partition(" ")
        if is_file(self.objective):
            return [_set("rigger.objective", self.objective)]
        known = CRITERIA.names()
        if (name := name.lower()) not in known:
            raise InputError(f"There is no objective {name!r}. There are: {', '.join(known)}.")
        changes = [_set("rigger.objective", name), "rigger.steps-", "rigger.weakness-"]
        if NUMBERS.fullmatch(rest):
            return [*changes, f"rigger.{name}=[{', '.join(rest.replace(',', ' ').split())}]"]
        return [*changes, _set("rigger.weakness", rest)] if rest else changes


def _asks_model(recipe: Recipe) -> bool:
    return recipe.parts().proposer.asks_designer


def _set(key: str, value: object) -> str:
    return f"{key}={json.dumps(value, ensure_ascii=False)}"
