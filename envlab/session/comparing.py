"""Sets two sessions against each other: their scores, and their recipes."""

from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.harness.files import validate
from envlab.recipe.recipe import Recipe
from envlab.scoring import contrast
from envlab.session.versions import DESIGNER, POLICY
from envlab.store import Reader


def compare(left: Reader, right: Reader, on: contrast.Basis | None = None) -> contrast.Contrast:
    """Return the first session's success minus the second's, or raise `InputError`."""
    mine = left(contrast.scores)
    theirs = right(contrast.scores)
    first = _recipe(left, Path(mine.path))
    second = _recipe(right, Path(theirs.path))
    names = first.benchmark.name, second.benchmark.name
    if names[0] != names[1]:
        raise InputError(f"One session plays {names[0]} and the other {names[1]}: no task pairs.")
    differences = first.contrast(second) | _other_inputs(left, right)
    return contrast.contrast(mine, theirs, on, differences)


def _recipe(read: Reader, path: Path) -> Recipe:
    """Return the recipe of a session's results, with the name of a function that a program gave."""
    if (data := read(store.meta.recipe_of_results)) is None:
        raise InputError(f"{path} was never begun. Start it from its recipe.")
    recipe = validate(Recipe, data, path)
    player = read(store.episodes.player)
    function = player.function if player else recipe.policy.function
    policy = recipe.policy.model_copy(update={"function": function})
    return recipe.model_copy(update={"policy": policy})


def _other_inputs(left: Reader, right: Reader) -> dict[str, tuple[str, str]]:
    """Return both hashes of each thing that has the same name in both, and another content."""
    mine = left(store.meta.INPUTS.get) or {}
    theirs = right(store.meta.INPUTS.get) or {}
    differing = [name for name in mine if theirs.get(name, mine[name]) != mine[name]]
    return {
        name: (mine[name], theirs[name]) for name in differing if name not in (POLICY, DESIGNER)
    }
