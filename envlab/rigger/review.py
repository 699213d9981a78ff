"""What a person can do about a candidate or an iteration. Each is one transaction."""

from dataclasses import dataclass
from typing import Any

from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.rigger.case import Proposal
from envlab.rigger.rigger import propose
from envlab.rigger.settings import RiggerSettings
from envlab.rigger.validation import PLAYED
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import load_stack, save_stack

MORE = 8  # rollouts
WITHDRAWN = "its base was withdrawn"


@dataclass
class Review:
    db: Database
    settings: RiggerSettings

    def begin(self, base: Stack, kind: str, round: int = 1, **columns: Any) -> int:
        with self.db.transaction():
            columns |= {"task": base.task, "kind": kind, "max_attempts": self.settings.attempts}
            return self.db.insert(
                "iteration", base=save_stack(self.db, base), round=round, **columns
            )

    def approve(self, candidate: int, *, override: bool = False, by: str = "person") -> None:
        with self.db.transaction():
            row = self._undecided(candidate)
            if row["verdict"] not in PLAYED:
                raise InputError(f"Candidate {candidate} cannot be approved: {row['detail']}")
            if row["verdict"] != "accept" and not override:
                raise InputError(f"The verdict is {row['verdict']}. Approving it is an override.")
            self._decide(row, "approved", None, by)
            if row["round"] < self.settings.rounds and not self._later(row):
                kind = self._iteration(row["iteration"])["kind"]
                self.begin(load_stack(self.db, row["stack"]), kind, row["round"] + 1)

    def reject(self, candidate: int, reason: str = "", *, by: str = "person") -> None:
        with self.db.transaction():
            self._decide(self._undecided(candidate), "rejected", reason.strip() or None, by)

    def undo(self, candidate: int) -> None:
        with self.db.transaction():
            row = self._candidate(candidate)
            if row["decision"] is None:
                raise InputError(f"Candidate {candidate} has no decision to undo.")
            self.db.insert("decision", candidate=candidate, override=False, decided_by="person")
            self.db.update("iteration", row["iteration"], closed=None)
            if row["decision"] == "approved":  # the rounds that build on it have lost their footing
                for later in self._later(row):
                    self.db.update("iteration", later["id"], closed=WITHDRAWN)

    def more(self, candidate: int) -> None:
        with self.db.transaction():
            row = self._undecided(candidate)
            if row["verdict"] not in PLAYED:
                raise InputError(f"Candidate {candidate} cannot be played: {row['detail']}")
            self.db.update("candidate", candidate, verdict=None, at_least=row["rollouts"] + MORE)
            self.db.update("iteration", row["iteration"], closed=None)

    def edit(self, candidate: int, stack: Stack) -> int:
        """The edit becomes a candidate of its own, and the original is set aside."""
        with self.db.transaction():
            row = self._candidate(candidate)
            if stack.hash == row["stack"]:
                raise InputError("Nothing was changed.")
            added = self.submit(row["iteration"], stack, f"An edit of candidate {candidate}.")
            if row["verdict"] and row["decision"] is None:
                self._decide(row, "rejected", f"replaced by candidate {added}", "edit")
            return added

    def submit(self, iteration: int, stack: Stack, rationale: str) -> int:
        """A person's own candidate. It uses none of the designer's attempts."""
        with self.db.transaction():
            row = self._iteration(iteration)
            if stack.bare() != load_stack(self.db, row["base"]).bare() or not stack.components:
                raise InputError(f"The stack must wrap {row['task']} in at least one component.")
            self.db.update("iteration", iteration, closed=None)
            proposal = Proposal("manual", [stack], 0, rationale)
            return propose(self.db, iteration, row["attempts"], "person", proposal)

    def skip(self, iteration: int) -> None:
        """Set a task aside, or take it up again."""
        with self.db.transaction():
            row = self._iteration(iteration)
            if row["phase"] == "done" and row["closed"] != "skipped":
                raise InputError("This task is done already.")
            self.db.update("iteration", iteration, closed=None if row["closed"] else "skipped")

    def _decide(self, row: Row, decision: str, reason: str | None, by: str) -> None:
        override = by != "edit" and (decision == "approved") != (row["verdict"] == "accept")
        columns = {"decision": decision, "reason": reason, "override": override, "decided_by": by}
        self.db.insert("decision", candidate=row["id"], **columns)

    def _later(self, row: Row) -> list[Row]:
        sql = """FROM iteration WHERE task = ? AND round > ? AND closed IS DISTINCT FROM ?
                 AND control IS NULL"""
        return self.db.rows(sql, row["task"], row["round"], WITHDRAWN)

    def _undecided(self, candidate: int) -> Row:
        row = self._candidate(candidate)
        if row["control"]:
            raise InputError(f"Candidate {candidate} belongs to the {row['control']} control.")
        if row["verdict"] is None:
            raise InputError(f"Candidate {candidate} has no verdict yet.")
        if row["decision"]:
            raise InputError(
                f"Candidate {candidate} is {row['decision']} already. Undo that first."
            )
        return row

    def _candidate(self, number: int) -> Row:
        return self._find("candidate", number)

    def _iteration(self, number: int) -> Row:
        return self._find("iteration", number)

    def _find(self, noun: str, number: int) -> Row:
        if not (found := self.db.rows(f"FROM {noun}s WHERE id = ?", number)):
            raise InputError(f"There is no {noun} {number}.")
        return found[0]
