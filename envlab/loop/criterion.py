"""The interface of a criterion."""

from dataclasses import dataclass
from typing import ClassVar

from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.loop.part import Part
from envlab.loop.search import Tested
from envlab.loop.task_run import Evidence, TaskRun
from envlab.rollout.sampler import enough
from envlab.store import Aim, Problem, Proof, Report, Verdict

BASELINE = 8  # episodes of the base


@dataclass(frozen=True)
class Ruling:
    """A criterion's verdict on one stack."""

    # `accept`, or else `too_hard`, `too_easy` or `undecided`. After `too_hard` a milder strength of
    # the same proposal is tried, and after `too_easy` a harsher one.
    verdict: Verdict
    # One sentence for the person who reviews it.
    detail: str
    # `too_hard` or `too_easy`, if the search is to go on in that way whatever the verdict is.
    direction: Verdict | None = None
    # Of several accepted strengths, the one with the least distance is kept.
    distance: float = 0.0
    # Actions that win the stack, if no episode of the policy shows that it can be won.
    proof: Proof | None = None
    warnings: tuple[Problem, ...] = ()
    aim: Aim | None = None  # the counts of a test of aim

    def __post_init__(self) -> None:
        object.__setattr__(self, "verdict", Verdict(self.verdict))  # its name will do


class Criterion(Part):
    """Decides by code whether a proposed stack is worth learning from. Write `judge`.

    A recipe names its criterion in `rigger.objective`. An accepted stack goes to a person's
    review. Its `__str__` should complete "The aim is ...", since a designer model is told that.
    """

    # Whether a proposer must add a line of advice against the weakness.
    needs_antidote: ClassVar[bool] = False

    def __str__(self) -> str:
        return f"a stack that {self.name} accepts"

    @property
    def weakness(self) -> str | None:
        """The weakness that the user wants to train, in the user's own words."""
        return None

    def judge(self, stack: Stack, task: TaskRun) -> Ruling:
        """Return the verdict on a stack that has passed `check`.

        Get episodes of the policy with `task.play(stack, count)`. They are stored with the
        candidate, and are charged to its arm's budget. A proposal with several strengths is
        judged at up to four of them.
        """
        raise NotImplementedError

    def observe(self, task: TaskRun) -> Evidence:
        """Play the task as it stands, and say whether it needs a component.

        By default it is played 8 times, always needs one, and is too hard if it is mostly lost.
        """
        _, results = task.sample(task.base, enough(BASELINE))
        rate = Rate.of(result.outcome for result in results)
        return Evidence(Verdict.TOO_HARD if 2 * rate.wins < rate.n else Verdict.TOO_EASY)

    def check(self, stack: Stack, task: TaskRun) -> Report:
        """Return what is wrong with a stack, before it is played. By default: the free checks."""
        return task.check(stack, paths=task.support.paths, tried=self.tested(task))

    def tested(self, task: TaskRun) -> dict[str, Tested]:
        """Return the stacks that need no second verdict. By default, all that have one."""
        return task.tested

    def require(self, temperature: float, max_steps: int) -> None:
        """Raise `InputError` if no stack could meet it, for this policy and step limit."""
