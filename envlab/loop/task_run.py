"""The rigger's loop. Each phase ends with one write to the session, so it can stop anywhere."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from envlab import store
from envlab.core.records import Action
from envlab.harness.stack import Stack, Stage
from envlab.rigger import evidence
from envlab.rigger.checks import check
from envlab.rigger.designers.request import Designer, DesignRequest
from envlab.rigger.history import IterationHistory
from envlab.rigger.objective import Objective
from envlab.rigger.probes import Prober, solution_of
from envlab.rigger.validation import Validation
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import Closure, Database, Iteration, Links, Phase, Purpose, Report, Verdict

PARTNERS = 4


@dataclass
class Rigger:
    """Does the current phase of one iteration."""

    db: Database
    iteration: Iteration
    sampler: Sampler
    objective: Objective
    designer: Designer
    partners: list[Stack]  # training tasks that a Chain may lead to
    max_steps: int | None

    @cached_property
    def history(self) -> IterationHistory:
        return IterationHistory(self.db, self.iteration, self.sampler.policy.hash)

    def advance(self) -> None:
        """Do the phase. A policy that has not played the base is observed first."""
        phase = self.iteration.phase
        if phase is Phase.OBSERVE or not self.history.baseline:
            self._observe()
        elif phase is Phase.DIAGNOSE:
            diagnosis = self.designer.diagnose(self.request())
            store.designer.save_diagnosis(self.db, self.iteration.id, diagnosis)
        elif phase is Phase.WRITE:
            self._write()
        else:
            self.validate(for_review=not self.iteration.control)

    def validate(self, *, for_review: bool) -> None:
        """Give the oldest candidate without a verdict its verdict."""
        candidate = next(one for one in self.history.candidates if one.verdict is None)
        parts = self.history, self.objective, self.sampler, self.check, self.max_steps
        Validation(candidate, *parts).run(for_review)

    def request(self) -> DesignRequest:
        """Return all that the designer may read."""
        iteration, history, base = self.iteration, self.history, self.history.base
        seed = seed_of(self.sampler.seed, base.hash, iteration.ordinal, iteration.attempts)
        partners = [stack for stack in self.partners if stack != base.bare()]
        past = [candidate for candidate in history.candidates if candidate.verdict]
        return DesignRequest(
            base=base,
            objective=self.objective,
            too_hard=iteration.baseline is Verdict.TOO_HARD,
            episodes=history.baseline,
            findings=evidence.findings(history.baseline),
            diagnosis=store.designer.diagnosis(self.db, iteration.id),
            past=past,
            fired=store.cards.fired(self.db, past[-1]) if past else {},
            tested=history.tested,
            wins=self._wins(),
            approved=history.approved_elsewhere(),
            partners=random.Random(seed).sample(partners, min(PARTNERS, len(partners))),
            source=self.sampler.benchmarks,
            check=self.check,
            seed=seed,
        )

    def _observe(self) -> None:
        number, base, judge = self.iteration.id, self.history.base, self.objective.judge_base
        store.iterations.update(self.db, number, policy=self.history.policy)
        links = Links(iteration=number)
        verdict, results = self.sampler.sample(base, judge, Purpose.BASELINE, links)
        wins = sum(result.outcome == "won" for result in results)
        if verdict is Verdict.UNDECIDED and 2 * wins < len(results):
            verdict = Verdict.TOO_HARD
        # An approved stack is built on even if it is in the band, but not if it lacks room.
        needless = self.objective.relative or not base.components
        asked_for = self.objective.kind == "weakness" or self.iteration.imported
        if verdict is Verdict.ACCEPT and needless and not asked_for:
            store.iterations.update(
                self.db, number, baseline=verdict, closed=Closure.MEETS_OBJECTIVE
            )
        else:
            store.iterations.update(self.db, number, baseline=verdict)

    def _write(self) -> None:
        number, attempt = self.iteration.id, self.iteration.attempts + 1
        if proposal := self.designer.write(self.request()):
            store.candidates.propose(self.db, number, attempt, self.designer.name, proposal)
        else:
            store.iterations.update(self.db, number, closed=Closure.NO_PROPOSAL)

    def _wins(self) -> list[Stage]:
        """Return action lists that win the base: the policy's, and the solution if allowed."""
        wins, base, source = self.history.own_wins(), self.history.base, self.sampler.benchmarks
        solution = self.objective.settings.use_solutions and solution_of(base, source)
        if solution and (proved := Prober(base, source, 10**4).prove([solution])):
            passed = tuple(step.sent for step in proved[1].steps if step.blocked is None)
            wins.append(Stage(actions=passed, origin="solution"))
        unique = {tuple(a.key for a in win.actions): win for win in reversed(wins)}
        return sorted(unique.values(), key=lambda win: (len(win.actions), win.origin))

    def check(
        self,
        stack: Stack,
        paths: Sequence[Sequence[Action]] = (),
        tried: Collection[str] | None = None,
    ) -> Report:
        """Run the free checks with all that is known of the task, and with a designer's paths."""
        history, source = self.history, self.sampler.benchmarks
        staged = [a for c in history.base.components if isinstance(c, Stage) for a in c.actions]
        wins = [[*staged, *win.actions] for win in self._wins()]  # each trial adds some
        whole = self.objective.settings.use_solutions and solution_of(stack, source)
        if whole and whole not in wins:
            wins.append(whole)
        recorded = dict(list(history.baseline.items())[:3])
        tried = history.tested if tried is None else tried
        return check(
            stack, source, self.max_steps, wins=wins, paths=paths, recorded=recorded, tried=tried
        )
