"""The commands, and the one place where an error becomes a message and an exit code."""

import os
import signal
import sys
from typing import Annotated

import typer

from envlab.cli import (
    benchmarks,
    exchange,
    images,
    learning,
    machine,
    recipes,
    review,
    scores,
    serve,
    sessions,
    sites,
    stacks,
)
from envlab.cli.groups import GroupedCommands
from envlab.cli.progress import ProgressHandler, say
from envlab.core import disk, extras, log
from envlab.core.errors import EnvlabError, InputError

Verbose = Annotated[bool, typer.Option("--verbose", help="With any command: log to stderr too.")]
app = typer.Typer(
    cls=GroupedCommands,
    help="Find what breaks a local model, and teach it. With no command, opens the lab.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("open")(sessions.open_lab)
app.command("eval")(learning.evaluate)
for command in (
    recipes.init,
    recipes.recipe,
    scores.score,
    scores.compare,
    sessions.run,
    review.review,
    learning.harden,
    learning.train,
    learning.evolve,
    sessions.sql,
    sessions.trust,
    benchmarks.tasks,
    benchmarks.verify,
    stacks.play,
    stacks.check,
    stacks.judge,
    exchange.export,
    serve.serve,
    images.images,
    sites.sites,
    machine.install,
    machine.doctor,
    machine.bench,
):
    app.command()(command)
app.command("import")(exchange.import_file)
app.add_typer(machine.models, name="models")
app.add_typer(benchmarks.data, name="data")


@app.callback(invoke_without_command=True)
def lab(context: typer.Context, verbose: Verbose = False) -> None:
    log.keep_from_root()
    if verbose:
        log.to_stderr()
    else:
        log.show_progress(ProgressHandler())
    if context.invoked_subcommand is None:
        sessions.open_lab()


def main() -> None:
    """Run the command line."""
    # What a command prints is often saved as a file, so no locale may cut it short.
    sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as for Ctrl-C
    try:  # typer wants its own option before the command, and users write it after
        app(sorted(sys.argv[1:], key=lambda word: word != "--verbose"), prog_name="envlab")
    except Exception as error:
        message = _message(error)
        if message is None:
            raise
        say(f"Error: {message}")
        if extra := extras.named_in(message):
            _offer(extra)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _message(error: Exception) -> str | None:
    """Return what to tell the user, or None for a bug, which keeps its traceback."""
    if failed_write := disk.lack_of_room(error):
        return (
            f"The disk is full, or a quota is reached: {failed_write.rstrip('.')}. "
            "Finished work is kept. Make room, and run the same command again."
        )
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, EnvlabError | OSError):
        return str(error)
    return None


def _offer(extra: str) -> None:
    """At a terminal, offer to install an extra, and then run the same command again."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or "--json" in sys.argv:
        return
    try:
        if typer.confirm(f"Install it now, with pip ({', '.join(extras.packages(extra))})?"):
            machine.install([extra])
            os.execv(sys.executable, sys.orig_argv)
    except EnvlabError as error:
        say(f"Error: {error}")
    except (typer.Abort, KeyboardInterrupt):
        say("")
