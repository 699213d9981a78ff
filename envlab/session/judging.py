"""The rigger's verdict on one stack, in a session file that is thrown away."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.llm.models import Models
from envlab.loop import round
from envlab.loop.hints import hints
from envlab.loop.parts import Parts
from envlab.loop.task_run import TaskRun
from envlab.loop.workbench import Workbench
from envlab.recipe.own_parts import OwnParts
from envlab.recipe.recipe import Recipe
from envlab.rollout.job import Job
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import PolicyFunction
from envlab.runtime.held_out import require_training
from envlab.session import runners
from envlab.store import Card, Database, Purpose, Verdict
from envlab.store.candidates import PERSON, Proposal
from envlab.store.iterations import NewIteration
from envlab.store.support import Support

REACHING = 2  # episodes of the policy, which may reach a Contract that no random walk does


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    rollouts: int  # all that it took
    detail: str


def judge(
    stack: Stack,
    recipe: Recipe,
    policy: PolicyFunction | None,
    antidote: str | None,
    placebo: str | None,
) -> tuple[Judgement, Card]:
    """Validate a stack as the rigger does. With an antidote, the objective is `aimed`."""
    parts = _parts(recipe, antidote, placebo)
    support = Support()
    if antidote is not None:
        support = Support(**dict(hints(antidote, placebo or "")))
    policy = policy or runners.policy_function(recipe)
    with ExitStack() as held:
        benchmarks = held.enter_context(recipe.benchmarks())
        require_training(stack, benchmarks)
        benchmarks.require([stack])
        limit = recipe.tasks.max_steps or benchmarks.about(stack.benchmark).max_steps
        parts.objective.require(1.0 if policy else recipe.policy.temperature, limit)
        models = held.enter_context(closing(Models(*recipe.roles(bool(policy), rigs=False))))
        runner = held.enter_context(closing(runners.runner(recipe, benchmarks, models, policy)))
        folder = held.enter_context(tempfile.TemporaryDirectory())
        db = held.enter_context(closing(Database(Path(folder, "judge.duckdb"), create=True)))
        bench = Workbench(
            experiment=parts.experiment,
            models=models,
            sampler=Sampler(db, benchmarks, runner, recipe.seed, Job()),
            recipe_teachers=parts.teachers,
            teachers_hash=lambda: "",
            width=lambda: 1,
        )
        card = _judged(Proposal([stack], "", way="manual", support=support), bench, parts)
        assert card.verdict and card.detail
        return Judgement(card.verdict, store.episodes.count(db), card.detail), card


def _judged(proposal: Proposal, bench: Workbench, parts: Parts) -> Card:
    db = bench.db
    [stack] = proposal.variants
    kind = bench.sampler.benchmarks.task(stack.benchmark, stack.task).kind
    number = store.iterations.begin(db, NewIteration(base=stack.bare(), kind=kind), max_attempts=1)
    candidate = store.candidates.propose(db, number, 1, PERSON, proposal)
    iteration = store.iterations.get(db, number)
    problems = TaskRun(bench, iteration).check(stack).problems
    if any(problem.code == Verdict.NO_EFFECT for problem in problems):
        bench.sampler.at_least(stack.bare(), REACHING, Purpose.BASELINE)
    rigging = replace(parts.rigging_by_hand(), reviewed=False)
    round.check_and_judge(TaskRun(bench, iteration), rigging)
    return store.cards.get(db, candidate)


def _parts(recipe: Recipe, antidote: str | None, placebo: str | None) -> Parts:
    """Nothing is learned here, so the known solution may always serve the checks."""
    rigger = recipe.rigger.model_copy(update={"use_solutions": True})
    if antidote is not None:
        rigger = rigger.model_copy(update={"objective": "aimed", "options": {}})
    parts = OwnParts(recipe).unchecked(recipe.model_copy(update={"rigger": rigger}))
    if antidote is None and (placebo is not None or parts.objective.needs_antidote):
        raise InputError("A test of aim needs an antidote: one line of advice for the policy.")
    return parts
