"""The rigger's verdict on one stack, in a session file that is thrown away."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.stack import Stack
from envlab.llm.models import Models
from envlab.recipe.recipe import Recipe
from envlab.rigger.designers.controls import Backplay
from envlab.rigger.hints import hints
from envlab.rigger.objective import Objective
from envlab.rigger.rigger import Rigger
from envlab.rollout.job import Job
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import PolicyFunction
from envlab.runtime.held_out import require_training
from envlab.session import parts
from envlab.store import Card, Database, Purpose, Verdict
from envlab.store.candidates import Proposal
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
    support, objective = _asked(recipe, antidote, placebo)
    policy = policy or parts.policy_function(recipe)
    with ExitStack() as held:
        benchmarks = held.enter_context(recipe.benchmarks())
        require_training(stack, benchmarks)
        benchmarks.require([stack])
        task = benchmarks.task(stack.benchmark, stack.task)
        limit = recipe.tasks.max_steps or benchmarks.about(stack.benchmark).max_steps
        objective.require(1.0 if policy else recipe.policy.temperature, limit)
        models = held.enter_context(closing(Models(*([] if policy else [recipe.policy]))))
        runner = held.enter_context(closing(parts.runner(recipe, benchmarks, models, policy)))
        folder = held.enter_context(tempfile.TemporaryDirectory())
        db = held.enter_context(closing(Database(Path(folder, "judge.duckdb"), create=True)))
        sampler, base = Sampler(db, benchmarks, runner, recipe.seed, Job()), stack.bare()
        own = store.iterations.begin(db, NewIteration(base=base, kind=task.kind), 1)
        proposal = Proposal("manual", [stack], 0, "", support)
        number = store.candidates.propose(db, own, 1, "person", proposal)

        def rigger() -> Rigger:  # a new one reads the episodes afresh
            iteration = store.iterations.get(db, own)
            return Rigger(db, iteration, sampler, objective, Backplay(), [], recipe.tasks.max_steps)

        if objective.relative:
            sampler.sample(base, objective.judge_base, Purpose.BASELINE)
        elif any(p.code == Verdict.NO_EFFECT for p in rigger().check(stack).problems):
            sampler.at_least(base, REACHING, Purpose.BASELINE)
        rigger().validate(for_review=False)
        card = store.cards.get(db, number)
        assert card.verdict and card.detail
        return Judgement(card.verdict, store.episodes.count(db), card.detail), card


def _asked(recipe: Recipe, antidote: str | None, placebo: str | None) -> tuple[Support, Objective]:
    # Nothing is learned here, so the known solution may always serve the checks.
    settings = recipe.rigger.model_copy(update={"use_solutions": True})
    if antidote is None:
        if placebo is not None or settings.objective == "aimed":
            raise InputError("A test of aim needs an antidote: one line of advice for the policy.")
        return Support(), Objective(settings)
    aimed = settings.model_copy(update={"objective": "aimed"})
    return Support(**dict(hints(antidote, placebo or ""))), Objective(aimed)
