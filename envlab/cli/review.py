"""The command `review`: the list of candidates, and decisions on many at once."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from envlab.cli import following
from envlab.cli.common import Json, show, table
from envlab.core.errors import InputError
from envlab.core.text import counted

Words = Annotated[
    list[str] | None,
    typer.Argument(metavar="[FILTER]...", help="Text, or such as state:waiting and id:3,4."),
]


def review(
    file: Annotated[Path, typer.Argument(metavar="FILE.duckdb")],
    words: Words = None,
    sort: Annotated[
        Literal["waiting", "task", "success", "random", "given"],
        typer.Option(help="waiting, task, success, random or given."),
    ] = "waiting",
    cards: Annotated[bool, typer.Option("--cards", help="Print each card in full.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Approve those that wait.")] = False,
    reject: Annotated[
        str | None, typer.Option(metavar="REASON", help="Reject those that wait.")
    ] = None,
    override: Annotated[
        bool, typer.Option("--override", help="Also decide on those that the verdict refused.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="With no filter, the last decision, whole.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the candidates that fit the filters, or decide on all of them."""
    from envlab import store
    from envlab.loop.review import Decision
    from envlab.service.client import Client
    from envlab.service.messages import Decide, Undo
    from envlab.views import formatting, queue

    if approve + (reject is not None) + undo > 1:
        raise InputError("Give only one of --approve, --reject and --undo.")
    client = Client(file)
    order = queue.Order(sort)
    found = queue.arranged(client.read(store.candidates.for_review), " ".join(words or ()), order)
    if undo:
        decided = [candidate.id for candidate in found if candidate.decision]
        if ids := decided if words else client.read(store.candidates.last_decided):
            client.change(Undo(candidates=ids))
        done = "undone"
    elif approve or reject is not None:
        ids = [
            candidate.id
            for candidate in found
            if candidate.waiting or (override and candidate.open)
        ]
        if ids:
            decision = Decision(approve, reject or "")
            client.change(Decide(candidates=ids, decision=decision, override=override))
        done = "approved" if approve else "rejected"
    else:
        rows = [
            {
                "id": candidate.id,
                "task": queue.title(candidate),
                "state": formatting.standing(candidate),
                "verdict": candidate.verdict,
                "won": queue.figure(candidate, queue.Order.SUCCESS),
                "random": queue.figure(candidate, queue.Order.RANDOM),
                "given": queue.figure(candidate, queue.Order.GIVEN),
                "weakness": candidate.weakness,
                "stack": str(candidate.body),
            }
            for candidate in found
        ]
        full = [formatting.card_text(client.read(store.cards.get, c.id)) for c in found if cards]
        waits = any(candidate.waiting for candidate in found)
        command = following.command("review", file, *(words or ()), "--approve") if waits else ""
        show(rows, as_json, "\n\n".join(full) or table(rows), following=command)
        return
    said = f"{counted(len(ids), 'card')} {done}." if ids else f"No card that fits can be {done}."
    waits = bool(client.read(store.candidates.waiting))
    command = (
        following.command("review", file, "state:waiting")
        if waits
        else following.command("eval", file)
    )
    show({done: ids}, as_json, said, ok=bool(ids), following=command)
