"""`score --stress`: the conditions that break a policy, as one table."""

from pathlib import Path
from typing import TYPE_CHECKING

from envlab.cli import following
from envlab.cli.common import show, table
from envlab.cli.sessions import opened, timed, unattended

if TYPE_CHECKING:
    from envlab.recipe.recipe import Recipe


def show_stress(
    located: "tuple[Path, Recipe | None]",
    held_out: bool,
    under: list[Path],
    hours: float | None,
    as_json: bool,
) -> None:
    """Stress the session's trained model or else its policy, and print the table."""
    from envlab.session import stressing
    from envlab.stress.library import own_kinds
    from envlab.views import stress

    request = stressing.StressRequest(held_out, own_kinds(under))
    with (
        opened(
            *located, rigs=False, prepare=lambda new: stressing.require(new, request)
        ) as session,
        unattended(session, only_reads=True) as scheduler,
    ):
        found = None
        with timed(scheduler, hours):
            found = stressing.stress_policy(session, scheduler.job(), request)
    if found is None:  # a table that is half played would hide the worst
        show({"db": str(session.path), "stress": []}, as_json, "There is no table yet.", ok=False)
        return
    text = [stress.headline(found)]
    if found.stress:
        text.append(table(stress.rows(found)))
        text.append(f"The episodes are in the lab: {following.command('open', session.path)}")
    command = following.command("harden" if found.stress else "eval", session.path)
    result = {"db": str(session.path), **found.model_dump(mode="json")}
    show(result, as_json, "\n\n".join(text), ok=bool(found.stress), following=command)
