"""Commands that measure a policy as it is: `score` and `compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from envlab.cli import following
from envlab.cli.common import Changes, Data, Hours, Json, Policy, show, titled, with_policy
from envlab.cli.sessions import TARGET, Db, locate, opened, timed, unattended
from envlab.cli.stress import show_stress


def score(
    target: Annotated[str, typer.Argument(metavar=TARGET)],
    db: Db = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="The tasks of [eval], not those of [tasks].")
    ] = False,
    stress: Annotated[
        bool, typer.Option("--stress", help="Look for the conditions that break the policy.")
    ] = False,
    under: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Stress it under this Contract or stack as well."),
    ] = None,
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    hours: Hours = None,
    as_json: Json = False,
) -> None:
    """Play the bare tasks, and give the policy's success and its weaknesses."""
    from envlab.scoring.measuring import measurement
    from envlab.store.overview import PASSING
    from envlab.views import scores

    located = locate(target, db, data, with_policy(changes, policy), rigs=False)
    if stress or under:
        show_stress(located, held_out, under or [], hours, as_json)
        return
    with (
        opened(*located, rigs=False, prepare=lambda new: new.tasks_to_score(held_out)) as session,
        unattended(session, only_reads=True) as scheduler,
    ):
        scheduler.score(held_out)
        with timed(scheduler, hours):
            scheduler.play_score()
        found = measurement(session.db, held_out)
    text = [scores.headline(found), *titled(scores.sections(found))]
    text.append(f"The episodes are in the lab: {following.command('open', session.path)}")
    # The recipe's own name lets later edits of its file count.
    again = session.path if db or data or changes or policy else target
    command = following.command("eval", again)
    if (found.success or 0) >= PASSING:
        command = following.command("score", again, "--stress")
    result = {"db": str(session.path), **found.model_dump()}
    show(result, as_json, "\n\n".join(text), ok=not found.errors, following=command)


def compare(
    one: Annotated[Path, typer.Argument(metavar="A.duckdb")],
    other: Annotated[Path, typer.Argument(metavar="B.duckdb")],
    on: Annotated[
        Literal["harnessed", "held-out", "training", "stress"] | None,
        typer.Option(
            help="harnessed, held-out, training or stress. By default, the first that both have."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Give A's success minus B's, paired by task, and what differs between the two."""
    from envlab.scoring.contrast import Basis
    from envlab.service.client import Client
    from envlab.session import comparing
    from envlab.views import scores

    found = comparing.compare(Client(one).read, Client(other).read, Basis(on) if on else None)
    tables = scores.contrast_sections(found) | {"Tasks on which they part": scores.parting(found)}
    show(found.model_dump(), as_json, "\n\n".join([scores.verdict(found), *titled(tables)]))
