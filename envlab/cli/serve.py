"""The `serve` command."""

import socket
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli.common import Changes, Data, Json, bare_recipe, recipe_of, show, stored_recipe_of
from envlab.core.credentials import key_in
from envlab.core.errors import InputError
from envlab.core.extras import missing_extra
from envlab.core.text import counted

if TYPE_CHECKING:
    from envlab.harness.stack import Stack
    from envlab.loop.strengths import Strengths
    from envlab.recipe.recipe import Recipe
    from envlab.runtime.benchmarks import Benchmarks
    from envlab.session.ideas import Brought

Sources = Annotated[
    list[Path],
    typer.Argument(metavar="SOURCE...", help="Sessions, stack files or folders, or one recipe."),
]


def serve(
    source: Sources,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Off loopback it needs --token-env.")] = "127.0.0.1",
    token_env: Annotated[
        str | None,
        typer.Option(metavar="VARIABLE", help="Holds the bearer token that clients must send."),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another name by which clients reach this machine."),
    ] = None,
    clients: Annotated[
        int | None, typer.Option(min=1, help="At once. By default, all that the benchmark allows.")
    ] = None,
    adaptive: Annotated[
        bool | None,
        typer.Option("--adaptive/--fixed", help="Strengths follow wins. Default: learn.adaptive."),
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="For a stack file's benchmark.")] = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Serve approved stacks, stack files or a recipe's bare tasks, by OpenEnv and by MCP."""
    if not find_spec("openenv"):
        raise missing_extra("OpenEnv", "openenv")
    from envlab.exchange.guard import Guard
    from envlab.exchange.served import ServedStacks
    from envlab.loop.strengths import Strengths
    from envlab.service import sources
    from envlab.session.ideas import Brought

    token = key_in(token_env, "--token-env") if token_env is not None else None
    guard = Guard(host, token=token, other_names=allow_host or [])
    if len(source) == 1 and _is_recipe(source[0]):
        brought = Brought()
        loaded = recipe_of(str(source[0]), data, changes)
    else:
        brought = sources.read(source)
        loaded = recipe_of(recipe, data, changes) if recipe else _recipe(brought, data, changes)
        sources.require_as_approved(brought, loaded)
    adapts = loaded.learn.adaptive if adaptive is None else adaptive
    with loaded.benchmarks() as benchmarks, _listen(host, port) as listener:
        if not brought.stacks and not brought.contracts:
            brought.stacks += [(str(source[0]), task) for task in _bare_tasks(loaded, benchmarks)]
        stacks = list({stack.hash: stack for stack in brought.playable()}.values())
        benchmarks.require(stacks)
        most = min(benchmarks.about(part.benchmark).parallel for s in stacks for part in s.walk())
        if (clients := clients or most) > most:
            raise InputError(f"The benchmark plays {counted(most, 'episode')} at once at most.")
        strengths = _strengths(brought) if adapts else Strengths({})
        # OpenEnv imports Gradio if it can. That is slow, has telemetry, and serves no client.
        sys.modules["gradio"] = None  # type: ignore[assignment]
        from envlab.exchange import openenv

        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        moving = sum(len(own) > 1 for own in strengths.variants.values())
        text = f"Serving {counted(len(stacks), 'stack')} at {url}, to {counted(clients, 'client')}"
        text += f" at once. {moving} can change in strength." if adapts else " at once."
        result = {"url": url, "stacks": len(stacks), "clients": clients, "adaptive": moving}
        show(result, as_json, f"{text} Ctrl-C stops it.")
        served = ServedStacks(
            stacks=stacks,
            strengths=strengths,
            benchmarks=benchmarks,
            step_limit=loaded.tasks.max_steps,
            group=loaded.train.group,
            bare=loaded.learn.bare,
            clients=clients,
        )
        with suppress(KeyboardInterrupt):
            openenv.serve(served, listener, guard)


def _is_recipe(source: Path) -> bool:
    from envlab.recipe.loading import recipes

    return source.suffix.lower() == ".toml" or (not source.exists() and str(source) in recipes())


def _bare_tasks(recipe: "Recipe", benchmarks: "Benchmarks") -> "list[Stack]":
    tasks = recipe.training_tasks(benchmarks)
    if any(task.held_out for task in benchmarks.tasks(recipe.benchmark.name).values()):
        tasks += recipe.held_out_tasks(benchmarks)
    return list(map(recipe.bare, tasks))


def _recipe(brought: "Brought", data: Path | None, changes: list[str] | None) -> "Recipe":
    if brought.recipe:
        return stored_recipe_of(brought.sessions[0], data, changes)
    return bare_recipe(brought.playable()[0].benchmark, data, changes)


def _strengths(brought: "Brought") -> "Strengths":
    from envlab.loop import strengths
    from envlab.service.client import Client

    variants = {stack.hash: strengths.of_stack(stack) for stack in brought.playable()}
    for path in brought.sessions:
        found = Client(path).read(strengths.of_approved)
        variants |= {key: own for key, own in found.items() if len(own) > 1}
    return strengths.Strengths(variants)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = error.strerror and error.strerror.partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}.") from error
