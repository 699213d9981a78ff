"""The rigger's work with a teacher: a Stage at the policy's own mistake, proved by replay."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from envlab import store
from envlab.core.errors import BenchmarkError, ModelError, fault_of
from envlab.core.records import Action
from envlab.core.text import counted
from envlab.harness.game import Episode, Game, begin, blamed
from envlab.harness.stack import Stack, Stage
from envlab.rigger.mistakes import FACTS, Mistake, Supervisor
from envlab.rigger.probes import options_of
from envlab.rigger.settings import TeacherSettings
from envlab.rigger.teacher import Teacher
from envlab.rollout.runner import ThreadRunner
from envlab.rollout.sampler import PATIENCE, Sampler
from envlab.rollout.turn import seed_of
from envlab.store import (
    Closure,
    Diagnosis,
    Iteration,
    Label,
    Links,
    Proof,
    Purpose,
    Report,
    Rollout,
    Trial,
    Verdict,
)
from envlab.store.candidates import MISTAKE, Proposal
from envlab.store.episodes import RANDOM_POLICY, TEACHER_POLICY


@dataclass(frozen=True)
class Watched:
    id: int
    episode: Episode
    supervisor: Supervisor


@dataclass
class Correction:
    """Does all phases of an iteration at once. A control's mistakes are those of a random walk."""

    iteration: Iteration
    sampler: Sampler
    runner: ThreadRunner
    teacher: Callable[[], Teacher]  # a new one knows of the newest wins
    settings: TeacherSettings

    @cached_property
    def base(self) -> Stack:
        return store.stacks.load(self.sampler.db, self.iteration.base)

    def advance(self) -> None:
        """Play the task, let a teacher go on from the mistake, and store it all in one write."""
        watched = self._observe()
        first, db = watched[0], self.sampler.db
        if mistake := first.supervisor.mistake(first.episode):
            played = (step.sent for step in first.episode.steps[: mistake.kept] if not step.refused)
            stack = self.base.wrap(Stage(actions=tuple(played), origin="episode"))
            with self.runner.core(stack):
                proof, labels = first.supervisor.teacher.play(stack, first.episode.seed)
            if proof.error_source in (BenchmarkError.source, ModelError.source):
                raise fault_of(proof)
        with db.transaction():
            for one in watched:
                store.labels.save(db, one.id, one.supervisor.labels)
            if mistake:
                fact, cites = f"It {FACTS[mistake.kind]}.", ((first.id, mistake.step),)
                diagnosis = Diagnosis(mistake.weakness, "", fact, cites)
                store.designer.save_diagnosis(db, self.iteration.id, diagnosis)
            if mistake and proof.outcome == "won":
                self._propose(first, mistake, proof, labels)
                self._end(Verdict.TOO_HARD, None)
            elif watched[-1].episode.outcome == "won":
                self._end(Verdict.ACCEPT, Closure.WON)
            else:
                self._end(Verdict.TOO_HARD, Closure.NO_TEACHER)

    def _observe(self) -> list[Watched]:
        """Return the labelled episodes: one, or else a loss and the win that became its teacher."""
        watched = []
        for attempt in range(self.settings.tries):
            seed = seed_of(self.sampler.seed, self.base.hash, self.iteration.ordinal, attempt)
            watched.append(last := self._episode(seed))
            if last.supervisor.labels:
                return [last]
            if last.episode.outcome == "won":
                return [self._again(one.id, one.episode) for one in [*watched[:-1][:1], last]]
        return watched

    def _episode(self, seed: int) -> Watched:
        sampler = self.sampler
        for stored in store.episodes.supervised(sampler.db, self.iteration.id):
            if stored.seed == seed:
                return self._again(stored.id, store.episodes.load(sampler.db, stored.id))
        for _ in range(PATIENCE):
            rollout = self._roll_out(seed, supervisor := self._supervisor())
            number = sampler.save(rollout, Purpose.SUPERVISED, Links(iteration=self.iteration.id))
            if not rollout.episode.error:
                return Watched(number, rollout.episode, supervisor)
        raise fault_of(rollout.episode)

    def _roll_out(self, seed: int, supervisor: Supervisor) -> Rollout:
        if self.iteration.control:
            rng = random.Random(seed)
            walk = self._play(seed, supervisor, lambda game: rng.choice(options_of(game)))
            return Rollout(walk, RANDOM_POLICY)
        job, knowledge = self.sampler.job, self.sampler.knowledge
        [rollout] = self.runner.run(self.base, [seed], job, knowledge, supervisor.stops)
        return rollout

    def _again(self, number: int, episode: Episode) -> Watched:
        """Watch a stored episode by replaying it."""
        actions, supervisor = iter(episode.sent), self._supervisor()
        if (again := self._play(episode.seed, supervisor, lambda game: next(actions, None))).error:
            raise fault_of(again)
        return Watched(number, episode, supervisor)

    def _play(
        self, seed: int, supervisor: Supervisor, choose: Callable[[Game], Action | None]
    ) -> Episode:
        episode, runner = Episode(self.base, seed), self.runner
        with (
            runner.core(self.base),
            blamed(episode),
            begin(episode, runner.source, runner.max_steps) as game,
        ):
            while not (game.over or supervisor.stops(game)) and (action := choose(game)):
                self.sampler.job.watch(episode)
                game.step(action)
            game.finish()
        return episode

    def _supervisor(self) -> Supervisor:
        return Supervisor(self.teacher(), self.settings.patience)

    def _propose(self, own: Watched, mistake: Mistake, proof: Episode, labels: list[Label]) -> None:
        db, iteration, stack = self.sampler.db, self.iteration, proof.stack
        why = f"Cut from episode {own.id}, after step {mistake.kept}."
        proposal = Proposal(MISTAKE, [stack], 0, why)
        number = store.candidates.propose(db, iteration.id, 1, "teacher", proposal)
        links = Links(iteration=iteration.id, candidate=number)
        shown = self.sampler.save(Rollout(proof, TEACHER_POLICY), Purpose.TRAINING, links)
        store.labels.save(db, shown, labels)
        trial = Trial(stack=stack.hash, verdict=Verdict.ACCEPT, wins=0, n=0)
        detail = f"The teacher wins from there in {counted(len(proof.steps), 'step')}."
        store.candidates.judge(
            db, number, [trial], Report(proof=Proof(proof.sent, proof.seed)), detail
        )

    def _end(self, baseline: Verdict, closed: Closure | None) -> None:
        policy = RANDOM_POLICY if self.iteration.control else self.sampler.policy.hash
        db, number = self.sampler.db, self.iteration.id
        store.iterations.update(db, number, policy=policy, baseline=baseline, closed=closed)
