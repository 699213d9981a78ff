"""A user's function from a turn to an action, which plays on from the policy's state."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from envlab.core.records import Action
from envlab.harness.files import Strict
from envlab.harness.game import Game
from envlab.harness.stack import Stack
from envlab.loop.settings import Experiment
from envlab.loop.teacher import Teacher
from envlab.rollout import function
from envlab.rollout.turn import FunctionPolicy
from envlab.teachers._playing_on import play_on


class FunctionSettings(Strict):
    function: str | None = None  # FILE.py:NAME


class FunctionTeacher(Teacher):
    table = "teacher"
    Settings = FunctionSettings

    def __init__(self, name: str, settings: Any, experiment: Experiment) -> None:
        super().__init__(name, settings, experiment)
        self._named = settings.function or ""
        self._load = cache(partial(function.load, self._named))

    def study(self, tasks: list[Stack]) -> list[str]:
        self._load()  # a file that does not load is refused before the first episode
        return []

    def plan(self, game: Game) -> list[Action] | None:
        return play_on(self, FunctionPolicy(self._load(), self._named), game.leg)

    def files(self) -> list[Path]:
        return [function.file_of(self._named)]

    def check_recipe(self) -> None:
        if not self._named:
            raise ValueError('the teacher function needs teacher.function = "FILE.py:NAME"')
