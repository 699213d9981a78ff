"""Reads stacks from wherever a user has them: objects, files, a folder or another session."""

import filecmp
from collections.abc import Iterable
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.core.paths import expanded
from envlab.exchange import importing
from envlab.exchange.records import files_of
from envlab.harness.library import read_contract
from envlab.harness.stack import Contract, Stack
from envlab.recipe.recipe import Recipe
from envlab.recipe.resumption import stored_recipe
from envlab.runtime.settings import BenchmarkSettings
from envlab.service.client import Client
from envlab.session.ideas import Brought

Source = Stack | Contract | str | Path


def read(sources: Source | Iterable[Source], task: str | None = None) -> Brought:
    """Return all that they hold, or raise `InputError`. `task` replaces that of a stack file."""
    brought = Brought()
    for source in [sources] if isinstance(sources, Source) else sources:
        if isinstance(source, Stack):
            brought.stacks.append(("Python", source))
        elif isinstance(source, Contract):
            brought.contracts.append(("Python", source))
        elif not isinstance(source, str | Path):
            raise InputError(f"Expected a Stack, a Contract or a path, not {source!r:.40}.")
        elif (path := expanded(source)).is_dir() or path.suffix.lower() in (".json", ".jsonl"):
            _add_files(brought, path, task)
        elif path.suffix.lower() == ".py":
            brought.contracts.append((path.name, read_contract(path)))
        else:
            _add_session(brought, path)
    if not (brought.stacks or brought.contracts):
        raise InputError("No stack was given.")
    if len(brought.sessions) > 1:
        _require_one_recipe(brought)
    return brought


def require_as_approved(brought: Brought, recipe: Recipe) -> None:
    """Raise `InputError` if a recipe sets a benchmark otherwise than a stack's session did."""
    for session in brought.sessions:
        changed = _changed_settings(session, recipe)
        if changed:
            raise InputError(
                f"The stacks of {session} were approved with another {', '.join(changed)}. "
                "Leave that change out, or export them as stack files, which any recipe can play."
            )


def _require_one_recipe(brought: Brought) -> None:
    """The first session's recipe stands for all, so it must fit the stacks of the others."""
    first, *others = brought.sessions
    recipe = _recipe_of(first)
    for session in others:
        changed = _changed_settings(session, recipe)
        if _recipe_of(session).tasks.max_steps != recipe.tasks.max_steps:
            changed.append("tasks.max_steps")
        if changed:
            raise InputError(
                f"{first} and {session} differ in {', '.join(changed)}, so one environment cannot "
                "play the stacks of both. Give one session at a time."
            )


def _changed_settings(session: Path, recipe: Recipe) -> list[str]:
    """Return the settings of a session's approved stacks that a recipe does not keep."""
    approved = Client(session).read(store.candidates.approved)
    names = {part.benchmark for candidate in approved for part in candidate.body.walk()}
    own = _recipe_of(session)
    changed = []
    for name in sorted(names):
        keys = _differences(_settings(own, name), _settings(recipe, name))
        changed += [f"{key} of {name}" for key in keys]
    return changed


def _recipe_of(session: Path) -> Recipe:
    if (stored := Client(session).read(stored_recipe)) is None:
        raise InputError(f"{session} was never begun. Start it from its recipe.")
    return stored


def _settings(recipe: Recipe, name: str) -> BenchmarkSettings:
    named = {settings.name: settings for settings in (recipe.benchmark, *recipe.chained)}
    return named.get(name) or BenchmarkSettings(name=name)


def _differences(first: BenchmarkSettings, second: BenchmarkSettings) -> list[str]:
    same = {
        "adapter": _same_adapter(first.adapter or first.name, second.adapter or second.name),
        "data": _same_data(_data(first), _data(second)),
        "options": first.options == second.options,
        "image": first.image == second.image,
        "limits": first.limits == second.limits,
    }
    return [key for key in same if not same[key]]


def _data(settings: BenchmarkSettings) -> Path | None:
    folder = settings.data or settings.folder()
    return expanded(folder) if folder else None


def _same_data(first: Path | None, second: Path | None) -> bool:
    if first and second:
        return _same_files(first, second)
    return first == second


def _same_adapter(first: str, second: str) -> bool:
    if first.endswith(".py") and second.endswith(".py"):
        return _same_files(Path(first), Path(second))
    return first == second


def _same_files(first: Path, second: Path) -> bool:
    """Compare two files or folders. One that is gone has moved, and the other takes its place."""
    if first == second or not (first.exists() and second.exists()):
        return True
    if not (first.is_dir() and second.is_dir()):
        return filecmp.cmp(first, second, shallow=False)
    names = sorted(path.name for path in first.iterdir())
    if names != sorted(path.name for path in second.iterdir()):
        return False
    return all(_same_files(first / name, second / name) for name in names)


def _add_files(brought: Brought, path: Path, task: str | None) -> None:
    for file in files_of(path):
        if not (contents := importing.read(file, task=task)).stacks:
            raise InputError(f"{file} holds no stack.")
        brought.stacks += [(file.name, stack) for stack in contents.stacks.values()]
        brought.problems += contents.problems


def _add_session(brought: Brought, path: Path) -> None:
    ask = Client(path).read
    if not (approved := ask(store.candidates.approved)):
        raise InputError(f"{path} has no approved stack yet.")
    brought.stacks += [
        (f"{path.name}, candidate {candidate.id}", candidate.body) for candidate in approved
    ]
    brought.antidotes |= {
        candidate.stack: candidate.aim.antidote for candidate in approved if candidate.aim
    }
    brought.recipe = brought.recipe or ask(stored_recipe)
    brought.sessions.append(path)
