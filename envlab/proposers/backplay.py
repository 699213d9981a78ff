"""Proposes ever shorter prefixes of a win, with no model."""

from envlab.loop.proposer import Proposer
from envlab.loop.task_run import Evidence, TaskRun
from envlab.proposers._prefixes import open_prefixes
from envlab.store.candidates import Proposal


class Backplay(Proposer):
    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        if not evidence.too_hard:
            return None
        variants = open_prefixes(task, task.wins())
        if not variants:
            return None
        return Proposal(variants, "Start near the end of a win, then further back.", way="prefix")
