"""Rollouts on ALFWorld, beside two baselines and llama.cpp's own limit; and envlab's own cost."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from envlab.bench import _overhead
from envlab.bench._native_server import NativeServer
from envlab.bench._plain import Plain
from envlab.bench._tools import WITHOUT_FLASH, Tools
from envlab.core.paths import expanded
from envlab.llm.engine import Engine
from envlab.llm.model import Model
from envlab.llm.models import Models
from envlab.llm.native import Logits
from envlab.llm.prefixes import Wanted
from envlab.recipe.loading import load_recipe
from envlab.recipe.recipe import Recipe
from envlab.rollout.job import Job
from envlab.session import runners

THINK = 32
CONTEXT = 3072
TRIAL_STEPS = 6  # on which a server's options are chosen
PLAIN_ROLLOUTS = 2  # it plays one after another, so more would only repeat its figure
SERVERS = (f"--no-kv-unified {WITHOUT_FLASH}", "--kv-unified -fa on -ub 64")


@dataclass(frozen=True)
class TimedPlay:
    steps: int
    seconds: float
    tokens: int  # computed

    @property
    def speed(self) -> float:
        return self.steps / self.seconds


def run(
    data: Path | None,
    say: Callable[[str], None],
    games: int = 1,
    rollouts: int = 8,
    steps: int = 30,
    thinking_steps: int = 2,
    model: str = "smollm2-360m",
    servers: Sequence[str] = SERVERS,
    tools: str | None = None,
) -> dict[str, float]:
    """Play the same games in each way. Of the `servers`' options, the fastest count."""
    changes = [f"tasks.limit={games}", f"policy.model={model}", f"policy.context={CONTEXT}"]
    changes += [f"benchmark.data={data}"] if data else []
    programs = Tools.given(expanded(tools)) if tools else Tools.built(say)
    figures: dict[str, float] = {}
    for suffix, think, limit in (("", 0, steps), ("_thinking", THINK, thinking_steps)):
        varied = f"policy.think={think}", f"tasks.max_steps={limit}"
        recipe = load_recipe("alfworld-small", [*changes, *varied])
        found = _compare(recipe, rollouts, programs, servers, say)
        figures |= {name + suffix: value for name, value in found.items()}
    say("envlab's own work")
    return figures | _overhead.measure()


def _compare(
    recipe: Recipe, rollouts: int, tools: Tools, servers: Sequence[str], say: Callable[[str], None]
) -> dict[str, float]:
    def play(name: str, model: Model, count: int = rollouts) -> TimedPlay:
        played = _play(recipe, count, model)
        say(f"{name}, {recipe.policy.think} free tokens a step: {played.speed:.2f} steps a second")
        return played

    policy = recipe.policy
    asked = _noted(engine := Engine(policy))
    ours = play("envlab", engine)
    depths = [depth for added in _distinct(asked) for depth in added]
    plain = play("create_completion", Plain(policy), min(rollouts, PLAIN_ROLLOUTS))
    flags = _fastest(recipe, rollouts, tools, servers)
    server = play(f"llama-server {flags}", NativeServer(policy, tools, rollouts, flags)).speed
    figures = {
        "steps_per_s": ours.speed,
        "plain_steps_per_s": plain.speed,
        "server_steps_per_s": server,
        "speedup": ours.speed / plain.speed,
        "speedup_server": ours.speed / server,
        "token_overhead": ours.tokens / len(depths),
    }
    if not policy.think:  # a free token cannot be computed in a full batch
        price = ours.seconds / len(depths)
        depth = sum(depths) // len(depths)
        figures |= {
            "of_limit": tools.token_seconds(policy, 0) / price,
            "of_limit_at_depth": tools.token_seconds(policy, depth) / price,
            "depth": depth,
        }
    return figures


def _fastest(recipe: Recipe, rollouts: int, tools: Tools, servers: Sequence[str]) -> str:
    """Return the server's options that play the first steps fastest."""

    def speed(flags: str) -> float:
        return _play(short, rollouts, NativeServer(recipe.policy, tools, rollouts, flags)).speed

    steps = min(TRIAL_STEPS, recipe.tasks.max_steps or TRIAL_STEPS)
    short = recipe.model_copy(
        update={"tasks": recipe.tasks.model_copy(update={"max_steps": steps})}
    )
    return max(servers, key=speed) if len(servers) > 1 else servers[0]


def _noted(engine: Engine) -> set[tuple[int, ...]]:
    """Return a set that gains each list of tokens whose logits the engine is asked for."""
    asked = set[tuple[int, ...]]()
    advance = engine.prefixes.advance

    def noting(wanted: list[Wanted]) -> list[Logits | None]:
        asked.update(tuple(prompt.tokens) for prompt in wanted)
        return advance(wanted)

    engine.prefixes.advance = noting  # type: ignore[method-assign]
    return asked


def _play(recipe: Recipe, rollouts: int, model: Model) -> TimedPlay:
    """Play each game's rollouts, and close the model. Loading is not timed."""
    with closing(Models(recipe.policy)) as models, ExitStack() as stack:
        models.provide(recipe.policy, model)
        benchmarks = stack.enter_context(recipe.benchmarks())
        bases = [recipe.bare(task) for task in recipe.training_tasks(benchmarks)]
        with ExitStack() as held:  # starts a worker for each rollout
            for _ in range(min(rollouts, model.parallel)):
                env = held.enter_context(benchmarks.lease(bases[0].benchmark, fresh=True))
                env.require([bases[0].task])
        runner = runners.runner(recipe, benchmarks, models)
        began = time.monotonic()
        steps = 0
        for base in bases:
            for rollout in runner.run(base, list(range(rollouts)), Job()):
                assert not rollout.episode.error, rollout.episode.error
                steps += len(rollout.episode.steps)
        return TimedPlay(steps, time.monotonic() - began, model.tokens)


def _distinct(sequences: set[tuple[int, ...]]) -> Iterator[range]:
    """Yield the positions that each sequence adds to the prefix tree of those before it."""
    before: tuple[int, ...] = ()
    for tokens in sorted(sequences):
        pairs = enumerate(zip(before, tokens, strict=False))
        yield range(next((n for n, (a, b) in pairs if a != b), len(before)), len(tokens))
        before = tokens
