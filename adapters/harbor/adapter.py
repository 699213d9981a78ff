"""A folder of Harbor tasks, each played in its own image and judged by its own tests."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from envlab.core.cancellation import raise_if_cancelled
from envlab.core.digests import digest
from envlab.core.errors import BenchmarkError, InputError
from envlab.core.records import (
    REPLY,
    About,
    Action,
    Evaluation,
    Observation,
    Parameter,
    State,
    Task,
    Tool,
    Transition,
    reply,
)
from envlab.harness.files import suggest, validate
from envlab.runtime.contained import StartsContainers
from envlab.runtime.images import Image
from envlab.runtime.machine import Login, Machine

from . import verifier
from .folder import LONGEST_COMMAND, TaskFolder

INSTRUCTIONS = (
    "Do the task in a Linux container, with the tool bash. Each command runs in a new shell with "
    "no terminal, and what it starts in the background goes on. When you are done, say so in words."
)
BASH = Tool("bash", "Run a command, and show its output.", (Parameter("command"),))
DEEPEST = 3  # folders, down to a task


class Harbor(StartsContainers):
    about = About(INSTRUCTIONS, max_steps=100, parallel=4)
    judges_in_containers = True

    def __init__(self, data: Path | None = None, held_out: list[str] | None = None) -> None:
        if data is None:
            raise InputError("Harbor's tasks are missing. Pass --data with a folder of them.")
        self.folders = _find(data)
        self.held_out = (
            None if held_out is None else validate(list[str], held_out, "options.held_out")
        )
        for name in self.held_out or ():
            self._folder(name)
        self._machine: Machine | None = None

    def tasks(self) -> list[Task]:
        tasks = []
        for name, folder in self.folders.items():
            is_drawn = int(digest(name), 16) % 5 == 0
            held_out = is_drawn if self.held_out is None else name in self.held_out
            kind = ""
            with suppress(InputError):  # `check_task_data` says what is wrong
                kind = str(folder.config.metadata.get("category", ""))
            tasks.append(Task(name, "test" if held_out else "train", held_out, kind))
        return tasks

    def tools(self) -> list[Tool]:
        return [BASH, REPLY]

    def check_task_data(self, task: str) -> None:
        self._folder(task).check()

    def fingerprint(self, task: str) -> str:
        return self._folder(task).fingerprint

    def images(self, tasks: Callable[[], list[str]]) -> list[Image]:
        own = [(self._image(task), self._folder(task).verifier_image) for task in tasks()]
        return list(dict.fromkeys(image for pair in own for image in pair if image))

    def start(self, task: str, seed: int) -> Observation:
        self.close()
        self._task = self._folder(task)
        self._spent = 0.0  # seconds, of the agent's commands
        return Observation(self._task.instruction)

    def act(self, action: Action) -> Transition:
        if action.name == REPLY.name:
            return Transition(Observation(""), terminated=True)
        command = action.kwargs["command"].encode(errors="replace").decode()
        if "\0" in command or len(command.encode()) > LONGEST_COMMAND:
            said = f"A command has up to {LONGEST_COMMAND:,} bytes, and no NUL."
            return Transition(Observation(said), refused=True)
        allowed = self._task.config.agent.timeout_sec
        seconds = allowed - self._spent if allowed else self.limits.seconds
        workspace = self._workspace()
        began = time.monotonic()
        result = workspace.run(command, self._login, max(1.0, seconds), self.limits.output)
        self._spent += time.monotonic() - began
        text = f"{result.text}\n[exit code {result.code}]".lstrip() if result.code else result.text
        is_late = bool(allowed and self._spent >= allowed)
        return Transition(Observation(text or "[no output]"), truncated=is_late)

    def evaluate(self) -> Evaluation:
        image = self._image(self.task).name
        return verifier.judge(self._task, self._workspace(), image, self.limits)

    def get_env_state(self) -> State:
        return {"instruction": self._task.instruction, "step_count": len(self.actions)}

    def solution(self) -> list[Action] | None:
        command = self._task.solution()
        return None if command is None else [Action("bash", {"command": command}), reply("Done.")]

    def wrong_answers(self) -> dict[str, list[Action]]:
        forged = f"mkdir -p {verifier.LOGS}; echo 1 > {verifier.LOGS}/reward.txt"
        return {"a reward that the agent wrote": [Action("bash", {"command": forged})]}

    def close(self) -> None:
        machine, self._machine = self._machine, None
        if machine:
            machine.close()

    @property
    def _login(self) -> Login:
        config = self._task.config
        return verifier.login_of(config.environment, config.agent, config.agent.user)

    def _folder(self, task: str) -> TaskFolder:
        if task not in self.folders:
            raise InputError(f"There is no Harbor task {task!r}.{suggest(task, self.folders)}")
        return self.folders[task]

    def _image(self, task: str) -> Image:
        if self.image_name is not None:
            return Image(self.image_name.replace("{task}", task.lower()))
        return self._folder(task).image

    def _workspace(self) -> Machine:
        """The agent's container. It starts on first use, so a reset costs nothing."""
        if self._machine is None:
            config = self._task.config
            limits = verifier.limits_of(config.environment, config.agent, self.limits)
            self._machine = Machine(self._image(self.task).name, limits)
            logs = f"/logs/agent {verifier.LOGS} {verifier.ARTIFACTS}"
            self._machine.check(f"mkdir -p {logs}; chmod 777 {logs}")
            self._wait_until_healthy(self._machine)
        return self._machine

    def _wait_until_healthy(self, machine: Machine) -> None:
        if not (check := self._task.config.environment.healthcheck):
            return
        grace = time.monotonic() + check.start_period_sec
        failures = 0
        while machine.run(check.command, self._login, check.timeout_sec, keep=100).code:
            raise_if_cancelled()
            is_starting = time.monotonic() < grace
            failures += not is_starting
            if failures >= check.retries:
                raise BenchmarkError(f"The healthcheck `{check.command}` does not pass.")
            time.sleep(check.start_interval_sec if is_starting else check.interval_sec)


def _find(data: Path) -> dict[str, TaskFolder]:
    """Return the tasks in a folder by their paths in it, or the one task that it is."""
    if (data / "task.toml").is_file():
        return {data.name: TaskFolder(data)}
    found: list[Path] = []
    for depth in range(1, DEEPEST + 1):
        folders = sorted(file.parent for file in data.glob("*/" * depth + "task.toml"))
        found += [own for own in folders if not any(map(own.is_relative_to, found))]
    if not found:
        raise InputError(f"{data} holds no Harbor task: no folder in it has a task.toml.")
    return {own.relative_to(data).as_posix(): TaskFolder(own) for own in sorted(found)}
