"""The verdict on one candidate: free checks, rollouts at searched strengths, and an audit."""

from dataclasses import dataclass, replace
from functools import cached_property

from envlab import store
from envlab.core.errors import ComponentError
from envlab.core.rate import Rate
from envlab.harness.game import Episode, wins_bare
from envlab.harness.stack import Stack
from envlab.rigger.aim import AimRule
from envlab.rigger.chance import chance, random_layers
from envlab.rigger.checks import Check
from envlab.rigger.hints import ANTIDOTES, Hints, hints
from envlab.rigger.history import IterationHistory
from envlab.rigger.objective import Objective
from envlab.rigger.pairing import Pairing
from envlab.rigger.probes import Prober
from envlab.rigger.search import MAX_TRIALS, earlier, next_variant
from envlab.rigger.shortcuts import given_away, random_wins
from envlab.rollout.sampler import Results, Sampler
from envlab.store import (
    Aim,
    Candidate,
    Chance,
    Links,
    Problem,
    Proof,
    Purpose,
    Report,
    Trial,
    Verdict,
)
from envlab.store.support import Support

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
TRIED_WINS = 3  # on the seed of each loss


@dataclass
class Validation:
    candidate: Candidate
    history: IterationHistory
    objective: Objective
    sampler: Sampler
    check: Check
    max_steps: int | None

    def run(self, for_review: bool) -> None:
        """Judge the candidate and store the verdict. A reviewer also learns what it gives away."""
        if self.candidate.at_least:  # a person asked for more rollouts of the final strength
            last, report = self._try(self.candidate.stack)
            trials = [*self.candidate.trials[:-1], last]
        else:
            tried = self._search()
            trials, report = [trial for trial, _ in tried], tried[-1][1]
        if report.problems:
            detail = report.problems[0].message
        elif aim := trials[-1].aim:
            detail = _said(trials[-1].verdict, aim)
        else:
            detail = f"Won {trials[-1].rate}: {PHRASES[trials[-1].verdict]} {self.objective}."
        if for_review and not report.problems:
            report = self._with_shortcuts(trials[-1].stack, report)
        store.candidates.judge(self.sampler.db, self.candidate.id, trials, report, detail)

    @cached_property
    def _support(self) -> Support:
        return store.support.of_candidate(
            self.sampler.db, self.candidate.iteration, self.candidate.id
        )

    @cached_property
    def _hints(self) -> Hints | None:
        if not self.objective.aimed:
            return None
        stock = ANTIDOTES.get(self.candidate.weakness or "", ANTIDOTES["recovers"])
        return hints(self._support.antidote or stock, self._support.placebo)

    def _search(self) -> list[tuple[Trial, Report]]:
        """Return each strength that was tried, with the one that the verdict is about last."""
        variants, first = self.candidate.variants, self.candidate.first
        tried: list[tuple[Trial, Report]] = []
        verdicts = earlier(variants, self.history.tested_with(self._hints))
        while len(tried) < MAX_TRIALS:
            index = next_variant(len(variants), first, verdicts)
            if index is None and tried:
                break
            index = first if index is None else index  # the checks call it a duplicate
            tried.append(found := self._try(variants[index]))
            verdicts[index] = self._direction(found[0])
        if accepted := [one for one in tried if one[0].verdict is Verdict.ACCEPT]:
            best = min(accepted, key=lambda one: self.objective.off_band(one[0].rate))
            return [*(one for one in tried if one is not best), best]
        return tried

    def _direction(self, trial: Trial) -> Verdict:
        """In a test of aim, the band does not veto, but it says which strength to try next."""
        if trial.aim and self.objective.off_band(trial.rate):
            below = trial.wins < self.objective.settings.band[0] * trial.n
            return Verdict.TOO_HARD if below else Verdict.TOO_EASY
        return DIRECTIONS.get(trial.verdict, trial.verdict)

    def _try(self, key: str) -> tuple[Trial, Report]:
        stack = store.stacks.load(self.sampler.db, key)
        report = self.check(stack, self._support.paths, self.history.tested_with(self._hints))
        rate, aim = Rate(0, 0), None
        if not report.problems:
            try:
                verdict, aim, results = self._play(stack)
                rate = Rate.of(result.outcome for result in results)
                report = self._audit(stack, report, verdict, results)
            except ComponentError as error:
                report = replace(report, problems=(Problem(error.code, str(error)),))
        if report.problems:
            verdict = Verdict(report.problems[0].code)
        return Trial(stack=key, verdict=verdict, wins=rate.wins, n=rate.n, aim=aim), report

    def _play(self, stack: Stack) -> tuple[Verdict, Aim | None, Results]:
        if self._hints:
            rule = AimRule(self.objective.settings.max_rollouts)
            return Pairing(self.candidate, self._hints, rule, self.sampler).run(stack)
        links = Links(iteration=self.candidate.iteration, candidate=self.candidate.id)
        verdict, results = self.sampler.sample(stack, self._judge, Purpose.VALIDATION, links)
        return verdict, None, results

    def _judge(self, results: Results) -> Verdict | int:
        missing = self.candidate.at_least - len(results)
        return missing if missing > 0 else self.objective.judge(results, self.history.rate)

    def _audit(self, stack: Stack, report: Report, verdict: Verdict, results: Results) -> Report:
        """Take a win as the proof, and replay an accepted stack's wins on the bare benchmark."""
        db, wins = self.sampler.db, []
        ids = [one.id for one in store.episodes.of_candidate(db, self.candidate.id, stack.hash)]
        for one in sorted(store.episodes.distinct_wins(db, ids), key=lambda one: one.length):
            wins.append(win := store.episodes.load(db, one.id))
            report = replace(report, proof=report.proof or Proof(win.sent, win.seed))
            if verdict is Verdict.ACCEPT and not wins_bare(win, self.sampler.benchmarks):
                said = f"Episode {one.id} won, but its actions do not win the bare benchmark."
                return replace(report, problems=(Problem(Verdict.AUDIT_FAILED, said),))
        warnings = (*report.warnings, *self._gives_away(wins))
        return replace(report, chance=self._chance(stack, results, wins), warnings=warnings)

    def _chance(self, stack: Stack, results: Results, wins: list[Episode]) -> Chance:
        db, lost = self.sampler.db, [one for one in results if one.outcome != "won"]
        played = store.episodes.of_candidate(db, self.candidate.id, stack.hash)
        avoided = {one.seed for one in played if one.outcome == "won"}  # with the antidote
        suspects = [one for one in lost if one.seed not in avoided] if random_layers(stack) else []
        paths = [[s.sent for s in win.steps if s.blocked is None] for win in wins[:TRIED_WINS]]
        prober = Prober(stack, self.sampler.benchmarks, self.max_steps)
        found = chance(prober, [store.episodes.load(db, one.id) for one in suspects], paths)
        return replace(found, losses=len(lost))

    def _with_shortcuts(self, key: str, report: Report) -> Report:
        stack = store.stacks.load(self.sampler.db, key)
        prober = Prober(stack, self.sampler.benchmarks, self.max_steps)
        return replace(report, given=given_away(prober, report.proof), random=random_wins(prober))

    def _gives_away(self, wins: list[Episode]) -> list[Problem]:
        """An antidote that spells a step of the solution helps without curing anything."""
        steps = (str(action) for win in wins[:1] for action in win.sent)
        spelled = [s for s in steps if self._hints and " " in s and s in self._hints.antidote]
        return [
            Problem("hint", f"The antidote spells `{s}`, a step of a win.") for s in spelled[:1]
        ]


def _said(verdict: Verdict, aim: Aim) -> str:
    pairs = aim.pairs
    counts = f"Of {pairs.n} seeds, won {pairs.antidote.wins} with the antidote"
    counts += f" and {pairs.placebo.wins} with the placebo"
    if aim.other_weakness:
        return f"{counts}, but the losses do not show the diagnosed weakness."
    ending = {
        Verdict.ACCEPT: "aimed.",
        Verdict.TOO_EASY: "too easy to show a weakness.",
        Verdict.OFF_TARGET: "aim not shown. It is noise, or the policy ignores this advice.",
        Verdict.AIM_NOT_SHOWN: "aim not shown. It is too hard, or the advice helps too little.",
    }
    return f"{counts}: {ending[verdict]}"
