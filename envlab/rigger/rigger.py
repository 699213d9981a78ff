"""The rigger's loop. Each phase ends with one write to the session, so it can stop anywhere."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from envlab.harness.stack import Stack, Stage
from envlab.rigger import evidence
from envlab.rigger.case import Case, Designer, Proposal
from envlab.rigger.checks import Report, check
from envlab.rigger.dossier import Dossier
from envlab.rigger.objective import Objective
from envlab.rigger.probes import Prober, solution_of
from envlab.rigger.sampler import Sampler
from envlab.rigger.validation import Validation
from envlab.rollout.turn import seed_of
from envlab.store import Row
from envlab.store.database import Database
from envlab.store.episodes import save_stack

WORK = ("observe", "diagnose", "write", "validate")  # the phases that need no person
PARTNERS = 4


@dataclass
class Rigger:
    db: Database
    sampler: Sampler
    objective: Objective
    designer: Callable[[Row], Designer]  # for an iteration
    partners: Callable[[], list[Stack]]  # training tasks that a Chain may lead to
    max_steps: int | None

    def advance(self, iteration: Row) -> None:
        """Do the iteration's current phase."""
        dossier = Dossier(self.db, iteration, self.sampler.policy.hash)
        observed = iteration["phase"] == "observe" or dossier.baseline  # not if the policy is new
        getattr(self, iteration["phase"] if observed else "observe")(dossier)

    def observe(self, dossier: Dossier) -> None:
        number, judge = dossier.iteration["id"], self.objective.judge_base
        self.db.update("iteration", number, policy=dossier.policy)
        verdict, _ = self.sampler.sample(dossier.base, judge, "baseline", number)
        wanted = self.objective.kind == "weakness" or bool(dossier.base.components)
        met = verdict == "accept" and not wanted
        closed = {"closed": "meets the objective as it is"} if met else {}
        if verdict == "undecided" and 2 * dossier.rate.wins < dossier.rate.n:
            verdict = "too_hard"
        self.db.update("iteration", number, baseline=verdict, **closed)

    def diagnose(self, dossier: Dossier) -> None:
        diagnosis = self.designer(dossier.iteration).diagnose(self.case(dossier))
        self.db.insert("diagnosis", iteration=dossier.iteration["id"], **vars(diagnosis))

    def write(self, dossier: Dossier) -> None:
        iteration = dossier.iteration
        designer = self.designer(iteration)
        if proposal := designer.write(self.case(dossier)):
            propose(self.db, iteration["id"], iteration["attempts"] + 1, designer.name, proposal)
        else:
            self.db.update("iteration", iteration["id"], closed="the designer has nothing to try")

    def validate(self, dossier: Dossier) -> None:
        sql = "FROM candidate WHERE iteration = ? AND verdict IS NULL ORDER BY id"
        candidate = self.db.row(sql, dossier.iteration["id"])
        checker = self.checker(dossier)
        verdict = Validation(candidate, dossier, self.objective, self.sampler, checker).run()
        self.db.update("candidate", candidate["id"], **verdict)

    def case(self, dossier: Dossier) -> Case:
        iteration, base = dossier.iteration, dossier.base
        seed = seed_of(self.sampler.seed, base.hash, iteration["round"], iteration["attempts"])
        partners = [stack for stack in self.partners() if stack != base.bare()]
        return Case(
            base=base,
            objective=self.objective,
            verdict=iteration["baseline"],
            episodes=dossier.baseline,
            findings=evidence.findings(dossier.baseline),
            diagnosis=dossier.diagnosis(),
            past=dossier.past(),
            wins=self.wins(dossier),
            approved=dossier.approved(),
            partners=random.Random(seed).sample(partners, min(PARTNERS, len(partners))),
            source=self.sampler.benchmarks,
            check=self.checker(dossier),
            seed=seed,
        )

    def wins(self, dossier: Dossier) -> list[Stage]:
        """Action lists that win the base: the policy's own, and the known solution if allowed."""
        wins, source = dossier.own_wins(), self.sampler.benchmarks
        solution = self.objective.settings.use_solutions and solution_of(dossier.base, source)
        if solution and (proved := Prober(dossier.base, source, 10**4).prove([solution])):
            passed = tuple(step.sent for step in proved[1].steps if step.blocked is None)
            wins.append(Stage(actions=passed, origin="solution"))
        unique = {tuple(a.key for a in win.actions): win for win in reversed(wins)}
        return sorted(unique.values(), key=lambda win: (len(win.actions), win.origin))

    def checker(self, dossier: Dossier) -> Callable[[Stack], Report]:
        source, recorded = self.sampler.benchmarks, dict(list(dossier.baseline.items())[:3])
        staged = [a for c in dossier.base.components if isinstance(c, Stage) for a in c.actions]
        tried = {trial.stack.hash for past in dossier.past() for trial in past.trials}

        def checked(stack: Stack) -> Report:
            wins = [[*staged, *win.actions] for win in self.wins(dossier)]  # each trial adds some
            if self.objective.settings.use_solutions and (whole := solution_of(stack, source)):
                wins += [whole] * (whole not in wins)
            return check(stack, source, self.max_steps, wins=wins, recorded=recorded, tried=tried)

        return checked


def propose(db: Database, iteration: int, attempt: int, author: str, proposal: Proposal) -> int:
    with db.transaction():
        ladder = [save_stack(db, stack) for stack in proposal.ladder]
        return db.insert(
            "candidate",
            iteration=iteration,
            attempt=attempt,
            author=author,
            way=proposal.way,
            rationale=proposal.rationale,
            ladder=ladder,
            first=proposal.first,
            stack=ladder[proposal.first],
        )
