"""Any registered Gymnasium environment with discrete or text actions."""

import copy
import importlib
import io
import re
import sys
from abc import abstractmethod
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from pydantic import Field

from envlab.core.environment import Replayed
from envlab.core.errors import InputError
from envlab.core.records import (
    About,
    Action,
    Evaluation,
    Observation,
    Parameter,
    State,
    Task,
    Tool,
    Transition,
)
from envlab.harness.files import Strict, validate

from ..templates import Templates
from . import source

ActionNames: Any = list[str] | dict[str, int]


class TextGym(Replayed):
    """A Gymnasium environment told in words. Tasks are numbered seeds."""

    names: tuple[str, ...] = ()  # of the discrete actions; none for text actions
    train, test = 100, 100
    reset_options: dict[str, Any] | None = None

    @abstractmethod
    def make(self, number: int) -> gymnasium.Env[Any, Any]:
        """Return the Gymnasium environment of the task with this number."""

    @abstractmethod
    def describe(self) -> str:
        """Return the current state in words."""

    @abstractmethod
    def succeeded(self) -> bool:
        """Return whether the episode is won."""

    def number_of(self, name: str) -> int:
        """Return the discrete action that has a name."""
        return int(getattr(self.env.action_space, "start", 0)) + self.names.index(name)

    def tasks(self) -> list[Task]:
        train = [Task(f"train-{n}", "train", False) for n in range(self.train)]
        return train + [Task(f"test-{n}", "test", True) for n in range(self.test)]

    def tools(self) -> list[Tool]:
        return [Tool("do", "Take an action.", (Parameter("text", choices=self.names),))]

    def admissible(self) -> list[Action] | None:
        return [Action("do", {"text": name}) for name in self.names] or None

    def start(self, task: str, seed: int) -> Observation:
        split, _, index = task.partition("-")
        number = 2 * int(index) + (1 if split == "test" else 0)  # the splits never share a number
        self.close()
        self.env = self.make(number)
        options = copy.deepcopy(self.reset_options)  # an environment may consume them
        self.obs, self.info = self.env.reset(seed=number + 1_000_003 * seed, options=options)
        self.reward = self.total = 0.0
        self.terminated = self.truncated = False
        return Observation(self.describe())

    def act(self, action: Action) -> Transition:
        text = action.kwargs["text"]
        choice = self.number_of(text) if self.names else text
        self.obs, reward, self.terminated, self.truncated, self.info = self.env.step(choice)
        self.reward = float(reward)
        self.total += self.reward
        seen = Observation(self.describe())
        return Transition(seen, self.reward, bool(self.terminated), truncated=bool(self.truncated))

    def evaluate(self) -> Evaluation:
        success = self.succeeded()
        return Evaluation(success, float(success), {"return": self.total})

    def get_env_state(self) -> State:
        return {"obs_text": self.current.text, "step_count": len(self.actions)}

    def close(self) -> None:
        if hasattr(self, "env"):
            self.env.close()


class Wrapping(Strict):
    name: str  # `module:Class`, or one of Gymnasium's own
    kwargs: dict[str, Any] = Field(default_factory=dict)


def _as_table(wrapper: object) -> object:
    return {"name": wrapper} if isinstance(wrapper, str) else wrapper


class Gym(TextGym):
    """Joined from a recipe: `observation` is a Jinja template and `success` an expression."""

    def __init__(
        self,
        data: Path | None = None,
        id: str = "",
        actions: list[str] | dict[str, int] | None = None,
        observation: str = "{{ obs }}",
        success: str | None = None,
        instructions: str = "",
        max_steps: int = 30,
        kwargs: dict[str, Any] | None = None,
        reset_options: dict[str, Any] | None = None,
        wrappers: list[str | dict[str, Any]] | None = None,
    ) -> None:
        if not id:
            raise InputError("The gym adapter needs options.id, such as CliffWalking-v1.")
        actions = validate(ActionNames, actions or [], "options.actions")
        self.id = id
        self.kwargs = kwargs or {}
        self.names = tuple(actions)
        self.subset = actions if isinstance(actions, dict) else None
        self.wrappers = validate(
            list[Wrapping], list(map(_as_table, wrappers or [])), "options.wrappers"
        )
        self.about = About(instructions, max_steps)
        self.reset_options = reset_options
        self.success = success
        try:
            self.templates = Templates(observation, success or "false")
            self.renders = "render" in self.templates.names
            if self.renders:
                self.kwargs = {"render_mode": "ansi", **self.kwargs}
            self.start("train-0", 0)
            self.succeeded()
        except Exception as error:  # the id, the arguments and the templates are all the user's
            raise InputError(f"Cannot set up {id}: {error}") from error
        space = self.env.action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            if self.subset:
                for name, number in self.subset.items():
                    if not space.contains(number):
                        raise InputError(
                            f"options.actions: {name} is {number}, and {id} acts in {space}."
                        )
            elif len(set(self.names)) != space.n or len(self.names) != space.n:
                raise InputError(
                    f"{id} has {space.n} actions. Name each once in options.actions, "
                    "or give a table of the names and numbers of some."
                )
        elif self.names or not isinstance(space, gymnasium.spaces.Text):
            raise InputError(f"{id} acts in {space}. envlab needs Discrete, or Text with no names.")
        self.source = source.digest(self.env, id)

    def fingerprint(self, task: str) -> str:
        return self.source

    def start(self, task: str, seed: int) -> Observation:
        self.rewards: list[float] = []
        return super().start(task, seed)

    def act(self, action: Action) -> Transition:
        transition = super().act(action)
        self.rewards.append(self.reward)
        return transition

    def make(self, number: int) -> gymnasium.Env[Any, Any]:
        env = gymnasium.make(self.id, **self.kwargs)
        for wrapping in self.wrappers:
            module, _, name = wrapping.name.rpartition(":")
            wrapper = getattr(importlib.import_module(module or "gymnasium.wrappers"), name)
            if not (isinstance(wrapper, type) and issubclass(wrapper, gymnasium.Wrapper)):
                raise TypeError(f"{wrapping.name} is no subclass of gymnasium.Wrapper")
            env = wrapper(env, **wrapping.kwargs)
        return env

    def number_of(self, name: str) -> int:
        return self.subset[name] if self.subset else super().number_of(name)

    def describe(self) -> str:
        with np.printoptions(threshold=sys.maxsize):  # or a large array loses its middle
            return self.templates.describe(self._names())

    def succeeded(self) -> bool:
        if self.success:
            return self.templates.succeeded(self._names())
        if not (self.terminated and self.reward > 0):
            return False
        # It may be part of a reward, or one that every step pays, also the step that loses.
        if self.reward < 1 or self.reward <= max(self.rewards[:-1], default=0):
            raise InputError(
                f"{self.id} ended with a reward of {self.reward:g}, which need not be a win. "
                'Say what a win is in options.success, such as "terminated and reward > 0".'
            )
        return True

    def _names(self) -> dict[str, Any]:
        shown = ("obs", "info", "reward", "total", "terminated", "truncated")
        drawn = {"render": self._render()} if self.renders else {}
        return {name: getattr(self, name) for name in shown} | drawn

    def _render(self) -> str:
        """Return what the environment draws, with brackets in place of a terminal's colours."""
        drawn: Any = self.env.render()
        text = drawn.getvalue() if isinstance(drawn, io.StringIO) else drawn
        if not isinstance(text, str):
            raise InputError(f"{self.id} renders no text, so its templates cannot use `render`.")
        return re.sub(r"\x1b\[([\d;]*)m", lambda m: "[" if m[1].strip("0") else "]", text).strip(
            "\n"
        )
