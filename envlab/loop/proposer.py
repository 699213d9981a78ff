"""The interface of a proposer."""

from typing import Any, ClassVar

from envlab.loop.criterion import Criterion
from envlab.loop.part import Part
from envlab.loop.settings import Experiment
from envlab.loop.task_run import Evidence, TaskRun
from envlab.scoring.weaknesses import antidote_of
from envlab.store import Arm, Diagnosis
from envlab.store.candidates import Proposal

CITED = 3  # steps, in a diagnosis


class Proposer(Part):
    """Watches the policy on a task, and proposes a stack for its weakness. Write `propose`.

    A recipe names its proposer in `designer.kind`. For each training task the loop calls `observe`,
    then `diagnose`, and then `propose` until a person approves a proposal, it returns None, or
    `rigger.attempts` are used up. It stores the result of each call before it makes the next.
    """

    # The criterion that judges its proposals, if that is not the recipe's `rigger.objective`.
    own_criterion: ClassVar[str | None] = None
    # Whether a later round goes on from each task's approved stack. If not, every round starts
    # from bare tasks, and `tasks.per_round` can deal new ones.
    builds_on_stacks: ClassVar[bool] = True
    # Whether the arms are also stressed after the last round, unless `eval.stress` says otherwise.
    hardens: ClassVar[bool] = False
    # Whether it reads words of the user: `rigger.weakness`, and lines that the lab sends it.
    reads_weakness: ClassVar[bool] = False
    listens: ClassVar[bool] = False
    # What one task roughly takes: episodes in flight, episodes in all, and tokens of its model.
    episodes_at_once: ClassVar[int] = 4
    episodes_in_all: ClassVar[int] = 20
    tokens: ClassVar[int] = 0
    # The default of `designer.context` on a server, which then sets the limit if it states one.
    server_context: ClassVar[int | None] = None

    def __init__(
        self, name: str, settings: Any, experiment: Experiment, criterion: Criterion
    ) -> None:
        super().__init__(name, settings, experiment)
        self.criterion = criterion

    def observe(self, task: TaskRun) -> Evidence:
        """Play the task as it stands. By default, the criterion decides how often."""
        return self.criterion.observe(task)

    def diagnose(self, task: TaskRun, evidence: Evidence) -> Diagnosis:
        """Name the weakness, unless `observe` has. By default, the commonest that code finds."""
        commonest = task.findings[0]
        antidote = antidote_of(commonest.weakness)
        return Diagnosis(
            weakness=commonest.weakness,
            text="",
            fact=commonest.fact,
            cites=commonest.cites[:CITED],
            antidote=antidote if self.criterion.needs_antidote else "",
        )

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        """Return stacks that wrap `task.base`, or None if there is nothing left to try.

        `evidence` has the verdict on the base and the diagnosis. `task.candidates` has the earlier
        proposals, with their verdicts and a person's reasons for rejecting them.
        """
        raise NotImplementedError

    def control(self, arm: Arm) -> str:
        """Return the proposer of a control arm. By default, that is the one of the arm's name."""
        return arm.value

    def require(self) -> None:
        """Raise `InputError` if it cannot work here. That is asked before the first task."""

    def check_recipe(self) -> None:
        if self.criterion.weakness and not self.reads_weakness:
            raise ValueError(f'designer.kind = "{self.name}" cannot read rigger.weakness')
        if self.builds_on_stacks and self.experiment.tasks.per_round:
            raise ValueError('tasks.per_round needs a designer.kind such as "teacher"')
        if not self.builds_on_stacks and self.experiment.rigger.rounds > 1:
            raise ValueError(f'designer.kind = "{self.name}" goes without rigger.rounds')
