"""The verdict on one candidate: free checks, rollouts at searched strengths, and an audit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from envlab import store
from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.game import wins_bare
from envlab.harness.stack import Stack
from envlab.rigger.history import IterationHistory
from envlab.rigger.objective import Objective
from envlab.rigger.search import MAX_TRIALS, earlier, next_variant
from envlab.rollout.sampler import Results, Sampler
from envlab.store import Candidate, Links, Problem, Proof, Purpose, Report, Trial, Verdict

PHRASES = {
    Verdict.ACCEPT: "meets",
    Verdict.TOO_HARD: "too hard for",
    Verdict.TOO_EASY: "too easy for",
    Verdict.UNDECIDED: "too close to call for",
}
# A strength at which a component does nothing, or stops everything, still guides the search.
DIRECTIONS = {
    Verdict.NO_EFFECT: Verdict.TOO_EASY,
    Verdict.ALREADY_WON: Verdict.TOO_EASY,
    Verdict.BLOCKS_EVERYTHING: Verdict.TOO_HARD,
}


@dataclass
class Validation:
    candidate: Candidate
    history: IterationHistory
    objective: Objective
    sampler: Sampler
    check: Callable[[Stack], Report]

    def run(self) -> None:
        """Judge the candidate, and store the verdict."""
        if self.candidate.at_least:  # a person asked for more rollouts of the final strength
            last, report = self._try(self.candidate.stack)
            trials = [*self.candidate.trials[:-1], last]
        else:
            trials, report = self._search()
        if report.problems:
            detail = report.problems[0].message
        else:
            detail = f"Won {trials[-1].rate}: {PHRASES[trials[-1].verdict]} {self.objective}."
        store.candidates.judge(self.sampler.db, self.candidate.id, trials, report, detail)

    def _search(self) -> tuple[list[Trial], Report]:
        variants, first, trials = self.candidate.variants, self.candidate.first, list[Trial]()
        verdicts = earlier(variants, self.history.tested)
        while len(trials) < MAX_TRIALS:
            index = next_variant(len(variants), first, verdicts)
            if index is None and trials:
                break
            index = first if index is None else index  # the checks call it a duplicate
            trial, report = self._try(variants[index])
            trials.append(trial)
            verdicts[index] = DIRECTIONS.get(trial.verdict, trial.verdict)
        return trials, report

    def _try(self, key: str) -> tuple[Trial, Report]:
        stack = store.stacks.load(self.sampler.db, key)
        report, rate = self.check(stack), Rate(0, 0)
        if not report.problems:
            try:
                links = Links(iteration=self.candidate.iteration, candidate=self.candidate.id)
                verdict, results = self.sampler.sample(
                    stack, self._judge, Purpose.VALIDATION, links
                )
                rate = Rate.of(result.outcome for result in results)
                report = self._audit(key, report, verdict)
            except ComponentError as error:
                report = replace(report, problems=(Problem(error.code, str(error)),))
        if report.problems:
            verdict = Verdict(report.problems[0].code)
        return Trial(stack=key, verdict=verdict, wins=rate.wins, n=rate.n), report

    def _judge(self, results: Results) -> Verdict | int:
        missing = self.candidate.at_least - len(results)
        return missing if missing > 0 else self.objective.judge(results, self.history.rate)

    def _audit(self, key: str, report: Report, verdict: Verdict) -> Report:
        """Take a win as the proof, and replay an accepted stack's wins on the bare benchmark."""
        db = self.sampler.db
        ids = [one.id for one in store.episodes.of_candidate(db, self.candidate.id, key)]
        for one in sorted(store.episodes.distinct_wins(db, ids), key=lambda one: one.length):
            win = store.episodes.load(db, one.id)
            report = replace(report, proof=report.proof or Proof(win.sent, win.seed))
            if verdict is Verdict.ACCEPT and not wins_bare(win, self.sampler.benchmarks):
                said = f"Episode {one.id} won, but its actions do not win the bare benchmark."
                return replace(report, problems=(Problem(Verdict.AUDIT_FAILED, said),))
        return report
