"""What the session holds about one iteration, gathered for the designer and the checks."""

from dataclasses import dataclass
from functools import cached_property

from envlab import store
from envlab.core.rate import Rate
from envlab.harness.game import Episode
from envlab.harness.stack import Contract, Stack, Stage
from envlab.rigger.hints import Hints
from envlab.store import Candidate, Database, Iteration, Verdict

MAX_WINS = 3


@dataclass(frozen=True)
class Tested:
    """A stack that an earlier candidate tried."""

    stack: Stack
    verdict: Verdict
    win: Episode | None  # its shortest
    antidote: str | None


@dataclass
class IterationHistory:
    db: Database
    iteration: Iteration
    policy: str

    @cached_property
    def base(self) -> Stack:
        return store.stacks.load(self.db, self.iteration.base)

    @cached_property
    def baseline(self) -> dict[int, Episode]:
        """The policy's episodes on the base, by id, without errors."""
        found = store.episodes.of_rigging(self.db, self.policy, [self.iteration.base], [])
        return {one.id: store.episodes.load(self.db, one.id) for one in found}

    @property
    def rate(self) -> Rate:
        return Rate.of(episode.outcome for episode in self.baseline.values())

    @cached_property
    def candidates(self) -> list[Candidate]:
        return store.candidates.of_iteration(self.db, self.iteration.id)

    @cached_property
    def tested(self) -> dict[str, Tested]:
        """The stacks that have a verdict, by hash."""
        found = {}
        for candidate in (candidate for candidate in self.candidates if candidate.verdict):
            for trial in (t for t in candidate.trials if t.verdict is not Verdict.DUPLICATE):
                played = store.episodes.of_candidate(self.db, candidate.id, trial.stack)
                wins = sorted((one.length, one.id) for one in played if one.outcome == "won")
                win = store.episodes.load(self.db, wins[0][1]) if wins else None
                stack = store.stacks.load(self.db, trial.stack)
                antidote = trial.aim.antidote if trial.aim else None
                found[trial.stack] = Tested(stack, trial.verdict, win, antidote)
        return found

    def tested_with(self, hints: Hints | None) -> dict[str, Tested]:
        """Return `tested`, without the stacks that failed only with another antidote."""
        own = (None, hints and hints.antidote)
        return {key: one for key, one in self.tested.items() if one.antidote in own}

    def own_wins(self) -> list[Stage]:
        """Return the policy's shortest wins on the base, as they were or after Stages."""
        shortest = store.episodes.shortest_wins(self.db, self.iteration.id)
        later = [store.episodes.load(self.db, one.id) for one in shortest]
        wins = []
        for episode in (e for e in [*self.baseline.values(), *later] if e.outcome == "won"):
            added = episode.stack.components[len(self.base.components) :]
            stages = [component for component in added if isinstance(component, Stage)]
            if episode.stack == self.base.wrap(*stages):
                own = [s.sent for s in episode.steps if s.blocked is None and not s.refused]
                helped = any(stage.origin == "solution" for stage in stages)
                actions = (*(a for stage in stages for a in stage.actions), *own)
                wins.append(Stage(actions=actions, origin="solution" if helped else "episode"))
        return sorted(wins, key=lambda win: len(win.actions))[:MAX_WINS]

    def approved_elsewhere(self) -> list[Contract]:
        """Return the Contracts that were approved on other tasks."""
        stacks = [c.body for c in store.candidates.approved(self.db) if c.task != self.base.task]
        return [c for stack in stacks for c in stack.components if isinstance(c, Contract)]
