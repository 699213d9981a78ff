"""Worked examples for the prompt: known solutions of other training tasks."""

import threading
from collections.abc import Collection
from itertools import islice

from envlab.harness.game import Episode, begin, play
from envlab.harness.layer import Source
from envlab.harness.stack import Stack
from envlab.rollout.prompt import action_text, transcript
from envlab.runtime.benchmarks import Benchmarks


class Examples:
    """The last training tasks of the same kind, preferring those that are not being rigged."""

    def __init__(self, benchmarks: Benchmarks, count: int, avoid: Collection[str] = ()) -> None:
        self.benchmarks = benchmarks
        self.count = count
        self.avoid = avoid
        self._chosen: dict[tuple[str, str], list[str]] = {}
        self._played: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def __call__(self, benchmark: str, task: str) -> tuple[str, ...]:
        chosen = self.tasks(benchmark, task)
        with self._lock:
            for other in chosen:
                if (benchmark, other) not in self._played:
                    stack = Stack(benchmark=benchmark, task=other)
                    self._played[benchmark, other] = self._play(stack)
            return tuple(filter(None, (self._played[benchmark, other] for other in chosen)))

    def tasks(self, benchmark: str, task: str) -> list[str]:
        """Return the tasks whose solutions are the examples for a task."""
        if (benchmark, task) not in self._chosen:
            self._chosen[benchmark, task] = self._choose(benchmark, task) if self.count else []
        return self._chosen[benchmark, task]

    def _choose(self, benchmark: str, task: str) -> list[str]:
        tasks = self.benchmarks.tasks(benchmark)
        others = [t for t in reversed(tasks.values()) if not t.held_out and t.id != task]
        others.sort(key=lambda t: (t.kind != tasks[task].kind, t.id in self.avoid))
        sound = (t.id for t in others if not self.benchmarks.broken(benchmark, [t.id]))
        return list(islice(sound, self.count))

    def _play(self, stack: Stack) -> str:
        with self.benchmarks.lease(stack.benchmark) as env:
            env.reset(stack.task)
            solution = env.solution()
        episode = play(stack, solution, self.benchmarks) if solution else None
        return (
            as_transcript(episode, self.benchmarks) if episode and episode.outcome == "won" else ""
        )


def as_transcript(episode: Episode, source: Source) -> str:
    """Return an episode as a transcript, as the policy saw it."""
    with begin(Episode(episode.stack.bare(), 0), source) as game:
        free = not game.admissible()
    steps = [(action_text(step.sent, free), step.shown.text) for step in episode.steps]
    return transcript(episode.start.shown.text, steps)
