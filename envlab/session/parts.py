"""Functions that build a runner, a rigger or a learner as a recipe describes it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from envlab.harness.library import read_contract
from envlab.harness.stack import Stack
from envlab.learn.demonstrations import Demonstrations
from envlab.learn.skills.learner import SkillLearner
from envlab.learn.weights.base import Base
from envlab.learn.weights.grpo import GrpoLearner
from envlab.learn.weights.imitation import ImitationLearner
from envlab.llm.models import Models
from envlab.recipe import requirements
from envlab.recipe.origin import RecipeOrigin
from envlab.recipe.recipe import Recipe
from envlab.rigger.correction import Correction
from envlab.rigger.designers.agent import AgentDesigner
from envlab.rigger.designers.controls import Backplay, Random
from envlab.rigger.designers.conversation import DesignerModel
from envlab.rigger.designers.model import ModelDesigner
from envlab.rigger.designers.request import Designer
from envlab.rigger.objective import Objective
from envlab.rigger.rigger import Rigger
from envlab.rigger.teacher import Teacher
from envlab.rollout.cluster import RayRunner
from envlab.rollout.cores import Cores
from envlab.rollout.examples import Examples
from envlab.rollout.function import load
from envlab.rollout.function_identity import name_of
from envlab.rollout.policies import Policies
from envlab.rollout.policy import ModelPolicy
from envlab.rollout.runner import Runner, ThreadRunner
from envlab.rollout.sampler import Sampler
from envlab.rollout.turn import FunctionPolicy, PolicyFunction
from envlab.runtime.benchmarks import Benchmarks
from envlab.store import Arm, Database, Iteration, Phase

MAX_PARTNERS = 200  # for each benchmark
TASK_WIDTH = 4  # rollouts that one task typically has in flight


def runner(
    recipe: Recipe,
    benchmarks: Benchmarks,
    models: Models,
    function: PolicyFunction | None = None,
    hash_of: Callable[[PolicyFunction], str] = name_of,
) -> Runner:
    """Build what plays episodes: threads here, or Ray.

    `function` acts in place of the model. Where episodes are kept, `hash_of` tells it from others.
    """
    function = function or policy_function(recipe)
    own = FunctionPolicy(function, hash_of(function)) if function else None
    rigged = set() if function else {task.id for task in recipe.training_tasks(benchmarks)}
    policies = Policies(recipe.policy, recipe.skills.embedder, models, benchmarks, rigged, own)
    if recipe.cluster and not function:
        limit = benchmarks.about(recipe.benchmark.name).parallel
        return RayRunner(recipe.cluster, policies, partial(_worker_runner, recipe), limit)
    if function or recipe.policy.url:
        cores = Cores(total := os.cpu_count() or 1, total)
    else:
        from envlab.llm import devices  # loads llama.cpp

        used = 0 if devices.gpus() else devices.threads(recipe.policy.threads)
        cores = Cores(devices.cores(), devices.cores() - used)
    return ThreadRunner(policies, benchmarks, recipe.tasks.max_steps, cores)


def policy_function(recipe: Recipe) -> PolicyFunction | None:
    """Load the function that the recipe names as its policy, if it names one."""
    return load(recipe.policy.function) if recipe.policy.function else None


def tasks_at_once(recipe: Recipe, models: Models, benchmarks: Benchmarks, runner: Runner) -> int:
    """Return how many tasks to work on together. On a CPU, more would delay the first review."""
    if models.swaps:
        return 1
    if recipe.corrects:  # each task has one rollout in flight
        limit = benchmarks.about(recipe.benchmark.name).parallel
        return recipe.rigger.parallel_tasks or min(runner.parallel, limit)
    fitting = runner.parallel // TASK_WIDTH if runner.parallel > 2 * TASK_WIDTH else 1
    return recipe.rigger.parallel_tasks or fitting


def rigger(
    recipe: Recipe, models: Models, iteration: Iteration, sampler: Sampler
) -> Rigger | Correction:
    """Build the rigger for an iteration's current phase."""
    if recipe.corrects and iteration.phase is Phase.OBSERVE and not iteration.imported:
        assert isinstance(sampler.runner, ThreadRunner)
        new = partial(teacher, recipe, models, sampler, iteration.control)
        return Correction(iteration, sampler, sampler.runner, new, recipe.teacher)
    attempt = iteration.attempts + 1 if iteration.phase is Phase.WRITE else iteration.attempts
    model = DesignerModel(sampler.db, models, recipe.designer, sampler.job, iteration.id, attempt)
    named = None if iteration.control else recipe.designer.contract
    drawing = Random(read_contract(Path(named)) if named else None)
    agent = AgentDesigner(model, sampler, recipe.tasks.max_steps)
    designers: list[Designer] = [ModelDesigner(model), agent, Backplay(), drawing]
    kind = iteration.control or recipe.designer.kind
    designer = next((d for d in designers if d.name == kind), Backplay())  # for a person's stack
    partners = _partners(recipe, sampler.benchmarks) if "chain" in recipe.designer.ways else []
    objective = Objective(recipe.rigger)
    return Rigger(
        sampler.db, iteration, sampler, objective, designer, partners, recipe.tasks.max_steps
    )


def teacher(recipe: Recipe, models: Models, sampler: Sampler, control: Arm | None) -> Teacher:
    """Build a teacher for an arm: `harnessed`, or the one that `control` names."""
    settings, model = recipe.teacher, None
    if "model" in recipe.teachers:
        model = ModelPolicy(settings, models, Examples(sampler.benchmarks, settings.examples))
    return Teacher(recipe.teachers, sampler, control, model, settings.tries, recipe.tasks.max_steps)


def weight_learners(
    recipe: Recipe, models: Models, width: Callable[[], int]
) -> tuple[ImitationLearner, GrpoLearner]:
    """Build both learners of a LoRA, or raise `InputError` if the policy cannot be trained."""

    def demonstrations(sampler: Sampler) -> Demonstrations:
        teach = partial(teacher, recipe, models)
        return Demonstrations(sampler, teach, recipe.rigger.use_solutions, width())

    weights = requirements.fetch_for_training(recipe, lambda *progress: None)
    base = Base(weights, recipe.policy, recipe.train, models.unload)
    advantage = recipe.train.advantage or ("step" if recipe.learn.imitates else "episode")
    imitation = ImitationLearner(base, recipe.imitation, demonstrations)
    return imitation, GrpoLearner(base, by_step=advantage == "step")


def skill_learner(recipe: Recipe, models: Models, db: Database) -> SkillLearner:
    """Build the skill learner, or raise `InputError` if its embedder does not load."""
    embed = partial(models.embed, recipe.skills.embedder)
    embed("It loads.")
    return SkillLearner(
        db, recipe.skills, partial(DesignerModel, db, models, recipe.designer), embed
    )


def _worker_runner(recipe: Recipe) -> Runner:
    local = recipe.model_copy(update={"cluster": None}).with_origin(RecipeOrigin())  # it is trusted
    return runner(local, local.benchmarks(), Models(*local.roles()))


def _partners(recipe: Recipe, benchmarks: Benchmarks) -> list[Stack]:
    partners = [recipe.bare(task) for task in recipe.training_tasks(benchmarks)]
    for other in recipe.chained:
        tasks = benchmarks.tasks(other.name).values()
        training = [task.id for task in tasks if not task.held_out][:MAX_PARTNERS]
        sound = benchmarks.sound(other.name, training)
        partners += [Stack(benchmark=other.name, task=task) for task in sound]
    return partners
