"""The proposers, criteria, teachers and learners in a user's own files."""

from typing import Any

from envlab.core import local_code
from envlab.core.digests import digest
from envlab.core.errors import InputError
from envlab.loop.finding import KINDS, Kind, file_of, is_file
from envlab.loop.parts import Parts, names
from envlab.recipe import trust
from envlab.recipe.recipe import Recipe


class OwnParts:
    """Runs those files once, if the user trusts them, and keeps the hash of the code that ran."""

    def __init__(self, recipe: Recipe) -> None:
        trust.require(recipe.model_dump(), recipe.origin)
        self._classes: dict[str, type] = {}
        self._hashes: dict[Kind[Any], list[str]] = {}
        for kind in KINDS:
            own = [name for name in names(recipe, kind) if is_file(name)]
            self._classes |= {name: kind.load(name) for name in own}
            self._hashes[kind] = [local_code.hash_of(file_of(name)) for name in own]

    def parts(self, recipe: Recipe) -> Parts:
        """Return a recipe's parts with these classes, or raise `InputError` if they do not fit."""
        parts = self.unchecked(recipe)
        try:
            parts.check_recipe()
        except ValueError as error:
            raise InputError(f"The recipe: {str(error).rstrip('.')}.") from error
        return parts

    def unchecked(self, recipe: Recipe) -> Parts:
        """Return them whether or not they fit each other, to use one of them alone."""
        return Parts(recipe, self._classes)

    def hash(self, *kinds: Kind[Any]) -> str | None:
        """Return the hash of the code of these kinds, or None if all of them are built in."""
        hashes = [own for kind in kinds for own in self._hashes[kind]]
        return digest(hashes) if hashes else None
