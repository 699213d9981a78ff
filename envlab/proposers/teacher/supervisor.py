"""Finds an episode's mistake, by setting each step against a teacher's way to win."""

from dataclasses import dataclass, field

from envlab.harness.game import Episode, Game
from envlab.rigger.probes import verb
from envlab.rigger.teacher import Plan, Teacher, label_of
from envlab.store import Label

FACTS = {
    "dead_end": "takes an action after which the teacher cannot win",
    "setback": "takes an action after which the teacher's way no longer wins, only a longer one",
    "no_effect": "wastes its steps, on actions that are refused",
    "repeats": "wastes its steps, and repeats an action to get the same answer",
    "wanders": "wastes its steps, on actions that bring a win no closer",
}


@dataclass(frozen=True)
class Mistake:
    kind: str
    verb: str  # of the action
    step: int
    kept: int  # the steps after which the teacher takes over

    @property
    def weakness(self) -> str:
        return f"{self.kind} ({self.verb})"


@dataclass
class Supervisor:
    """Watches one episode and labels each state, if the teacher can win from its start."""

    teacher: Teacher
    patience: int
    labels: list[Label] = field(default_factory=list)
    _plan: Plan | None = None
    _wasted: list[int] = field(default_factory=list)
    _mistake: Mistake | None = None

    def stops(self, game: Game) -> bool:
        """Look at the state before a step, and return whether a mistake has been made."""
        episode, before = game.episode, self._plan
        if (n := len(episode.steps)) and before is None:
            return False
        self._plan = plan = self.teacher.plan(game)
        if before is not None:
            if plan is None:
                self._mistake = _at(episode, "dead_end", n, n - 1)
            elif len(plan) > len(before) and not self.teacher.wins(game.top.active.leg, before):
                self._mistake = _at(episode, "setback", n, n)
            elif len(plan) >= len(before):
                self._wasted.append(n)
                if len(self._wasted) == self.patience:
                    self._mistake = self._waste(episode, n)
        if plan and not self._mistake:
            self.labels.append(label_of(game, plan[0]))
        return self._mistake is not None

    def mistake(self, episode: Episode) -> Mistake | None:
        """Return the mistake of the episode that was watched, once it has ended."""
        if self._mistake or episode.outcome == "won" or not self.labels:
            return self._mistake
        last = self.labels[-1].n
        if episode.outcome == "lost":
            return _at(episode, "dead_end", last, last - 1)
        return self._waste(episode, last - 1)

    def _waste(self, episode: Episode, kept: int) -> Mistake:
        answers = [(step.sent, step.shown.text) for step in episode.steps]
        for n in self._wasted:
            if episode.steps[n - 1].refused:
                return _at(episode, "no_effect", n, kept)
            if answers[n - 1] in answers[: n - 1]:
                return _at(episode, "repeats", n, kept)
        return _at(episode, "wanders", min(self._wasted, default=kept + 1), kept)


def _at(episode: Episode, kind: str, step: int, kept: int) -> Mistake:
    return Mistake(kind, verb(episode.steps[step - 1].sent)[:24], step, kept)
