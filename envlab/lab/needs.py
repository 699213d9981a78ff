"""What a recipe needs from this machine."""

from contextlib import closing

from envlab.core.environment import Progress
from envlab.core.errors import EnvlabError
from envlab.lab.recipe import Recipe
from envlab.lab.workshop import Workshop
from envlab.llm import files


def absent_models(recipe: Recipe) -> list[str]:
    names = dict.fromkeys(role.model for role in Workshop(recipe).roles.values() if not role.url)
    return [name for name in names if not files.on_disk(name)]


def fetch_models(recipe: Recipe, progress: Progress) -> None:
    for name in absent_models(recipe):
        files.pull(name, progress)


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
