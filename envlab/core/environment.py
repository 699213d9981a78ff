"""The interface that every adapter implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Literal

from envlab.core.errors import InputError
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    Picture,
    State,
    Task,
    Tool,
    Transition,
)

Runtime = Literal["inline", "worker", "container"]
Progress = Callable[[str, int, int], None]  # what, done, total (0 when unknown)


class Environment(ABC):
    """A frozen benchmark. One instance plays one episode at a time, and many in turn.

    A recipe's `options` arrive as keyword arguments, after `data`.
    """

    about = About()
    runtime: ClassVar[Runtime] = "inline"  # where it runs unless a recipe says otherwise
    deadline: ClassVar[float] = 120  # seconds that a worker may take over one call

    def __init__(self, data: Path | None = None) -> None:
        self.data = data

    @abstractmethod
    def tasks(self) -> list[Task]:
        """Return all tasks, in a fixed order."""

    @abstractmethod
    def tools(self) -> list[Tool]:
        """Return the tools that an agent may call."""

    @abstractmethod
    def reset(self, task: str, seed: int = 0) -> Observation:
        """Begin an episode of a task, and return its first observation."""

    @abstractmethod
    def step(self, action: Action) -> Transition:
        """Run an action. It has been checked against `tools`."""

    @abstractmethod
    def observe(self) -> Observation:
        """Return the current observation, and change nothing."""

    @abstractmethod
    def evaluate(self) -> Evaluation:
        """Return the judgement of the benchmark's own verifier."""

    @abstractmethod
    def get_env_state(self) -> State:
        """Return what a Contract may read: plain data with `step_count` and no answer key."""

    @abstractmethod
    def save_state(self) -> State:
        """Return plain data from which `from_state` goes on, in any instance."""

    @abstractmethod
    def from_state(self, saved: State) -> None:
        """Go on from a state that `save_state` returned."""

    def current_tools(self) -> list[Tool]:
        """Return those of `tools` that can be called now, if `changing_tools` is set."""
        return self.tools()

    def admissible(self) -> list[Action] | None:
        """Return the actions worth trying now, if the benchmark can list them."""
        return None

    def solution(self) -> list[Action] | None:
        """Return actions that win the current task from its start, if any are known."""
        return None

    def solution_from_here(self) -> list[Action] | None:
        """Return actions that win from the current state, if a solver can. Change nothing."""
        return None

    def wrong_answers(self) -> dict[str, list[Action]] | None:
        """Return, by name, actions that must lose the current task, to check its verifier.

        With None, nonsense is given to the tools that take free text.
        """
        return None

    def picture(self) -> Picture | None:
        """Return the current state as a map, for the lab alone. Change nothing."""
        return None

    def fingerprint(self, task: str) -> str | None:
        """Return a text that differs whenever this task's own data does, and holds no path.

        With None, a change to any file of the data folder counts as a change to every task.
        """
        return None

    def check_task_data(self, task: str) -> None:  # noqa: B027
        """Raise `InputError` if a task's own data is broken. A run then goes on without it."""

    def require(self, tasks: list[str]) -> None:  # noqa: B027
        """Raise `InputError` for what these tasks need of the machine, before a run starts."""

    def close(self) -> None:  # noqa: B027
        """Release processes, containers and files."""

    @classmethod
    def pull(cls, data: Path, progress: Progress) -> None:
        """Download the benchmark's files into `data`."""
        raise InputError("This benchmark has nothing to download.")


class Replayed(Environment):
    """Saves an episode as its actions. Subclasses write `start` and `act`."""

    @abstractmethod
    def start(self, task: str, seed: int) -> Observation:
        """Begin an episode of a task, and return its first observation."""

    @abstractmethod
    def act(self, action: Action) -> Transition:
        """Run an action."""

    def reset(self, task: str, seed: int = 0) -> Observation:
        self.task = task
        self.seed = seed
        self.actions: list[Action] = []
        self.current = self.start(task, seed)
        return self.current

    def step(self, action: Action) -> Transition:
        self.actions.append(action)
        transition = self.act(action)
        self.current = transition.observation
        return transition

    def observe(self) -> Observation:
        return self.current

    def save_state(self) -> State:
        actions = [{"name": a.name, "kwargs": a.kwargs} for a in self.actions]
        return {"task": self.task, "seed": self.seed, "actions": actions}

    def from_state(self, saved: State) -> None:
        self.reset(saved["task"], saved["seed"])
        for action in saved["actions"]:
            self.step(Action(**action))
