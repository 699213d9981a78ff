"""What an agent designer can learn beyond its own task: stress, findings, and the other tasks."""

import threading
from dataclasses import dataclass

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.files import suggest
from envlab.harness.stack import Contract, Stack
from envlab.loop.task_run import TaskRun
from envlab.scoring.stress import StressTable, stress_tables
from envlab.store import Candidate, Iteration, Links, Phase
from envlab.store.messages import AgentMessage, Author
from envlab.stress.running import run_stress

MOST_FINDINGS = 30  # the newest
MOST_TASKS = 100
_STRESSING = threading.Lock()  # tasks that are rigged together share one table


@dataclass
class SessionView:
    task: TaskRun

    @property
    def training_tasks(self) -> list[Stack]:
        experiment = self.task.bench.experiment
        return list(map(experiment.bare, experiment.training_tasks(self.task.benchmarks)))

    def stress(self) -> str:
        """Return the policy's stress table. It is played if the session has none."""
        with _STRESSING:
            if not self._table():
                links = Links(iteration=self.task.iteration.id)
                episodes = run_stress(self.task.bench, self.training_tasks, False, links=links)
                store.stresses.save(self.task.db, self.task.iteration.taught, False, episodes)
        table = self._table()
        if not table or not table.stress:
            return "The agent wins no bare task, so no condition was tried."
        lines = [
            f"Bare, it won {table.control.wins} of {table.control.episodes}. Under conditions:"
        ]
        for row in table.stress:
            said = f"{row.name}: won {row.wins} of {row.episodes}."
            if row.advised:
                said += f" Advice mended {row.advised_wins} of {row.advised} losses."
            if row.losses:
                said += f" Lost: episodes {', '.join(map(str, row.losses[:3]))}."
            lines.append(said)
        return "\n".join(lines)

    def findings(self) -> str:
        """Return the candidates of the other tasks that have a verdict, or nothing."""
        others = [
            candidate
            for candidate in store.candidates.for_review(self.task.db)
            if candidate.verdict and candidate.iteration != self.task.iteration.id
        ]
        others.sort(key=lambda candidate: candidate.id)
        return "\n".join(map(_finding, others[-MOST_FINDINGS:]))

    def contracts_of(self, number: int) -> list[Contract]:
        """Return the Contracts of an earlier candidate."""
        if not 0 < number < 2**31:
            raise InputError(f"There is no candidate {number}.")
        components = store.candidates.get(self.task.db, number).body.components
        if not (contracts := [own for own in components if isinstance(own, Contract)]):
            raise InputError(f"Candidate {number} has no Contract. A Stage is of its own task.")
        return contracts

    def open_tasks(self) -> dict[str, Iteration]:
        """Return the other tasks of this round for which nothing has been proposed yet."""
        own = self.task.iteration
        return {
            other.task: other
            for other in store.iterations.every(self.task.db)
            if (other.round, other.control) == (own.round, own.control)
            and other.phase in (Phase.OBSERVE, Phase.DIAGNOSE, Phase.WRITE)
            and other.id != own.id
            and not (other.attempts or other.imported)
        }

    def tasks(self) -> str:
        """List the open tasks."""
        lines = [f"{name} {other.kind}".strip() for name, other in self.open_tasks().items()]
        return "\n".join(lines[:MOST_TASKS]) or "No other task is open."

    def hand_over(self, task: str, note: str, contracts: list[Contract]) -> None:
        """Have another task's conversation begin with a note, and with these Contracts."""
        open_tasks = self.open_tasks()
        if task not in open_tasks:
            raise InputError(f"{task} is no open task.{suggest(task, open_tasks)}")
        db = self.task.db
        draft = store.stacks.load(db, open_tasks[task].base).wrap(*contracts)
        said = f"You have moved here from {self.task.base.task}. Your note: {note}"
        message = AgentMessage(
            author=Author.RIGGER,
            text=f"{said}\nThe draft is now: {draft}.",
            draft=store.stacks.save(db, draft),
        )
        store.messages.save(db, open_tasks[task].id, message)

    def _table(self) -> StressTable | None:
        iteration = self.task.iteration
        round = iteration.round - 1 if iteration.taught else None
        tables = stress_tables(self.task.db)
        return next((own for own in tables if not own.held_out and own.round == round), None)


def _finding(candidate: Candidate) -> str:
    said = f"Candidate {candidate.id}, on {candidate.task}: {candidate.body}."
    said += f" Weakness: {candidate.weakness}. {candidate.detail}"
    if candidate.aim:
        said += f" Antidote: {candidate.aim.antidote}"
    if candidate.decision:
        said += f" The user {candidate.decision} it. {candidate.reason or ''}"
    return said.strip()
