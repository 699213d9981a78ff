"""The `sites` command, for a benchmark that runs on web sites of its own."""

from enum import StrEnum
from typing import Annotated, cast

import typer

from envlab.cli.common import Changes, Data, Json, recipe_of, show, table
from envlab.cli.progress import say
from envlab.core.errors import InputError


class Verb(StrEnum):
    start = "start"
    check = "check"
    reset = "reset"
    stop = "stop"


def sites(
    verb: Verb,
    recipe: str,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[SITE]...", help="By default, all.")
    ] = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Start, check, reset or stop the web sites that a recipe names."""
    from envlab.core import loading
    from envlab.runtime.benchmarks import Benchmarks
    from envlab.runtime.proxy import Proxy

    benchmark = recipe_of(recipe, data, changes).benchmark
    if not hasattr(loading.load(benchmark.address()), "tend"):
        raise InputError(f"{benchmark.name} has no sites to {verb}.")
    rows = []
    with Benchmarks(benchmark) as benchmarks, benchmarks.lease(benchmark.name, fresh=True) as env:
        call = cast(Proxy, env).call
        for name in names or call("site_names"):
            say(f"{name}: {verb}")
            rows.append(call("tend", verb, name))
    if not rows:
        raise InputError(f"{recipe} names no site. Add a [benchmark.options.sites.NAME] table.")
    show(rows, as_json, table(rows), ok=verb == Verb.stop or all(row["up"] for row in rows))
