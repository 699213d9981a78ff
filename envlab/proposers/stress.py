"""Lays the condition that breaks the policy over each task, and a teacher shows the recovery."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice

from envlab import store
from envlab.core.groups import grouped
from envlab.core.records import Action
from envlab.harness.files import Strict
from envlab.harness.game import Episode
from envlab.harness.stack import Contract, Stack
from envlab.loop.probes import changes_of
from envlab.loop.proposer import Proposer
from envlab.loop.settings import KindName
from envlab.loop.task_run import Evidence, TaskRun
from envlab.proposers._supervisor import Mistake
from envlab.proposers._watching import Watched, Watching
from envlab.scoring.weaknesses import WEAKNESSES
from envlab.store import Arm, Closure, Diagnosis, Verdict
from envlab.store.candidates import Proposal
from envlab.store.support import Support
from envlab.stress.condition import StressCondition, Stressed, conditions_of
from envlab.stress.kinds.false_start import FalseStart
from envlab.stress.library import KINDS
from envlab.stress.reference import Reference
from envlab.stress.running import kinds_for

PLAYED = 2  # conditions on one task, until one bites
DRAWN = 8  # and those that are drawn for them, since some do not fit the task
LEAST_WEIGHT = 0.05  # so that a condition which was mastered is still met now and then


class StressDesignerSettings(Strict):
    conditions: tuple[KindName, ...] | None = None
    """The kinds of condition that `stress` teaches. By default, all."""


class UnderStress(Proposer):
    table = "designer"
    Settings = StressDesignerSettings
    settings: StressDesignerSettings
    own_criterion = "teacher"
    asks_teachers = True
    builds_on_stacks = False
    hardens = True
    episodes_at_once = 1
    episodes_in_all = PLAYED

    def observe(self, task: TaskRun) -> Evidence:
        watching = Watching(task)
        watched = None
        if reference := _reference(task, watching):
            draws = islice(self._draws(task, reference), 1 if task.iteration.control else PLAYED)
            for attempt, (condition, stressed) in enumerate(draws):
                watched = watching.episode(stressed.stack, attempt)
                if mistake := watched.supervisor.mistake(watched.episode):
                    return Evidence(
                        verdict=Verdict.TOO_HARD,
                        diagnosis=_diagnosis(condition, stressed, watched, mistake),
                        labels={watched.id: watched.supervisor.labels},
                    )
        if watched is None or watched.episode.outcome != "won":
            return Evidence(Verdict.TOO_HARD, closed=Closure.NO_TEACHER)
        labels = {watched.id: watched.supervisor.labels}
        return Evidence(Verdict.ACCEPT, closed=Closure.WON, labels=labels)

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        diagnosis = evidence.diagnosis
        if task.candidates or not diagnosis or not diagnosis.notes:
            return None
        [(episode, _)] = diagnosis.cites
        way = [Action(**action) for action in diagnosis.notes["way"]]
        return Proposal(
            variants=[task.episodes[episode].stack],
            rationale=f"The policy went wrong under {diagnosis.notes['condition']}.",
            way="stress",
            support=Support(paths=[way]),
            card=diagnosis.weakness,
        )

    def control(self, arm: Arm) -> str:
        """The control is this same proposer, with one condition that is drawn uniformly."""
        return self.experiment.designer.kind

    def check_recipe(self) -> None:
        super().check_recipe()
        if Arm.BACKPLAY in self.experiment.eval.named:
            raise ValueError('designer.kind = "stress" goes without the arm backplay')
        if self.settings.conditions == ():
            raise ValueError("designer.conditions names no condition")

    def idle_keys(self) -> dict[str, str]:
        return {"rigger.attempts": "stress makes one attempt"}

    def _draws(
        self, task: TaskRun, reference: Reference
    ) -> Iterator[tuple[StressCondition, Stressed]]:
        """Yield winnable conditions of different kinds, favouring what hurt in the last round."""
        rng = random.Random(task.seed)
        harm = Harm() if task.iteration.control else Harm.of_last_round(task)
        kinds = kinds_for(reference.about, self.settings.conditions)
        by_kind = list(grouped(conditions_of(kinds, [reference]), lambda own: own.kind).values())
        for _ in range(DRAWN):
            if not by_kind:
                return
            [spots] = rng.choices(by_kind, [max(map(harm.of, own)) for own in by_kind])
            [condition] = rng.choices(spots, list(map(harm.of, spots)))
            number = rng.randrange(2**31)
            stressed = condition.winnable(reference, number, number, False, task.bench.max_steps)
            if stressed:
                by_kind.remove(spots)
                yield condition, stressed


@dataclass
class Harm:
    """How often the policy has gone wrong under each kind, at each place."""

    played: Counter[tuple[str, str]] = field(default_factory=Counter)
    failed: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def of_last_round(cls, task: TaskRun) -> "Harm":
        harm = cls()
        for watched in store.stresses.watched(task.db, task.iteration.round - 1):
            if watched.body.components:
                harm.played[_key(watched.body)] += 1
                harm.failed[_key(watched.body)] += not watched.won
        return harm

    def of(self, condition: StressCondition) -> float:
        [(kind, spot)] = condition.parts
        key = (kind.name, spot.place) if self.played[kind.name, spot.place] else (kind.name, "")
        return max(LEAST_WEIGHT, (self.failed[key] + 0.5) / (self.played[key] + 1))


def _key(stack: Stack) -> tuple[str, str]:
    [component] = stack.components
    if isinstance(component, Contract):
        return component.name, str(component.params.get("verb", ""))
    return FalseStart.name, ""


def _reference(task: TaskRun, watching: Watching) -> Reference | None:
    """Return a teacher's win of the bare task, or else the policy's own."""
    win = task.bench.teachers(task.iteration.control).play(task.base, task.seed).episode
    if win.outcome != "won":
        win = watching.episodes()[-1].episode
    return Reference(win, task.benchmarks) if win.outcome == "won" else None


def _diagnosis(
    condition: StressCondition, stressed: Stressed, watched: Watched, mistake: Mistake
) -> Diagnosis:
    assert stressed.proof
    way = [asdict(step.ran) for step in stressed.proof.steps if step.ran]
    weakness = mistake.weakness
    fact = f"It {WEAKNESSES[mistake.kind].fact}."
    if _has_struck(watched.episode, before=mistake.step):
        weakness = condition.kind
        fact = f"{KINDS[condition.kind].summary} The policy goes wrong there."
    return Diagnosis(
        weakness=weakness,
        text="",
        fact=fact,
        cites=((watched.id, mistake.step),),
        notes={"condition": condition.name, "way": way},
    )


def _has_struck(episode: Episode, before: int) -> bool:
    return any(step < before for step, _ in changes_of(episode))
