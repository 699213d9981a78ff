"""An adapter behind one `call`, so that a runtime only has to carry calls."""

import copy
from abc import abstractmethod
from typing import Any, cast

from envlab.core import loading
from envlab.core.environment import Environment
from envlab.core.records import (
    Action,
    Evaluation,
    Observation,
    Picture,
    State,
    Task,
    Tool,
    Transition,
)


class Proxy(Environment):
    @abstractmethod
    def call(self, method: str, *args: Any) -> Any: ...

    def tasks(self) -> list[Task]:
        return cast(list[Task], self.call("tasks"))

    def tools(self) -> list[Tool]:
        return cast(list[Tool], self.call("tools"))

    def current_tools(self) -> list[Tool]:
        return cast(list[Tool], self.call("current_tools"))

    def reset(self, task: str, seed: int = 0) -> Observation:
        return cast(Observation, self.call("reset", task, seed))

    def step(self, action: Action) -> Transition:
        return cast(Transition, self.call("step", action))

    def observe(self) -> Observation:
        return cast(Observation, self.call("observe"))

    def evaluate(self) -> Evaluation:
        return cast(Evaluation, self.call("evaluate"))

    def get_env_state(self) -> State:
        return cast(State, self.call("get_env_state"))

    def save_state(self) -> State:
        return cast(State, self.call("save_state"))

    def from_state(self, saved: State) -> None:
        self.call("from_state", copy.deepcopy(saved))  # a cache keeps `saved`; an adapter may too

    def admissible(self) -> list[Action] | None:
        return cast(list[Action] | None, self.call("admissible"))

    def solution(self) -> list[Action] | None:
        return cast(list[Action] | None, self.call("solution"))

    def solution_from_here(self) -> list[Action] | None:
        return cast(list[Action] | None, self.call("solution_from_here"))

    def wrong_answers(self) -> dict[str, list[Action]] | None:
        return cast(dict[str, list[Action]] | None, self.call("wrong_answers"))

    def picture(self) -> Picture | None:
        return cast(Picture | None, self.call("picture"))

    def fingerprint(self, task: str) -> str | None:
        return cast(str | None, self.call("fingerprint", task))

    def check_task_data(self, task: str) -> None:
        self.call("check_task_data", task)

    def require(self, tasks: list[str]) -> None:
        self.call("require", tasks)


class Inline(Proxy):
    """An adapter in this process, whose exceptions are blamed on the benchmark."""

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.about = loading.call(env, "about")

    def call(self, method: str, *args: Any) -> Any:
        return loading.call(self.env, method, *args)

    def close(self) -> None:
        loading.close(self.env)
