"""What proposers, criteria, teachers and learners have in common."""

from pathlib import Path
from typing import Any, ClassVar

from envlab.harness.files import Strict
from envlab.llm.model import ModelSettings
from envlab.loop.settings import Experiment


class Settings(Strict):
    """A part's own keys, as a pydantic model. A key that it does not declare is refused."""


class Part:
    """One replaceable piece of the loop, which a recipe names as `NAME` or as `FILE.py:Class`.

    To give a part settings, nest a subclass of `envlab.Settings` in it, named `Settings`. The
    values come from `options` in the recipe's table that names the part, and are in
    `self.settings`. The rest of the recipe is in `self.experiment`.

    One instance serves all tasks of a session, on several threads. A run can stop and be resumed
    between any two calls, so keep nothing in it from one call to the next.
    """

    Settings: ClassVar[type[Strict]] = Settings
    # A built-in part has its keys directly in this table of the recipe.
    table: ClassVar[str | None] = None
    # Whether it asks the recipe's teachers.
    asks_teachers: ClassVar[bool] = False

    def __init__(self, name: str, settings: Any, experiment: Experiment) -> None:
        self.name = name
        self.settings = settings
        self.experiment = experiment

    def roles(self) -> list[ModelSettings]:
        """Return the recipe's language models that it asks, apart from the policy."""
        return []

    def files(self) -> list[Path]:
        """Return the files that its settings name. After an edit, tasks are rigged anew."""
        return []

    @property
    def asks_designer(self) -> bool:
        """Whether it asks the language model of `[designer]`."""
        return self.experiment.designer in self.roles()

    def check_recipe(self) -> None:
        """Raise `ValueError` if it cannot work with the rest of the recipe."""

    def idle_keys(self) -> dict[str, str]:
        """Return why, for each key outside its own settings that has no effect because of it."""
        return {}
