"""Cuts a Stage at the policy's own mistake, from which a teacher goes on."""

from dataclasses import asdict

from envlab.core.records import Action
from envlab.harness.stack import Stage
from envlab.loop.proposer import Proposer
from envlab.loop.task_run import Evidence, TaskRun
from envlab.proposers._supervisor import Mistake
from envlab.proposers._watching import Watched, Watching
from envlab.scoring.weaknesses import WEAKNESSES
from envlab.store import Arm, Closure, Diagnosis, Verdict
from envlab.store.candidates import Proposal
from envlab.store.episodes import RANDOM_POLICY
from envlab.store.support import Support


class AtTheMistake(Proposer):
    own_criterion = "teacher"
    asks_teachers = True
    builds_on_stacks = False
    episodes_at_once = 1
    episodes_in_all = 1

    def observe(self, task: TaskRun) -> Evidence:
        watched = Watching(task, is_random=bool(task.iteration.control)).episodes()
        first = watched[0]
        mistake = first.supervisor.mistake(first.episode)
        if mistake:
            verdict = Verdict.TOO_HARD
            closed = None
        elif watched[-1].episode.outcome == "won":
            verdict = Verdict.ACCEPT
            closed = Closure.WON
        else:
            verdict = Verdict.TOO_HARD
            closed = Closure.NO_TEACHER
        return Evidence(
            verdict=verdict,
            closed=closed,
            diagnosis=_diagnosis(first, mistake) if mistake else None,
            labels={episode.id: episode.supervisor.labels for episode in watched},
            player=RANDOM_POLICY if task.iteration.control else None,
        )

    def propose(self, task: TaskRun, evidence: Evidence) -> Proposal | None:
        diagnosis = evidence.diagnosis
        if task.candidates or not diagnosis or not diagnosis.notes:
            return None
        [(episode, _)] = diagnosis.cites
        kept = diagnosis.notes["kept"]
        steps = task.episodes[episode].steps[:kept]
        stage = Stage(
            actions=tuple(step.sent for step in steps if not step.refused), origin="episode"
        )
        plan = [Action(**action) for action in diagnosis.notes["plan"]]
        return Proposal(
            variants=[task.base.wrap(stage)],
            rationale=f"Cut from episode {episode}, after step {kept}.",
            way="mistake",
            support=Support(paths=[plan]),
            card=diagnosis.weakness,
        )

    def control(self, arm: Arm) -> str:
        """The control is this same proposer, watching a random walk."""
        return self.experiment.designer.kind

    def check_recipe(self) -> None:
        super().check_recipe()
        if Arm.BACKPLAY in self.experiment.eval.named:
            raise ValueError("a teacher goes without the arm backplay")

    def idle_keys(self) -> dict[str, str]:
        return {"rigger.attempts": "a teacher makes one attempt"}


def _diagnosis(watched: Watched, mistake: Mistake) -> Diagnosis:
    plan = watched.supervisor.plans[mistake.kept] or []
    return Diagnosis(
        weakness=mistake.weakness,
        text="",
        fact=f"It {WEAKNESSES[mistake.kind].fact}.",
        cites=((watched.id, mistake.step),),
        notes={"kept": mistake.kept, "plan": [asdict(action) for action in plan]},
    )
