"""The logs of another agent. Each is replayed on its task, and kept if the verifier passes it."""

from functools import cache
from pathlib import Path
from typing import Any

from envlab.core.records import REPLY, Action, reply
from envlab.harness.files import Strict
from envlab.harness.game import Episode, Game, begin, play
from envlab.harness.stack import Stack
from envlab.loop.settings import Experiment
from envlab.loop.teacher import Teacher
from envlab.loop.teaching import task_of, wins_after
from envlab.teachers._suffixes import shortest_suffix
from envlab.teachers._values import DONE
from envlab.teachers.logs import chats

REPLAYED = 20  # logs of one task, since many tasks can have one prompt


class LogSettings(Strict):
    logs: str | None = None
    """A JSONL file of another agent's conversations."""


class Logs(Teacher):
    table = "teacher"
    Settings = LogSettings
    settings: LogSettings

    def __init__(self, name: str, settings: Any, experiment: Experiment) -> None:
        super().__init__(name, settings, experiment)
        self._logs = cache(lambda: chats.read(*self.files()))
        self._wins: dict[str, list[Action] | None] = {}  # by stack

    def study(self, tasks: list[Stack]) -> list[str]:
        job = self.sampler.job
        for done, task in enumerate(tasks):
            job.count("Logs: {} tasks replayed", done, len(tasks))
            self._win(task)
        taught = sum(self._win(task) is not None for task in tasks)
        [file] = self.files()
        said = f"The verifier passes a log of {file.name} on {taught} of {len(tasks)} tasks."
        job.say(said)
        if taught:
            return []
        return [
            f'{said} A log\'s first user message must hold the prompt, or its key "task" the id.'
        ]

    def plan(self, game: Game) -> list[Action] | None:
        leg = game.leg
        source = self.sampler.benchmarks
        if (win := self._win(task_of(leg))) is None:
            return None
        if leg.actions == win[: len(leg.actions)]:
            return win[len(leg.actions) :]
        rest = [action for action in win if action not in leg.actions]
        return rest if wins_after(leg, rest, source) else shortest_suffix([win], game, source)

    def files(self) -> list[Path]:
        return [Path(self.settings.logs or "")]

    def check_recipe(self) -> None:
        if not self.settings.logs:
            raise ValueError('the teacher logs needs teacher.logs = "FILE.jsonl"')

    def _win(self, task: Stack) -> list[Action] | None:
        if task.hash not in self._wins:
            self._wins[task.hash] = self._replayed(task)
        return self._wins[task.hash]

    def _replayed(self, task: Stack) -> list[Action] | None:
        """Return the first of a task's logs that wins, without its refused calls."""
        source = self.sampler.benchmarks
        with begin(Episode(task, 0), source) as game:
            first = game.observation
            tools = game.tools
            leg = game.leg
        own = [log for log in self._logs() if log.task == task.task]
        own += [log for log in self._logs() if log.task is None and first in log.request]
        for log in own[:REPLAYED]:
            actions = log.actions(tools, first)
            if REPLY in tools:
                actions.append(reply(DONE))  # for a log that lacks its last answer
            episode = play(task, actions, source, max_steps=len(actions))
            accepted = [step.ran for step in episode.steps if step.ran and not step.refused]
            if episode.outcome == "won" and wins_after(leg, accepted, source):
                return accepted
        return None
