"""How upstream names a task of each benchmark, in both directions."""

from pathlib import PureWindowsPath
from typing import Any

from pydantic import Field

from envlab.exchange import toy24
from envlab.exchange.records import Loose
from envlab.harness.stack import Stack

BY_INSTANCE = ("swebench", "officeqa", "spreadsheetbench")
UPSTREAM = ("toy24", "alfworld", "webarena", *BY_INSTANCE)
GAME = "game.tw-pddl"
SPLITS = {"valid_seen": "eval_in_distribution", "valid_unseen": "eval_out_of_distribution"}
WEBARENA_TASKS = 812


class UpstreamReset(Loose):
    """The arguments of upstream's `reset`."""

    reset_seed: int | None = Field(None, ge=0)
    reset_options: dict[str, Any] = Field(default_factory=dict)

    def task(self, benchmark: str) -> Stack | None:
        """Return the bare task, or None if there is only a seed into upstream's own list."""
        options = self.reset_options
        seed = self.reset_seed
        if benchmark == "toy24":
            target = options.get("target", toy24.TARGET)
            return toy24.deal(options["numbers"], target) if "numbers" in options else None
        # Upstream's runner also puts its experiment's label in `task_id`.
        task = str(options.get("instance_id" if benchmark in BY_INSTANCE else "task_id", "") or "")
        if benchmark == "alfworld":
            task = game_task(task) if task.endswith(GAME) else ""
        elif benchmark == "webarena":
            task = str(options.get("task_id"))
            if not task.isdecimal():
                task = "" if seed is None else str(seed % WEBARENA_TASKS)
        seed = 0 if benchmark in UPSTREAM else seed or 0
        return Stack(benchmark=benchmark, task=task, seed=seed) if task else None


def named(benchmark: str, task: str) -> Stack:
    """Return a task that the user gave. toy24's numbers may come in any order."""
    if benchmark == "toy24":
        return toy24.deal(task.split(","))
    return Stack(benchmark=benchmark, task=task)


def reset_of(stack: Stack) -> UpstreamReset:
    """Return the arguments with which upstream resets to a stack's task."""
    options: dict[str, Any] = {"task_id": stack.task}
    if stack.benchmark == "toy24":
        options = {"numbers": toy24.numbers_of(stack), "target": toy24.TARGET}
    elif stack.benchmark == "alfworld":
        split = SPLITS.get(stack.task.partition("/")[0], "train")
        options = {"task_id": game_file(stack.task), "split": split}
    elif stack.benchmark in BY_INSTANCE:
        options = {"instance_id": stack.task}
        if stack.benchmark == "officeqa":
            options["split"] = "train"  # upstream would look among its test questions
    return UpstreamReset(reset_seed=stack.seed, reset_options=options)


def game_task(path: str) -> str:
    """Return `SPLIT/TASK/TRIAL` from the path of an ALFWorld game on any machine."""
    return "/".join(PureWindowsPath(path).parts[-4:-1])


def game_file(task: str) -> str:
    """Return an ALFWorld game's path within its data folder."""
    return f"json_2.1.1/{task}/{GAME}"
