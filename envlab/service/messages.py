"""What a screen can ask of a session's owner. `handle` runs there, and its result is the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.scene import Scene
from envlab.loop import editing, skill_editing
from envlab.loop.review import Decision
from envlab.rollout.manual import GameView
from envlab.runtime.held_out import require_training
from envlab.service.status import Pace, RecipeView, Status
from envlab.store import Database, Phase, Record

if TYPE_CHECKING:  # a screen's process never loads the models or the benchmarks
    from envlab.service.service import SessionService
    from envlab.session.ideas import Brought

P = ParamSpec("P")
T = TypeVar("T", covariant=True)


class ServiceMessage(Protocol[T]):
    def handle(self, service: SessionService) -> T:
        """Act in the owner's process, and return the answer."""


class Read(Generic[T]):
    """Runs one of the store's queries."""

    def __init__(
        self, query: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        self.query = query
        self.args = args
        self.kwargs = kwargs

    def handle(self, service: SessionService) -> T:
        return self.query(service.db, *self.args, **self.kwargs)


class GetStatus(Record):
    def handle(self, service: SessionService) -> Status:
        return service.status()


class SetPace(Record):
    pace: Pace

    def handle(self, service: SessionService) -> None:
        service.scheduler.set_pace(self.pace)


class Leave(Record):
    """An attached lab goes, and must not leave a night's run paused."""

    def handle(self, service: SessionService) -> None:
        if service.scheduler.unattended:
            service.scheduler.set_pace(Pace.RUN)


class Cancel(Record):
    def handle(self, service: SessionService) -> None:
        service.scheduler.cancel()


class Retry(Record):
    def handle(self, service: SessionService) -> None:
        service.scheduler.retry()


class Advance(Record):
    iteration: int

    def handle(self, service: SessionService) -> None:
        iteration = store.iterations.get(service.db, self.iteration)
        if not iteration.phase.automatic:
            said = "waits for your review" if iteration.phase is Phase.REVIEW else "is done"
            raise InputError(f"This task {said}.")
        if iteration.error or service.scheduler.error:
            service.scheduler.retry()
        service.scheduler.step(self.iteration)


class Skip(Record):
    iteration: int

    def handle(self, service: SessionService) -> None:
        service.review.skip(self.iteration)
        service.session.jobs.cancel(self.iteration)
        service.scheduler.wake.set()


class Tell(Record):
    iteration: int
    text: str

    def handle(self, service: SessionService) -> None:
        store.messages.tell(service.db, self.iteration, self.text)


class Decide(Record):
    candidates: list[int]
    decision: Decision
    override: bool = False  # of the verdict, by an approval

    def handle(self, service: SessionService) -> bool:
        service.review.decide_all(self.candidates, self.decision, self.override)
        service.scheduler.wake.set()
        return True


class Undo(Record):
    candidates: list[int]

    def handle(self, service: SessionService) -> bool:
        service.undo(self.candidates)
        service.scheduler.wake.set()
        return True


class PlayMore(Record):
    """Also takes up a validation that was stopped."""

    candidate: int

    def handle(self, service: SessionService) -> None:
        service.require_policy()
        if store.candidates.get(service.db, self.candidate).verdict:
            service.review.more(self.candidate)
        service.validate(self.candidate)


class GetComponent(Record):
    """The answer is a file suffix, and the outermost component as text to edit."""

    candidate: int

    def handle(self, service: SessionService) -> tuple[str, str]:
        stack = store.candidates.get(service.db, self.candidate).body
        return editing.as_text(stack.components[-1], service.tools(stack))


class EditCandidate(Record):
    """The answer is the id of the candidate that the edit becomes."""

    candidate: int
    text: str

    def handle(self, service: SessionService) -> int:
        service.require_policy()
        old = store.candidates.get(service.db, self.candidate).body
        stack = editing.edited(old, self.text, service.tools(old))
        require_training(stack, service.session.benchmarks)
        return service.validate(service.review.edit(self.candidate, stack))


class Fork(Record):
    """The answer is the id of a candidate whose Stage starts after this step."""

    episode: int
    step: int

    def handle(self, service: SessionService) -> int:
        service.require_policy()
        stack = editing.fork(store.episodes.load(service.db, self.episode), self.step)
        own = [
            i for i in store.iterations.every(service.db) if i.task == stack.task and not i.control
        ]
        if not own:
            raise InputError(f"{stack.task} is not one of this session's tasks.")
        require_training(stack, service.session.benchmarks)
        why = f"Forked from episode {self.episode} at step {self.step}."
        return service.validate(service.review.submit(own[-1].id, stack, why))


@dataclass
class Bring:
    """The answer is the new candidates. With `judge`, they get their verdicts even while paused."""

    brought: Brought
    antidote: str | None
    judge: bool

    def handle(self, service: SessionService) -> list[int]:
        added = service.session.bring(self.brought, self.antidote)
        for candidate in added if self.judge else ():
            service.validate(candidate)
        service.scheduler.wake.set()
        return added


class Grow(Record):
    changes: list[str]

    def handle(self, service: SessionService) -> bool:
        service.grow(self.changes)
        service.scheduler.wake.set()
        return True


class GetRecipe(Record):
    def handle(self, service: SessionService) -> RecipeView:
        return service.recipe_view()


class SaveRecipe(Record):
    path: Path

    def handle(self, service: SessionService) -> Path:
        service.save_recipe(self.path)
        return self.path


class ScorePolicy(Record):
    held_out: bool
    under_stress: bool = False

    def handle(self, service: SessionService) -> None:
        service.require_policy()
        service.scheduler.score(self.held_out, under_stress=self.under_stress)


class Draw(Record):
    """The map of an episode up to `step`, or else of a stack with where its episodes were lost."""

    episodes: list[int]
    stack: str | None = None
    step: int | None = None

    def handle(self, service: SessionService) -> Scene | None:
        return service.scene(self.episodes, self.stack, self.step)


class ListAbsentModels(Record):
    def handle(self, service: SessionService) -> list[str]:
        return service.absent_models()


class Evaluate(Record):
    further: int  # rounds after the current one

    def handle(self, service: SessionService) -> None:
        service.evaluate(self.further)


class EditSkill(Record):
    skill: int
    text: str

    def handle(self, service: SessionService) -> int:
        form = store.skills.get(service.db, self.skill).skill.form
        store.skills.edit(service.db, self.skill, skill_editing.edited(form, self.text))
        return self.skill


class SwitchSkill(Record):
    skill: int

    def handle(self, service: SessionService) -> None:
        store.skills.switch(service.db, self.skill)


class StartGame(Record):
    stack: str

    def handle(self, service: SessionService) -> GameView:
        return service.start_game(self.stack)


class Act(Record):
    text: str | None  # None ends the episode

    def handle(self, service: SessionService) -> GameView | None:
        return service.act(self.text)
