"""Commands on this machine: `models`, `install`, `doctor` and `bench`."""

import inspect
import pkgutil
from importlib import import_module
from itertools import chain
from typing import Annotated

import typer

from envlab.cli.common import Changes, Data, Json, progress_bar, recipe_of, show, table
from envlab.cli.progress import say
from envlab.core import extras, log
from envlab.core.errors import InputError
from envlab.core.text import printable

models = typer.Typer(
    help="List the presets and your own GGUFs, or download a model.", rich_markup_mode=None
)


@models.callback(invoke_without_command=True)
def list_models(context: typer.Context, as_json: Json = False) -> None:
    if context.invoked_subcommand is None:
        from envlab.llm import discovery, files

        rows = [
            {"name": name, "on_disk": files.on_disk(name), "description": preset.description}
            for name, preset in files.presets().items()
        ]
        found = [
            {"name": str(model.path), "on_disk": True, "description": model.description}
            for model in discovery.models()
        ]
        lines = "".join(f"\n\n{model['description']}\n{model['name']}" for model in found)
        show(rows + found, as_json, table(rows) + lines)


@models.command()
def pull(
    name: Annotated[
        str, typer.Argument(help="A preset, owner/repo, owner/repo:Q4_K_M or a folder.")
    ],
    as_json: Json = False,
) -> None:
    """Download a model into the user's cache, converting it if it comes as safetensors."""
    from envlab.llm.pull import pull

    with progress_bar() as progress:
        path = pull(name, progress)
    show({"name": name, "path": str(path)}, as_json, str(path))


def install(
    names: Annotated[list[str], typer.Argument(metavar="EXTRA...", help=", ".join(extras.EXTRAS))],
    as_json: Json = False,
) -> None:
    """Install extras with pip, beside this envlab."""
    packages = {name: extras.packages(name) for name in names}
    with progress_bar() as progress:
        for name in packages:
            progress(f"Installing {name}", 0, 0)
            extras.install(name)
            progress(f"Installing {name}", 1, 1)
    show(packages, as_json, f"Installed {', '.join(packages)}.")


def doctor(
    recipe: Annotated[
        str | None,
        typer.Argument(metavar="[RECIPE]", help="Check this recipe, and plan its memory."),
    ] = None,
    model: Annotated[str, typer.Option(help="The model to try.")] = "smollm2-360m",
    card: Annotated[
        float | None,
        typer.Option(metavar="GB", min=1, max=4096, help="Plan the recipe for such a card."),
    ] = None,
    run: Annotated[
        bool, typer.Option("--run", help="Play and train a random model, with no download.")
    ] = False,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Check this machine, and say how to get what is missing."""
    from envlab.recipe import doctor
    from envlab.recipe.checkup import Checkup
    from envlab.session import recent, trial_run

    if run and recipe:
        raise InputError("--run tries the machine with a model of its own. Leave the recipe out.")
    if not recipe and (card or changes):
        option = f"--card {card:g}" if card else "--set KEY=VALUE"
        raise InputError(f"{option.split()[0]} goes with a recipe: envlab doctor RECIPE {option}.")
    if run:
        checks = trial_run.trial_run()
    elif recipe and card:
        checks = doctor.examine_card(recipe_of(recipe, data, changes), card)
    elif recipe:
        checks = doctor.examine_recipe(recipe_of(recipe, data, changes))
    else:
        checks = doctor.examine(model, str(data) if data else None)
    if not (run or card):
        latest = "".join(f" The latest is {log.path_of(path)}." for path in recent.sessions()[:1])
        where = Checkup("log", True, False, f"FILE.duckdb.log, beside each session.{latest}")
        checks = chain(checks, [where])
    found = []
    for check in checks:  # each is printed at once, so that a crash leaves those before it
        found.append(check)
        if not as_json:
            state = "ok" if check.ok else "failed" if run and check.required else "missing"
            print(printable(f"{state:8}{check.name:18}{check.detail}"), flush=True)
    ok = all(check.ok for check in found if check.required)
    verdict = "All that is needed works." if ok else "Something that is needed does not work."
    show({"ok": ok, "checks": found}, as_json, verdict, ok=ok)


def bench(name: str, data: Data = None, changes: Changes = None, as_json: Json = False) -> None:
    """Measure envlab itself. Run it on an otherwise idle machine."""
    import envlab.bench
    from envlab.recipe.loading import change

    known = [m.name for m in pkgutil.iter_modules(envlab.bench.__path__) if m.name[0] != "_"]
    if name not in known:
        raise InputError(f"There is no bench {name!r}. There are: {', '.join(known)}.")
    run = import_module(f"envlab.bench.{name}").run
    settings = change({}, changes or ())
    accepted = list(inspect.signature(run).parameters)[2:]
    if unknown := sorted(set(settings) - set(accepted)):
        raise InputError(
            f"bench {name} has no setting {unknown[0]}. It has: {', '.join(accepted)}."
        )
    figures = {key: round(value, 4) for key, value in run(data, say, **settings).items()}
    show(figures, as_json, table([{"figure": k, "value": v} for k, v in figures.items()]))
