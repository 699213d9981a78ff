"""Plays a task under a teacher's eye, until an episode has labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from envlab import store
from envlab.harness.game import Actor, Episode, Game, Observer, in_order, run, sound
from envlab.harness.stack import Stack
from envlab.loop.probes import at_random
from envlab.loop.task_run import TaskRun
from envlab.proposers._supervisor import Supervisor
from envlab.rollout.runner import ThreadRunner
from envlab.rollout.sampler import without_errors
from envlab.rollout.turn import seed_of
from envlab.store import Links, Purpose, Rollout
from envlab.store.episodes import RANDOM_POLICY


@dataclass(frozen=True)
class Watched:
    id: int
    episode: Episode
    supervisor: Supervisor


class Watching:
    """The policy plays, or else a random walk."""

    def __init__(self, task: TaskRun, *, is_random: bool = False) -> None:
        assert isinstance(task.sampler.runner, ThreadRunner)
        self.task = task
        self.is_random = is_random
        self.runner = task.sampler.runner
        self.settings = task.bench.experiment.teacher
        self._supervisors: dict[int, Supervisor] = {}  # by the seed that each has watched

    def episodes(self) -> list[Watched]:
        """Return one labelled episode, or else a loss and the win that has become its teacher.

        If no teacher knows the task and the policy never wins it, return all of its tries.
        """
        task = self.task
        losses: list[Watched] = []
        for attempt in range(self.settings.tries):
            watched = self.episode(task.base, attempt)
            if watched.supervisor.labels:
                return [watched]
            if watched.episode.outcome == "won":
                first_loss = losses[:1]
                return [self._again(shown.id, shown.episode) for shown in [*first_loss, watched]]
            losses.append(watched)
        return losses

    def episode(self, stack: Stack, attempt: int) -> Watched:
        """Return one episode of a stack, which ends at its first mistake."""
        task = self.task
        seed = seed_of(task.sampler.seed, stack.hash, task.iteration.round, attempt)
        links = Links(iteration=task.iteration.id)
        [stored] = without_errors(
            task.sampler.on_seeds(stack, [seed], Purpose.SUPERVISED, links, self._roll_out)
        )
        episode = store.episodes.load(task.db, stored.id)
        if seed not in self._supervisors:  # it was played before the run was resumed
            return self._again(stored.id, episode)
        return Watched(stored.id, episode, self._supervisors[seed])

    def _roll_out(self, stack: Stack, seeds: list[int]) -> Iterator[Rollout]:
        sampler = self.task.sampler
        for seed in seeds:
            supervisor = self._supervisors[seed] = self._supervisor()
            if self.is_random:
                walk = self._play(Episode(stack, seed), at_random(seed), supervisor)
                yield Rollout(walk, policy=RANDOM_POLICY)
            else:
                observers = [supervisor.stops]
                yield from self.runner.run(stack, [seed], sampler.job, sampler.knowledge, observers)

    def _again(self, number: int, episode: Episode) -> Watched:
        """Watch a stored episode by replaying it."""
        supervisor = self._supervisor()
        sound(self._play(Episode(episode.stack, episode.seed), in_order(episode.sent), supervisor))
        return Watched(number, episode, supervisor)

    def _play(self, episode: Episode, actor: Actor, supervisor: Supervisor) -> Episode:
        task = self.task
        observers: list[Observer] = [supervisor.stops, partial(_show, task)]
        with self.runner.core(task.base):
            limit = task.bench.max_steps
            return run(episode, task.benchmarks, actor, max_steps=limit, observers=observers)

    def _supervisor(self) -> Supervisor:
        teachers = self.task.bench.teachers(self.task.iteration.control)
        return Supervisor(teachers, self.settings.patience)


def _show(task: TaskRun, game: Game) -> None:
    task.sampler.job.watch(game.episode)
