"""What a recipe needs from this machine."""

from contextlib import closing

from envlab.core.environment import Progress
from envlab.core.errors import EnvlabError
from envlab.lab.recipe import Recipe
from envlab.lab.workshop import Workshop
from envlab.learn import training
from envlab.llm import files


def absent_models(recipe: Recipe, *, study: bool = False) -> list[str]:
    """For rigging, or for the `study` that follows it too."""
    names = [role.model for role in Workshop(recipe).roles.values() if not role.url]
    if study and recipe.learn.by == "skills":
        notes = "note" in recipe.skills.forms and not recipe.designer.url
        names += [recipe.skills.embedder, *[recipe.designer.model] * notes]
    absent = [name for name in names if not files.on_disk(name)]
    trained = study and recipe.learn.by == "grpo" and not recipe.policy.url
    if trained and not files.unquantised_on_disk(recipe.policy.model):
        absent.append(recipe.policy.model)
    return list(dict.fromkeys(absent))


def fetch_models(recipe: Recipe, progress: Progress, *, study: bool = False) -> None:
    for name in absent_models(recipe, study=study):
        files.pull(name, progress)
    if study and recipe.learn.by == "grpo":
        fetch_for_training(recipe, progress)


def fetch_for_training(recipe: Recipe, progress: Progress) -> None:
    training.require(recipe.policy)
    files.unquantised(recipe.policy.model, progress)


def problems(recipe: Recipe) -> list[str]:
    """Each names its cure. A model that only has to be downloaded is not among them."""
    found = []
    with closing(Workshop(recipe)) as workshop:
        for check in (lambda: absent_models(recipe) or workshop.models, workshop.require_tasks):
            try:
                check()
            except EnvlabError as error:
                found.append(str(error))
    return found
