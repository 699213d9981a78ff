"""What a recipe needs from this machine.

`learning` asks also for what follows rigging, and `rigs=False` only for what a score needs.
"""

from envlab.core.environment import Progress
from envlab.core.errors import EnvlabError, InputError
from envlab.llm import files, pull
from envlab.llm.models import Models
from envlab.loop.parts import Parts
from envlab.recipe.recipe import Recipe
from envlab.rollout import command, function
from envlab.runtime.benchmarks import Benchmarks


def absent_models(recipe: Recipe, *, learning: bool = False, rigs: bool = True) -> list[str]:
    """Return the names of the models that still have to be downloaded."""
    names = [role.model for role in recipe.roles(rigs=rigs) if not role.url]
    absent = [name for name in names if not files.on_disk(name)]
    if learning:
        for learner in recipe.parts().learners:
            absent += learner.absent_models()
    return list(dict.fromkeys(absent))


def fetch_models(
    recipe: Recipe, progress: Progress, *, learning: bool = False, rigs: bool = True
) -> None:
    """Download the absent models. Learners go first, since they refuse what cannot be trained."""
    if learning:
        for learner in recipe.parts().learners:
            learner.fetch(progress)
    for name in absent_models(recipe, rigs=rigs):
        pull.pull(name, progress)


def require_tasks(recipe: Recipe, benchmarks: Benchmarks) -> None:
    """Raise `InputError` if the tasks cannot be played, or the policy's file is missing."""
    if recipe.policy.function:
        function.file_of(recipe.policy.function)
    elif recipe.policy.command:
        command.require(recipe.policy.command)
    benchmarks.require(map(recipe.bare, recipe.training_tasks(benchmarks)))


def require_rigging(parts: Parts, benchmarks: Benchmarks) -> None:
    """Raise `InputError` if the proposer cannot work, or the criterion cannot be met."""
    experiment = parts.experiment
    policy = experiment.policy
    limit = experiment.tasks.max_steps or benchmarks.about(experiment.benchmark.name).max_steps
    parts.proposer.require()
    for file in (file for teacher in parts.teachers for file in teacher.files()):
        if not file.is_file():
            raise InputError(f"The teacher's file {file} does not exist.")
    parts.criterion.require(policy.temperature if policy.is_model else 1.0, limit)


def problems(recipe: Recipe, *, rigs: bool = True) -> list[str]:
    """Return what keeps a recipe from running, but for models that only need a download."""
    found = []
    with recipe.benchmarks() as benchmarks:
        for check in (
            lambda: absent_models(recipe) or Models(*recipe.roles(rigs=rigs)).paths(),
            lambda: require_rigging(recipe.parts(), benchmarks) if rigs else None,
            lambda: require_tasks(recipe, benchmarks),
        ):
            try:
                check()
            except EnvlabError as error:
                found.append(str(error))
    return list(dict.fromkeys(found))
