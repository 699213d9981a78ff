"""The functions that `envlab` exports, and its `Session`."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envlab import store
from envlab.core.boundary import Misfit, checked_action
from envlab.core.errors import EnvlabError, InputError
from envlab.core.paths import expanded
from envlab.core.records import Action
from envlab.harness import game
from envlab.harness.files import validate
from envlab.harness.game import Episode
from envlab.harness.stack import Stack
from envlab.llm.models import Models
from envlab.loop.review import auto
from envlab.recipe.recipe import Recipe
from envlab.recipe.resumption import SIZE
from envlab.rollout.job import Job
from envlab.rollout.turn import PolicyFunction, seed_of
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from envlab.scoring.contrast import Basis
from envlab.scoring.measuring import measurement
from envlab.scoring.results import comparison
from envlab.service import sources
from envlab.service.client import Client
from envlab.service.readable import readable
from envlab.service.scheduler import Scheduler
from envlab.service.sources import Source
from envlab.service.status import Pace
from envlab.session import comparing, judging, runners, session
from envlab.session.session import PlainApprover, as_dict, typed

if TYPE_CHECKING:
    import gymnasium
    import pandas


class Session(session.OpenSession):
    """Opens the session at `path`, or begins one from `recipe`. Others can read it meanwhile."""

    def __init__(
        self,
        path: str | Path,
        recipe: Recipe | None = None,
        *,
        policy: PolicyFunction | None = None,
    ) -> None:
        self._names_model = recipe is not None and policy is None
        if recipe:  # the program that began a session still resumes it after it has grown
            recipe = recipe.with_origin(replace(recipe.origin, asked=recipe.origin.asked - {*SIZE}))
        super().__init__(path, recipe, policy=policy)
        self._scheduler = Scheduler(self, Pace.RUN)
        self._held.enter_context(readable(self._scheduler))

    def add(self, source: Source | Iterable[Source], *, antidote: str | None = None) -> list[int]:
        """Add stacks, or a Contract on every task, as candidates, and return the new ones' ids."""
        return self.bring(sources.read(source), antidote)

    def evaluate(
        self, approver: PlainApprover | None = auto, *, rounds: int | None = None
    ) -> dict[str, Any]:
        """Finish rigging, let each arm learn, and return their comparison on held-out tasks."""
        self._scheduler.evolve(rounds or self.recipe.learn.rounds)
        self._scheduler.finish(typed(approver), lambda iteration: None)
        for iteration in store.iterations.unfinished(self.db):
            raise EnvlabError(iteration.error or "Candidates wait for a decision.")
        return as_dict(comparison(self.db))

    def _function(self, db: store.Database | None) -> str | None:
        """A program that gives a recipe and no policy asks for the recipe's, whoever has played."""
        return super()._function(None if self._names_model else db)


def score(
    path: str | Path,
    recipe: Recipe | None = None,
    *,
    policy: PolicyFunction | None = None,
    held_out: bool = False,
) -> dict[str, Any]:
    """Play a session's bare tasks, and return the policy's success and its weaknesses."""

    def prepare(opened: session.OpenSession) -> None:
        opened.tasks_to_score(held_out)

    with session.OpenSession(path, recipe, policy=policy, rigs=False, prepare=prepare) as opened:
        with readable(Scheduler(opened)):
            opened.score(Job(), held_out)
        return as_dict(measurement(opened.db, held_out))


def compare(one: str | Path, other: str | Path, *, on: str | None = None) -> dict[str, Any]:
    """Return the first session's success minus the second's, paired by task."""
    basis = validate(Basis, on, "on") if on else None
    return as_dict(comparing.compare(Client(Path(one)).read, Client(Path(other)).read, basis))


def export(path: str | Path, out: str | Path, format: str | None = None) -> int:
    """Write a session's report, stacks, skills or episodes, and return how many there were."""
    from envlab.exchange import exporting

    client = Client(Path(path))
    out = expanded(out)
    return exporting.export(client.read, client.path, out, exporting.format_of(out, format)).count


def play(
    stack: Stack, actions: Iterable[Action], *, recipe: Recipe | None = None, seed: int = 0
) -> Episode:
    """Play fixed actions. `recipe` gives the benchmark's settings and the step limit."""
    recipe = recipe or _default(stack)
    with _opened([stack], recipe) as benchmarks:
        return game.play(
            stack, map(_checked, actions), benchmarks, seed=seed, max_steps=recipe.tasks.max_steps
        )


def roll_out(
    stack: Stack,
    count: int = 1,
    *,
    policy: PolicyFunction | None = None,
    recipe: Recipe | None = None,
) -> list[Episode]:
    """Return episodes of `policy`, or else of the recipe's model."""
    recipe = recipe or _default(stack)
    seeds = [seed_of(recipe.seed, n) for n in range(count)]
    with (
        _opened([stack], recipe) as benchmarks,
        closing(Models(*recipe.roles(bool(policy)))) as models,
        closing(runners.runner(recipe, benchmarks, models, policy)) as runner,
    ):
        episodes = [rollout.episode for rollout in runner.run(stack, seeds, Job())]
    return sorted(episodes, key=lambda episode: seeds.index(episode.seed))


def judge(
    stack: Stack,
    *,
    policy: PolicyFunction | None = None,
    recipe: Recipe | None = None,
    antidote: str | None = None,
    placebo: str | None = None,
) -> judging.Judgement:
    """Return the rigger's verdict on a stack. With an antidote, that is the test of its aim."""
    return judging.judge(stack, recipe or _default(stack), policy, antidote, placebo)[0]


def make_env(
    source: Stack | str | Path | Iterable[Stack | str | Path], *, recipe: Recipe | None = None
) -> "gymnasium.Env[str, str]":
    """Return an environment of stacks, stack files, a folder of them, or a session's approved."""
    from envlab.exchange.gym import StackEnv

    brought = sources.read(source)
    stacks = brought.playable()
    recipe = recipe or brought.recipe or _default(stacks[0])
    sources.require_as_approved(brought, recipe)
    benchmarks = _opened(stacks, recipe)
    return StackEnv(stacks, benchmarks, recipe.tasks.max_steps, benchmarks.close)


def read_session(path: str | Path, sql: str = "FROM episodes") -> "pandas.DataFrame":
    """Return the answer to a query, also while a run holds the session."""
    import pandas

    answer = Client(Path(path)).read(store.Database.answer, sql)
    return pandas.DataFrame(answer.rows, columns=answer.columns)


def _checked(action: Action) -> Action:
    try:
        return checked_action(action)
    except Misfit as misfit:
        raise InputError(f"An action is wrong: {misfit}.") from misfit


def _default(stack: Stack) -> Recipe:
    return Recipe(benchmark=BenchmarkSettings(name=stack.benchmark))


def _opened(stacks: Sequence[Stack], recipe: Recipe) -> Benchmarks:
    benchmarks = recipe.benchmarks()
    try:
        benchmarks.require(stacks)
    except BaseException:
        benchmarks.close()
        raise
    return benchmarks
