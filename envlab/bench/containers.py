"""A step in a container, as the harness takes it, against the Docker SDK's bare `exec_run`."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from envlab.core.errors import InputError
from envlab.core.records import (
    Action,
    Evaluation,
    Observation,
    Parameter,
    State,
    Task,
    Tool,
    Transition,
)
from envlab.harness.layer import Bare
from envlab.harness.stack import Stack
from envlab.runtime import engine, images
from envlab.runtime.contained import Contained
from envlab.runtime.container_worker import GENERAL
from envlab.runtime.images import Image
from envlab.runtime.proxy import Inline

COMMAND = "echo hello"


class _Terminal(Contained):
    """The least that a benchmark can be: a shell, and nothing to win."""

    def tasks(self) -> list[Task]:
        return [Task("shell", "train", False)]

    def tools(self) -> list[Tool]:
        return [Tool("bash", "Run a command.", (Parameter("command"),))]

    def default_image(self, task: str) -> Image:
        return Image.built_in(GENERAL)

    def start(self, task: str, seed: int) -> Observation:
        return Observation("")

    def act(self, action: Action) -> Transition:
        return Transition(Observation(self.workspace.run(["bash"], action.kwargs["command"]).text))

    def evaluate(self) -> Evaluation:
        return Evaluation(False, 0.0)

    def get_env_state(self) -> State:
        return {"step_count": len(self.actions)}


def run(
    data: Path | None, say: Callable[[str], None], steps: int = 50, image: str | None = None
) -> dict[str, float]:
    """Time both kinds of step in turns, in one container."""
    if type(steps) is not int or steps < 1:
        raise InputError(f"steps must be a whole number of 1 or more, not {steps!r}.")
    action = Action("bash", {"command": COMMAND})
    with closing(_Terminal()) as env, engine.blamed():
        env.image_name = None if image is None else str(image)
        if lacking := images.missing([env.image("shell")]):
            raise InputError(
                f"Docker lacks the image {lacking[0].name}. Name one that has python3 and bash "
                "with --set image=NAME."
            )
        layer = Bare(Inline(env), Stack(benchmark="terminal", task="shell"))
        start = _seconds(lambda: (layer.reset(), layer.step(action)))
        container = env.workspace.container
        bare = container.client.containers.get(container.id)
        say(f"{steps} steps each way, in turns, in one container")
        pairs = [
            (
                _seconds(lambda: layer.step(action)),
                _seconds(lambda: bare.exec_run(["bash", "-c", COMMAND])),
            )
            for _ in range(steps)
        ]
        snapshot = _seconds(env.save_state)
    step, exec_run = map(median, zip(*pairs, strict=True))
    return {
        "step_s": step,
        "exec_run_s": exec_run,
        "step_overhead": step / exec_run,
        "first_step_s": start,  # it starts the container
        "snapshot_s": snapshot,
    }


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
