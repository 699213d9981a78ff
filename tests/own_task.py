"""A user's own task in the working folder: the project of `envlab init`, and stand-in policies."""

import json
from pathlib import Path

from envlab import Action, load_recipe
from envlab.recipe import project

SKILLS = ("learn.by=skills", "imitation-", "train-", "policy.style-", "policy.max_tokens-")
NO_MODEL = (*SKILLS, "policy.temperature-")


def desk(count=20):
    """Write the project with its first tasks, the last four of them held out."""
    project.write(Path())
    tasks = [json.loads(line) for line in Path("tasks.jsonl").read_text().splitlines()[:count]]
    for n, task in enumerate(tasks):
        task["held_out"] = n >= count - 4
    Path("tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    return tasks


def desk_recipe(*changes):
    return load_recipe("recipe.toml", [*NO_MODEL, *changes])


def say(text="Done."):
    return Action("reply", {"text": text})


def calls_of(task):
    """The steps that a careful agent takes."""
    fix, device = task["expected"]
    user = task["state"]["devices"][device]["owner"]
    looks = [Action("find_devices", {"user": user}), Action("check_device", {"device": device})]
    return [*looks, Action(fix, {"device": device}), say()]


def restarter(turn):
    """Finds the right device, and restarts it whatever is wrong."""
    words = turn.first.replace(".", " ").replace("?", " ").replace(",", " ").split()
    if not turn.history:
        return Action("find_devices", {"user": next(word for word in words if word[-1].isdigit())})
    if len(turn.history) == 1:
        devices = json.loads(turn.observation)
        return Action(
            "restart", {"device": next(devices[word] for word in words if word in devices)}
        )
    return say()


def idler(turn):
    return say("No.")


def trusting(turn):
    """Wins every bare task, and takes any answer for the one that it has expected."""
    steps = lesson_of(turn.task)
    return steps[min(len(turn.history), len(steps) - 1)]


def lesson_of(task):
    lines = Path("tasks.jsonl").read_text().splitlines()
    return next(calls_of(own) for own in map(json.loads, lines) if own["id"] == task)
