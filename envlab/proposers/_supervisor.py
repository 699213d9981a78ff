"""Finds an episode's mistake, by setting each step against a teacher's way to win."""

import re
from dataclasses import dataclass, field

from envlab.core.records import Action
from envlab.harness.game import Episode, Game, contracts_of
from envlab.loop.probes import verb
from envlab.loop.teaching import Plan, Teachers, wins_after
from envlab.store import Label

VERB = 24  # characters
NUMBERED = re.compile(r"(?<=[^\W\d]) \d+\b")  # the number in a name such as `cup 2`


@dataclass(frozen=True)
class Mistake:
    kind: str  # one of the weaknesses
    verb: str  # of the action
    step: int
    kept: int  # the steps after which the teacher takes over

    @property
    def weakness(self) -> str:
        return f"{self.kind} ({self.verb})"


@dataclass
class Supervisor:
    """Observes one episode and labels each state, if a teacher can win from its start."""

    teachers: Teachers
    patience: int  # wasted steps
    labels: list[Label] = field(default_factory=list)
    plans: list[Plan | None] = field(default_factory=list)  # after no step, one step, and so on
    _wasted: list[int] = field(default_factory=list)  # the numbers of those steps
    _mistake: Mistake | None = None

    def stops(self, game: Game) -> bool:
        """Look at the state before a step, and return whether a mistake has been made."""
        if self.plans and self.plans[-1] is None:
            return False  # no teacher knows this task, so the policy plays on alone
        plan = self.teachers.plan(game)
        if self.plans:
            self._mistake = self._judge_step(game, before=self.plans[-1] or [], after=plan)
        self.plans.append(plan)
        if plan and not self._mistake:
            self.labels.append(self.teachers.label(game, plan))
        return self._mistake is not None

    def mistake(self, episode: Episode) -> Mistake | None:
        """Return the mistake of the episode that was observed, once it has ended."""
        if self._mistake or episode.outcome == "won" or not self.labels:
            return self._mistake
        last = self.labels[-1].n
        if episode.outcome == "lost":
            return _mistake_at(episode, "dead_end", step=last, kept=last - 1)
        return self._waste(episode, kept=last - 1)

    def _judge_step(self, game: Game, before: Plan, after: Plan | None) -> Mistake | None:
        episode = game.episode
        step = len(episode.steps)
        if after is None:
            return _mistake_at(episode, "dead_end", step=step, kept=step - 1)
        taken = episode.steps[-1].sent
        label = self.labels[-1].sent if self.labels else None
        if taken == label and contracts_of(episode.stack):
            return None  # a Contract may make even the teacher's step gain nothing
        if len(after) < len(before):
            if label == before[0] and _is_as_good(taken, before, after):
                self.labels[-1] = self.labels[-1].model_copy(update={"sent": taken})
            return None
        source = self.teachers.sampler.benchmarks
        if len(after) > len(before) and not wins_after(game.leg, before, source):
            return _mistake_at(episode, "setback", step=step, kept=step)
        self._wasted.append(step)
        if len(self._wasted) == self.patience:
            return self._waste(episode, kept=step)
        return None

    def _waste(self, episode: Episode, kept: int) -> Mistake:
        """Name the wasted steps after the first of them that was refused or repeated."""
        answers = [(step.sent, step.shown.text) for step in episode.steps]
        for step in self._wasted:
            if episode.steps[step - 1].refused:
                return _mistake_at(episode, "no_effect", step=step, kept=kept)
            if answers[step - 1] in answers[: step - 1]:
                return _mistake_at(episode, "loops", step=step, kept=kept)
        first = min(self._wasted, default=kept + 1)
        return _mistake_at(episode, "wanders", step=first, kept=kept)


def _is_as_good(taken: Action, before: Plan, after: Plan) -> bool:
    """Return whether a step is one of the teacher's in another order, or on a thing of its kind.

    A step that saves more than itself was luck, which no policy can learn.
    """
    is_alike = NUMBERED.sub("", str(taken)) == NUMBERED.sub("", str(before[0]))
    return len(after) == len(before) - 1 and (taken in before or is_alike)


def _mistake_at(episode: Episode, kind: str, step: int, kept: int) -> Mistake:
    action = episode.steps[step - 1].sent
    return Mistake(kind=kind, verb=verb(action)[:VERB], step=step, kept=kept)
