"""Learning in a session: what is checked before it, and the ways in which a round is called."""

from dataclasses import dataclass

from envlab.core.environment import Progress
from envlab.core.errors import InputError
from envlab.learners._training import training
from envlab.loop import held_out, next_round, round
from envlab.loop.arms import Arms
from envlab.loop.finding import LEARNERS
from envlab.loop.parts import Parts
from envlab.rollout.job import Job
from envlab.session import relearning, stressing
from envlab.session.session import OpenSession
from envlab.store import Arm


def prepare_rounds(session: OpenSession, last_round: int) -> None:
    """Refuse what would fail hours later, redo what changed settings touch, begin the controls."""
    with session.db.transaction():
        session.tasks_to_score(held_out=True)
        _take_settings(session, session.parts)
        _require_rounds(session, last_round)
        arms = session.arms(Job())
        for arm in session.recipe.eval.named:
            if arm.control and arms.round == 1 and not arms.curriculum(arm).iterations:
                tasks = next_round.bare_tasks(arms.bench, round=1)
                session.standing.begin([new.model_copy(update={"control": arm}) for new in tasks])
        held_out.drop_other_scores(arms.bench)
        session.announcer.announce(session.playing, session.benchmarks, held_out=True)


def finish_round(session: OpenSession, job: Job, last_round: int) -> bool:
    """Have all arms learn and be scored, and return whether another round has begun."""
    arms = session.arms(job)
    if round.finish(arms, last_round, session.standing.begin):
        return True
    wanted = session.recipe.eval.stress
    if session.parts.proposer.hardens if wanted is None else wanted:
        stressing.stress_arms(session, job, arms.round)
    return False


def score_last_learned(session: OpenSession, job: Job) -> None:
    """Score what the arms have learned so far."""
    session.models.unload()
    held_out.score_last_learned(session.bench(job))


@dataclass
class LoraTraining:
    """One arm's learning in the current round, for its LoRA alone. No arm is scored or stored."""

    session: OpenSession
    steps: int | None  # of GRPO, if the user has named them

    def __post_init__(self) -> None:
        recipe = self.session.playing
        self.plan = training(recipe.learn, recipe.train, self.steps)
        self.parts = self.session.own_parts.parts(
            recipe.model_copy(update={"learn": self.plan.learn})
        )

    def prepare(self, progress: Progress) -> None:
        """Download the weights, and refuse what cannot be trained, before hours of rigging."""
        for learner in self.parts.learners:
            learner.fetch(progress)
        _take_settings(self.session, self.parts)

    def train(self, arm: Arm, job: Job) -> str:
        """Return the path of the arm's LoRA."""
        arms = Arms(self.session.bench(job), self.parts, self.plan.practice)
        learned = round.learn(arm, arms, arms.budget([arm]))
        if not learned.stacks:
            raise InputError("No stack is approved, so there is nothing to train on.")
        if not learned.knowledge.lora:
            raise InputError(
                "No teacher, solution or episode has won, so there is nothing to imitate."
            )
        return learned.knowledge.lora


def _take_settings(session: OpenSession, parts: Parts) -> None:
    """Check the learners, and go back to the first round if the arms have learned otherwise."""
    session.resume()
    for learner in parts.learners:
        learner.require(session.models)
    notices = relearning.settle(session.standing, session.recipe, session.own_parts.hash(LEARNERS))
    session.announcer.tell("learning", notices)


def _require_rounds(session: OpenSession, last_round: int) -> None:
    recipe = session.recipe
    parts = session.parts
    if last_round > 1 and parts.proposer.builds_on_stacks:
        if Arm.HARNESSED not in recipe.eval.named:
            raise InputError("`evolve` needs harnessed among eval.arms.")
        if recipe.rigger.rounds > 1:
            raise InputError("`evolve` makes its own rounds. Leave rigger.rounds at 1.")
    asked = sorted(key for key in recipe.origin.asked if key.startswith("train."))
    if asked and not any(learner.trains for learner in parts.learners):
        said = f'--set {asked[0]} can have no effect here, since learn.by is "{recipe.learn.by}".'
        raise InputError(said)
