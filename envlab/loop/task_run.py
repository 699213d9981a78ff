"""One task as a proposer and a criterion see it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from envlab import store
from envlab.core.records import Action
from envlab.harness.game import Episode
from envlab.harness.stack import Stack, Stage
from envlab.loop import checks
from envlab.loop.probes import Prober, solution_of
from envlab.loop.search import Tested
from envlab.loop.workbench import Workbench
from envlab.rollout.sampler import Judge, Results, Sampler, enough
from envlab.rollout.turn import seed_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.scoring import weaknesses
from envlab.scoring.weaknesses import Finding
from envlab.store import (
    Candidate,
    Closure,
    Database,
    Diagnosis,
    Iteration,
    Label,
    Links,
    Purpose,
    Report,
    Verdict,
)
from envlab.store.support import Support

OWN_WINS = 3  # of the policy, that `wins` offers
REPLAYED = 3  # episodes of the policy, that the free checks play through a stack
NO_STEP_LIMIT = 10**4


@dataclass(frozen=True)
class Evidence:
    """What observing a task has shown."""

    # On the task as it stands: `too_hard`, `too_easy`, `undecided` or `accept`.
    verdict: Verdict
    # If this is set, nothing is proposed for the task. With `accept`, it is learned as it stands.
    closed: Closure | None = None
    diagnosis: Diagnosis | None = None
    # A teacher's labels for the episodes that were observed, by the episode's id.
    labels: dict[int, list[Label]] = field(default_factory=dict)
    # Who played those episodes, if it was not the policy.
    player: str | None = None

    @property
    def too_hard(self) -> bool:
        return self.verdict is Verdict.TOO_HARD


@dataclass
class TaskRun:
    """The rigger's work on one training task, as the session holds it at the start of a step.

    `base` is the stack to build on, `episodes` shows how the policy plays it, and `play` plays
    more. Every episode is stored as it ends, and is reused if the step has to be done again.
    """

    bench: Workbench
    iteration: Iteration

    @property
    def db(self) -> Database:
        return self.bench.db

    @property
    def sampler(self) -> Sampler:
        """Plays the policy as it is in this round."""
        return self.bench.sampler

    @property
    def benchmarks(self) -> Benchmarks:
        return self.bench.sampler.benchmarks

    @cached_property
    def base(self) -> Stack:
        """The bare task, or a stack that was approved for it earlier."""
        return store.stacks.load(self.db, self.iteration.base)

    @cached_property
    def episodes(self) -> dict[int, Episode]:
        """The episodes that were observed on the base, by id, without those that had an error."""
        iteration = self.iteration
        baseline = store.episodes.of_rigging(
            self.db, self.sampler.policy.hash, bases=[iteration.base], iterations=[]
        )
        supervised = store.episodes.supervised(self.db, iteration.id)
        observed = [episode for episode in supervised if not episode.error] or baseline
        return {episode.id: store.episodes.load(self.db, episode.id) for episode in observed}

    @cached_property
    def findings(self) -> list[Finding]:
        """The weaknesses that code finds in `episodes`, the most widespread first."""
        return weaknesses.telling(weaknesses.findings(self.episodes))

    @cached_property
    def candidates(self) -> list[Candidate]:
        """All that was proposed for the base, oldest first, with verdicts and decisions."""
        return store.candidates.of_iteration(self.db, self.iteration.id)

    @property
    def pending(self) -> Candidate | None:
        """The candidate that is to be judged next."""
        return next((c for c in self.candidates if c.verdict is None), None)

    @cached_property
    def support(self) -> Support:
        """What its proposer gave with the pending candidate."""
        assert self.pending
        return store.support.of_candidate(self.db, self.iteration.id, self.pending.id)

    @cached_property
    def tested(self) -> dict[str, Tested]:
        """The stacks that have a verdict, by hash."""
        found = {}
        for candidate in self.candidates:
            trials = candidate.trials if candidate.verdict else ()
            for trial in trials:
                if trial.verdict is not Verdict.DUPLICATE:
                    found[trial.stack] = Tested(
                        stack=store.stacks.load(self.db, trial.stack),
                        verdict=trial.verdict,
                        win=self._shortest_win(candidate, trial.stack),
                        antidote=trial.aim.antidote if trial.aim else None,
                    )
        return found

    @property
    def seed(self) -> int:
        """For a proposer's random choices. It is new for each attempt, and the same on resuming."""
        iteration = self.iteration
        return seed_of(self.sampler.seed, iteration.base, iteration.round, iteration.attempts)

    def play(self, stack: Stack, count: int) -> list[Episode]:
        """Have the policy play a stack, and return at least `count` episodes without an error.

        The stack is the base, or the one that is being judged. Episodes that are stored count.
        """
        _, results = self.sample(stack, enough(count))
        return [store.episodes.load(self.db, result.id) for result in results]

    def sample(self, stack: Stack, judge: Judge) -> tuple[Verdict, Results]:
        """Like `play`, but until `judge` gives a verdict in place of a number of further ones."""
        candidate = self.pending
        if candidate is None or stack == self.base:
            links = Links(iteration=self.iteration.id)
            return self.sampler.sample(stack, judge, Purpose.BASELINE, links)

        def judge_when_asked_for(results: Results) -> Verdict | int:
            missing = candidate.at_least - len(results)  # a person has asked for more
            return missing if missing > 0 else judge(results)

        links = Links(iteration=self.iteration.id, candidate=candidate.id)
        return self.sampler.sample(stack, judge_when_asked_for, Purpose.VALIDATION, links)

    def wins(self) -> list[Stage]:
        """Return whole wins of the base, shortest first, each as a Stage of all its actions.

        They are the policy's own, and the known solution if `rigger.use_solutions` allows it.
        """
        wins = self._own_wins()
        solution = self._solution(self.base)
        prober = Prober(self.base, self.benchmarks, NO_STEP_LIMIT)
        if solution and (proved := prober.prove([solution])):
            passed = tuple(step.sent for step in proved.steps if step.blocked is None)
            wins.append(Stage(actions=passed, origin="solution"))
        unique = {tuple(action.key for action in win.actions): win for win in reversed(wins)}
        return sorted(unique.values(), key=lambda win: (len(win.actions), win.origin))

    def check(
        self,
        stack: Stack,
        paths: Sequence[Sequence[Action]] = (),
        tried: Collection[str] | None = None,
    ) -> Report:
        """Run the free checks, which need no model, with all that is known of the task.

        `paths` are further actions to try through the stack. `tried` holds the hashes that make
        it a duplicate, which by default are those of `tested`.
        """
        staged = self.base.staged_actions()
        wins = [[*staged, *win.actions] for win in self.wins()]
        solution = self._solution(stack)
        if solution and solution not in wins:
            wins.append(solution)
        return checks.check(
            stack,
            self.benchmarks,
            self.bench.max_steps,
            wins=wins,
            paths=paths,
            recorded=dict(list(self.episodes.items())[:REPLAYED]),
            tried=self.tested if tried is None else tried,
        )

    def _solution(self, stack: Stack) -> list[Action] | None:
        if not self.bench.experiment.rigger.use_solutions:
            return None
        return solution_of(stack, self.benchmarks)

    def _shortest_win(self, candidate: Candidate, stack: str) -> Episode | None:
        played = store.episodes.of_candidate(self.db, candidate.id, stack)
        wins = [episode for episode in played if episode.outcome == "won"]
        if not wins:
            return None
        shortest = min(wins, key=lambda episode: episode.length)
        return store.episodes.load(self.db, shortest.id)

    def _own_wins(self) -> list[Stage]:
        """Return the policy's shortest wins on the base, as they were or after Stages."""
        shortest = store.episodes.shortest_wins(self.db, self.iteration.id)
        of_candidates = [store.episodes.load(self.db, episode.id) for episode in shortest]
        wins = []
        for episode in [*self.episodes.values(), *of_candidates]:
            added = episode.stack.components[len(self.base.components) :]
            stages = [component for component in added if isinstance(component, Stage)]
            if episode.outcome != "won" or episode.stack != self.base.wrap(*stages):
                continue
            staged = [action for stage in stages for action in stage.actions]
            own = [step.sent for step in episode.steps if step.blocked is None and not step.refused]
            is_helped = any(stage.origin == "solution" for stage in stages)
            wins.append(
                Stage(actions=(*staged, *own), origin="solution" if is_helped else "episode")
            )
        return sorted(wins, key=lambda win: len(win.actions))[:OWN_WINS]
