"""The Overview page."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.widget import Widget

from envlab.harness.stack import Stack
from envlab.lab import words
from envlab.store import Row
from envlab.tui import draw
from envlab.tui.page import Page
from envlab.tui.widgets import Detail

EMPTY = "Nothing has been played yet. Press 1 for the Rigger, then g to run."
SHOWN = 40  # tasks and stacks; SQL has them all
SUMMED = ("wins", "n", "wins_after", "n_after", "rollouts")


class OverviewPage(Page):
    """Recurring weaknesses, approved stacks, and success and cost by task and round."""

    def body(self) -> Iterator[Widget]:
        yield Detail()

    async def load(self) -> None:
        if overview := await self.lab.ask("overview"):
            played = [row for row in overview["iterations"] if row["rollouts"]]
            self.query_one(Detail).show(_overview(overview, played) if played else draw.hint(EMPTY))


def _overview(overview: Row, played: list[Row]) -> RenderableType:
    rounds: dict[int, Row] = defaultdict(lambda: dict.fromkeys(SUMMED, 0))
    for row in played:
        for key in SUMMED:
            rounds[row["round"]][key] += row[key]
    by_round = [(Text(f"round {number}"), row) for number, row in sorted(rounds.items())]
    by_task = [
        (draw.short(r["task"], 18) + Text(f" r{r['round']}" * (len(rounds) > 1)), r)
        for r in played[-SHOWN:]
    ]
    weaknesses = [
        (
            draw.line(row["weakness"].replace("_", " "), 24),
            Text(f"{row['tasks']} of {len(played)} tasks"),
            draw.line(row["text"], 240),
        )
        for row in overview["weaknesses"]
    ]
    stacks: list[RenderableType] = [
        draw.tree(Stack.model_validate(row["body"]), f"  {words.rate(row, 'rollouts')}")
        for row in overview["approved"][-SHOWN:]
    ]
    last = f" (the last {SHOWN})" * (len(played) > SHOWN)
    return Group(
        draw.section(
            "Recurring weaknesses",
            draw.pairs(*weaknesses) if weaknesses else draw.hint("None yet."),
        ),
        draw.section(
            f"Approved stacks{last}", *stacks or [draw.hint("None yet. Press 2 to review.")]
        ),
        draw.section(f"Success by task, 0 to 100%{last}", _success(by_task)),
        draw.section("Success by round, rollouts pooled", _success(by_round)),
        draw.section(f"Cost by task{last}", _cost(by_task)),
        draw.section("Cost by round", _cost(by_round)),
    )


def _success(rows: list[tuple[Text, Row]]) -> RenderableType:
    lines = []
    for name, row in rows:
        lines.append((name, Text("before"), draw.gauge(row["wins"], row["n"])))
        if row["n_after"]:
            lines.append((Text(), Text("after"), draw.gauge(row["wins_after"], row["n_after"])))
    return draw.pairs(*lines)


def _cost(rows: list[tuple[Text, Row]]) -> RenderableType:
    most = max(row["rollouts"] for _, row in rows)
    bars = (("█" * max(1, 28 * row["rollouts"] // most), name, row) for name, row in rows)
    return draw.pairs(
        *((name, Text(f"{bar} {row['rollouts']} rollouts")) for bar, name, row in bars)
    )
