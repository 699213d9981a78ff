"""The verdict on one candidate: free checks, rollouts at searched strengths, and an audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.game import wins_bare
from envlab.harness.stack import Stack
from envlab.rigger.checks import Problem, Report
from envlab.rigger.dossier import Dossier
from envlab.rigger.objective import Objective, Result
from envlab.rigger.probes import Proof
from envlab.rigger.sampler import Sampler
from envlab.rigger.search import MAX_TRIALS, earlier, next_rung
from envlab.store import Row
from envlab.store.episodes import load_episode, load_stack

PLAYED = {
    "accept": "meets",
    "too_hard": "too hard for",
    "too_easy": "too easy for",
    "undecided": "too close to call for",
}
# A strength at which a component does nothing, or stops everything, still points the way.
POINTERS = {"no_effect": "too_easy", "already_won": "too_easy", "blocks_everything": "too_hard"}


@dataclass
class Validation:
    candidate: Row
    dossier: Dossier
    objective: Objective
    sampler: Sampler
    check: Callable[[Stack], Report]

    def run(self) -> dict[str, Any]:
        """The candidate's new columns."""
        db, candidate = self.sampler.db, self.candidate
        if candidate["at_least"]:  # a person asked for more rollouts of the final strength
            trial, report = self._try(load_stack(db, candidate["stack"]))
            return self._columns([*candidate["trials"][:-1], trial], report)
        ladder, past = candidate["ladder"], self.dossier.past()
        verdicts = earlier(ladder, {t.stack.hash: t.verdict for one in past for t in one.trials})
        trials: list[Row] = []
        while len(trials) < MAX_TRIALS:
            rung = next_rung(len(ladder), candidate["first"], verdicts)
            if rung is None and trials:
                break
            rung = candidate["first"] if rung is None else rung  # the checks call it a duplicate
            trial, report = self._try(load_stack(db, ladder[rung]))
            trials.append(trial)
            verdicts[rung] = POINTERS.get(trial["verdict"]) or trial["verdict"]
        return self._columns(trials, report)

    def _try(self, stack: Stack) -> tuple[Row, Report]:
        report, results = self.check(stack), list[Result]()
        if not report.problems:
            try:
                links = self.candidate["iteration"], self.candidate["id"]
                verdict, results = self.sampler.sample(stack, self._judge, "validation", *links)
                self._audit(stack, report, verdict)
            except ComponentError as error:
                report.problems.append(Problem(error.code, str(error)))
        rate = Rate.of(result.outcome for result in results)
        verdict = report.problems[0].code if report.problems else verdict
        return {"stack": stack.hash, "verdict": verdict, **vars(rate)}, report

    def _judge(self, results: Sequence[Result]) -> str | int:
        missing: int = self.candidate["at_least"] - len(results)
        return missing if missing > 0 else self.objective.judge(results, self.dossier.rate)

    def _audit(self, stack: Stack, report: Report, verdict: str) -> None:
        """An accepted stack's wins must be wins on the bare benchmark too."""
        db = self.sampler.db
        sql = """SELECT min(id) AS id FROM episode WHERE candidate = ? AND stack = ?
                 AND outcome = 'won' GROUP BY legs ORDER BY min(length)"""
        for row in db.rows(sql, self.candidate["id"], stack.hash):
            win = load_episode(db, row["id"])
            report.proof = report.proof or Proof(win.sent, win.seed)
            if verdict == "accept" and not wins_bare(win, self.sampler.benchmarks):
                said = f"Episode {row['id']} won, but its actions do not win the bare benchmark."
                raise ComponentError("audit_failed", said)

    def _columns(self, trials: list[Row], report: Report) -> dict[str, Any]:
        last = trials[-1]
        if report.problems:
            detail = report.problems[0].message
        else:
            rate = Rate(last["wins"], last["n"])
            detail = f"Won {rate}: {PLAYED[last['verdict']]} {self.objective}."
        columns = {"stack": last["stack"], "verdict": last["verdict"], "detail": detail}
        return {**columns, "trials": trials, "report": vars(report)}
