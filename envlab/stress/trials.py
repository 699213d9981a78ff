"""Plays conditions on tasks, within a budget of rollouts. A stored episode is not played again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from envlab import store
from envlab.harness.stack import Stack
from envlab.rollout.parallel import each
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import seed_of
from envlab.store import EpisodeSummary, Links, Purpose
from envlab.store.stresses import StressEpisode, StressPart
from envlab.stress.condition import StressCondition, Stressed
from envlab.stress.library import OwnKind
from envlab.stress.reference import Reference

T = TypeVar("T")
TASKS_TRIED = 4  # for one trial, until a condition fits one and can be won there
BARE = StressCondition()


@dataclass(frozen=True)
class StressTrial:
    condition: StressCondition
    stack: Stack
    episode: EpisodeSummary
    is_proven: bool

    @property
    def is_win(self) -> bool:
        return self.episode.outcome == "won"

    @property
    def is_loss(self) -> bool:
        """A loss counts only where the task could have been won."""
        return self.is_proven and self.episode.outcome in ("lost", "truncated")


@dataclass
class Trials:
    sampler: Sampler
    held_out: bool
    max_steps: int | None
    budget: int
    width: int
    links: Links | None = None
    references: list[Reference] = field(default_factory=list)
    played: list[tuple[StressPart, StressTrial]] = field(default_factory=list)
    _turns: dict[tuple[StressPart, str], int] = field(default_factory=dict)  # by condition

    @property
    def left(self) -> int:
        return self.budget - len(self.played)

    def of(self, condition: StressCondition, part: StressPart) -> list[StressTrial]:
        return [trial for own, trial in self.played if own is part and trial.condition == condition]

    def turns(self, condition: StressCondition, part: StressPart) -> int:
        """Return how often a condition was asked for, even if it then fitted no task."""
        return self._turns.get((part, condition.name), 0)

    def play_bare(self, tasks: Sequence[Stack], attempt: int) -> None:
        """Play bare tasks, and keep each win as a reference."""

        def play(task: Stack) -> StressTrial:
            seed = seed_of(self.sampler.seed, "stress", task.task, attempt, self.max_steps)
            return StressTrial(BARE, task, self._episode(self.sampler, task, seed), True)

        for trial in self._each(StressPart.REFERENCE, play, tasks, "Stress: {} bare tasks played"):
            if trial.is_win:
                win = store.episodes.load(self.sampler.db, trial.episode.id)
                self.references.append(Reference(win, self.sampler.benchmarks))

    def play(self, part: StressPart, conditions: Sequence[StressCondition], said: str) -> None:
        """Play a condition once for each time that it is listed, on the next task that it fits."""
        asked = []
        for condition in conditions:
            asked.append((condition, self.turns(condition, part)))
            self._turns[part, condition.name] = asked[-1][1] + 1
        self._each(part, lambda own: self._trial(part, *own), asked, said)

    def play_with_advice(self, losses: Sequence[StressTrial]) -> None:
        """Play lost episodes again, with their conditions' advice."""

        def play(loss: StressTrial) -> StressTrial:
            sampler = self.sampler.hinted(loss.condition.advice)
            episode = self._episode(sampler, loss.stack, loss.episode.seed)
            return StressTrial(loss.condition, loss.stack, episode, True)

        self._each(StressPart.ADVICE, play, losses, "Stress: {} losses played with advice")

    def records(self) -> list[StressEpisode]:
        """Return all that was played, as it is stored."""
        return [
            StressEpisode(
                part=part,
                name=trial.condition.name,
                kind=trial.condition.kind,
                episode=trial.episode.id,
                proven=trial.is_proven,
            )
            for part, trial in self.played
        ]

    def _each(
        self,
        part: StressPart,
        play: Callable[[T], StressTrial | None],
        items: Sequence[T],
        said: str,
    ) -> list[StressTrial]:
        if not (items := items[: self.left]):
            return []
        trials = list(filter(None, each(play, items, self.width, self.sampler.job, said)))
        self.played += [(part, trial) for trial in trials]
        return trials

    def _trial(self, part: StressPart, condition: StressCondition, turn: int) -> StressTrial | None:
        fitting = [reference for reference in self.references if condition.fits(reference)]
        if part is StressPart.MEASURE:  # it begins with the tasks that the search has used least
            fitting.reverse()
        stride = max(1, len(fitting) // TASKS_TRIED)
        for skipped in range(min(TASKS_TRIED, len(fitting))):
            reference = fitting[(turn + skipped * stride) % len(fitting)]
            seed = seed_of(self.sampler.seed, part, reference.task.task, turn, self.max_steps)
            if stressed := self._laid(condition, reference, turn, seed):
                episode = self._episode(self.sampler, stressed.stack, seed)
                return StressTrial(condition, stressed.stack, episode, bool(stressed.proof))
        return None

    def _laid(
        self, condition: StressCondition, reference: Reference, turn: int, seed: int
    ) -> Stressed | None:
        """A user's own condition is played even without a proof, since the policy may win it."""
        if any(isinstance(kind, OwnKind) for kind, _ in condition.parts):
            return condition.lay(reference, turn, seed, self.held_out, self.max_steps)
        return condition.winnable(reference, turn, seed, self.held_out, self.max_steps)

    def _episode(self, sampler: Sampler, stack: Stack, seed: int) -> EpisodeSummary:
        purpose = Purpose.EVALUATION if self.held_out else Purpose.STRESS

        def stored() -> list[EpisodeSummary]:
            return [e for e in sampler.played(stack) if (e.seed, e.purpose) == (seed, purpose)]

        if not any(episode.error is None for episode in stored()):
            store.stacks.save(sampler.db, stack)
            for rollout in sampler.play(stack, [seed]):
                sampler.save(rollout, purpose, self.links)
        return stored()[-1]
