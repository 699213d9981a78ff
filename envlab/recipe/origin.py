"""Where a recipe came from."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RecipeOrigin:
    """Two recipes with the same values are equal, so no field here is compared."""

    asked: frozenset[str] = field(default=frozenset(), compare=False)  # the keys of `--set`
    from_session: bool = field(default=False, compare=False)  # which someone else may have made

    def asks_for(self, *keys: str) -> bool:
        """Return whether `--set` has named one of these keys, or a table that holds it."""
        return any(f"{key}.".startswith(f"{asked}.") for key in keys for asked in self.asked)
