"""Rollouts on ALFWorld, beside a fair baseline in the same run; and what envlab itself costs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from envlab.bench import _overhead
from envlab.bench._plain import Plain
from envlab.harness.stack import Stack
from envlab.lab.recipe import Recipe, load_recipe
from envlab.lab.workshop import Workshop
from envlab.llm.engine import Engine
from envlab.llm.native import Logits

THINK = 32


def run(
    data: Path | None,
    say: Callable[[str], None],
    games: int = 3,
    rollouts: int = 8,
    steps: int = 8,
    thinking_steps: int = 2,
    model: str = "smollm2-360m",
) -> dict[str, float]:
    changes = [
        f"tasks.limit={games}",
        f"policy.model={model}",
        *[f"benchmark.data={data}"] * bool(data),
    ]
    figures: dict[str, float] = {}
    for suffix, think, limit in (("", 0, steps), ("_thinking", THINK, thinking_steps)):
        recipe = load_recipe(
            "alfworld-small", [*changes, f"policy.think={think}", f"tasks.max_steps={limit}"]
        )
        say(f"envlab, {think} free tokens a step")
        ours, overhead = _play(recipe, rollouts, plain=False)
        say(f"create_completion, {think} free tokens a step")
        theirs, _ = _play(recipe, rollouts, plain=True)
        figures |= {
            f"steps_per_s{suffix}": ours,
            f"plain_steps_per_s{suffix}": theirs,
            f"speedup{suffix}": ours / theirs,
            f"token_overhead{suffix}": overhead,
        }
    say("envlab's own work")
    return figures | _overhead.measure()


def _play(recipe: Recipe, rollouts: int, *, plain: bool) -> tuple[float, float]:
    """Steps a second, and tokens computed over distinct tokens. Loading is not timed."""
    with closing(Workshop(recipe)) as workshop:
        asked: set[tuple[int, ...]] = set()
        if plain:
            workshop.models.loaded[recipe.policy] = Plain(recipe.policy)
        model = workshop.models.get(recipe.policy)
        if isinstance(model, Engine):
            advance = model.prefixes.advance

            def noting(wanted: list[Sequence[int]]) -> list[Logits | None]:
                asked.update(map(tuple, wanted))
                return advance(wanted)

            model.prefixes.advance = noting  # type: ignore[method-assign]
        _start_workers(workshop, min(rollouts, model.parallel))
        began, steps = time.monotonic(), 0
        for base in workshop.bases:
            for rollout in workshop.runner.run(base, list(range(rollouts)), lambda episode: None):
                assert not rollout.episode.error, rollout.episode.error
                steps += len(rollout.episode.steps)
        return steps / (time.monotonic() - began), model.tokens / max(1, sum(_distinct(asked)))


def _start_workers(workshop: Workshop, count: int) -> None:
    if count:
        base: Stack = workshop.bases[0]
        with workshop.benchmarks.lease(base.benchmark, fresh=True) as env:
            env.require([base.task])
            _start_workers(workshop, count - 1)


def _distinct(sequences: set[tuple[int, ...]]) -> Iterator[int]:
    """The tokens that each sequence adds to the prefix tree of those before it."""
    before: tuple[int, ...] = ()
    for tokens in sorted(sequences):
        pairs = enumerate(zip(before, tokens, strict=False))
        yield len(tokens) - next((n for n, (a, b) in pairs if a != b), len(before))
        before = tokens
