"""The `images` command."""

from typing import Annotated

import typer

from envlab.cli.common import Changes, Data, Json, progress_bar, recipe_of, show, table


def images(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A recipe's name or file.")],
    every: Annotated[bool, typer.Option("--all", help="For all tasks, held-out ones too.")] = False,
    base: Annotated[str | None, typer.Option(metavar="IMAGE", help="Build on this image.")] = None,
    network: Annotated[str | None, typer.Option(help="The Docker network of a build.")] = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Pull or build the Docker images that a recipe needs and lacks."""
    from envlab.runtime import placement
    from envlab.runtime.benchmarks import UncheckedBenchmarks
    from envlab.runtime.images import fetch, missing

    loaded = recipe_of(recipe, data, changes)
    with UncheckedBenchmarks(loaded.benchmark, *loaded.chained) as benchmarks:

        def tasks(name: str) -> list[str]:
            if name == loaded.benchmark.name and not every:
                return [task.id for task in loaded.training_tasks(benchmarks)]
            named = [t.id for t in benchmarks.tasks(name).values() if every or not t.held_out]
            return benchmarks.sound(name, named)

        needed = [i for each in benchmarks.settings.values() for i in placement.needed(each, tasks)]
    lacking = missing(needed) if needed else []
    with progress_bar() as progress:
        for image in lacking:
            fetch(image, progress, base=base, network=network)
    rows = [{"image": image.name, "new": image in lacking} for image in needed]
    show(rows, as_json, table(rows) if rows else "This recipe runs no container.")
