"""Checks that a session can play and rig: its models, files and tasks are there."""

from dataclasses import dataclass, field
from pathlib import Path

from envlab.core.errors import InputError
from envlab.llm.model import ModelSettings
from envlab.llm.models import Models
from envlab.loop.parts import Parts
from envlab.recipe import requirements
from envlab.recipe.recipe import Recipe
from envlab.runtime.benchmarks import Benchmarks


@dataclass
class Readiness:
    """Each method raises `InputError`, with the cure."""

    recipe: Recipe
    benchmarks: Benchmarks
    models: Models
    function: str | None  # the name of the function that is the policy
    given: bool  # whether a program has given that function
    _rigs: set[bool] = field(default_factory=set)

    def to_begin(self, parts: Parts, rigs: bool) -> None:
        """Find what is wrong with a new recipe, before any work starts."""
        if not self.function:
            self._require_files(self.recipe.policy)
        if rigs:
            self.to_rig(parts, designs=True)
        requirements.require_tasks(self.recipe, self.benchmarks)

    @property
    def has_policy(self) -> bool:
        """False for a session that a program's function has played, opened without that."""
        return not self.function or self.given or not self.recipe.policy.is_model

    def to_play(self, session: Path) -> None:
        """Check the policy and the tasks."""
        if not self.has_policy:
            raise InputError(
                f"The Python function {self.function} has played this session. Name its file to go "
                f"on: envlab open {session} --policy FILE.py:{self.function}"
            )
        requirements.require_tasks(self.recipe, self.benchmarks)

    def to_rig(self, parts: Parts, designs: bool) -> None:
        """Check the objective, and if it is needed the designer. That is done once."""
        if designs not in self._rigs:
            requirements.require_rigging(parts, self.benchmarks)
            if designs:
                self._require_files(*self.models.roles)
            self._rigs.add(designs)

    def _require_files(self, *roles: ModelSettings) -> None:
        for role in roles:
            if not role.url:
                self.models.digest(role)  # it refuses a missing model, and a LoRA of another
