"""Finds held-out tasks that another split has too, under another id."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from envlab.core.digests import digest
from envlab.core.records import Action, Task

# A text that many tasks have, such as a maze's one goal, does not tell them apart.
COMMON_SHARE = 0.1
COMMON_LEAST = 3  # tasks


@dataclass(frozen=True)
class TaskContent:
    """What a task shows, as hashes, and what wins it."""

    opening: str  # the first observation
    goal: str  # the part of it that states the task
    solution: list[Action] | None
    answers: str  # the observations after each action of the solution
    fingerprint: str | None = None  # of its data, if the adapter has one


class Likeness(StrEnum):
    OPENING = "has the first observation of {}"
    COURSE = "has the goal and the known solution of {}, and shows the same all along it"
    SOLUTION = "has the goal and the known solution of {}, in other surroundings"


@dataclass(frozen=True)
class Overlap:
    task: Task  # is held out
    original: Task
    likeness: Likeness

    @property
    def same_task(self) -> bool:
        """In another room, which shows other things, the same commands can win by chance."""
        return self.likeness is not Likeness.SOLUTION

    def __str__(self) -> str:
        original = f"{self.original.id} (split {self.original.split})"
        return f"It is held out, and {self.likeness.format(original)}."


def content_of(seen: list[str], solution: list[Action] | None, marker: str) -> TaskContent:
    """Return a task's content, from its observations along its solution and its `About.goal`."""
    opening, *answers = seen
    goal = opening
    if marker and marker in opening:
        goal = opening.rpartition(marker)[2].partition("\n")[0]
    return TaskContent(
        opening=digest(opening),
        goal=digest(goal),
        solution=solution,
        answers=digest(answers),
    )


def overlaps(
    contents: Mapping[Task, TaskContent], wins: Callable[[Task, list[Action]], bool]
) -> list[Overlap]:
    """Return each held-out task that is like a training task, or one of another held-out split.

    `wins` plays actions on a task.
    """
    common_goals = _common([content.goal for content in contents.values()])
    common_openings = _common([content.opening for content in contents.values()])

    def likeness(task: Task, original: TaskContent) -> Likeness | None:
        """Compare two tasks that have one goal."""
        content = contents[task]
        same_opening = content.opening == original.opening
        same_solution = bool(content.solution) and content.solution == original.solution
        own_goal = content.goal not in common_goals
        if same_solution and content.answers == original.answers and (same_opening or own_goal):
            return Likeness.COURSE
        if same_opening and content.opening not in common_openings:
            # Tasks that begin alike may hide different things, as two secret numbers do.
            hides_other = content.fingerprint != original.fingerprint
            if original.solution:
                hides_other = not wins(task, original.solution)
            if not hides_other:
                return Likeness.OPENING
        if same_solution and own_goal:
            return Likeness.SOLUTION
        return None

    found: dict[Task, Overlap] = {}
    earlier: dict[str, list[Task]] = defaultdict(list)  # by goal
    for task in sorted(contents, key=lambda task: task.held_out):
        goal = contents[task].goal
        for original in earlier[goal]:
            if _must_differ(task, original) and (alike := likeness(task, contents[original])):
                found[task] = Overlap(task=task, original=original, likeness=alike)
                if found[task].same_task:
                    break
        earlier[goal].append(task)
    return list(found.values())


def _must_differ(task: Task, other: Task) -> bool:
    return task.held_out and (not other.held_out or task.split != other.split)


def _common(hashes: list[str]) -> set[str]:
    least = max(COMMON_LEAST, COMMON_SHARE * len(hashes))
    return {key for key, count in Counter(hashes).items() if count >= least}
