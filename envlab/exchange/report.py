"""A session's results as one HTML file, which needs no script and no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from envlab.core.rate import Rate
from envlab.core.text import printable
from envlab.exchange.written import Written
from envlab.harness.stack import Stack
from envlab.learn import tables
from envlab.learn.results import ORDER, results
from envlab.store import APPROVED, Query

# Okabe and Ito's, which stay apart for colour-blind readers.
COLOURS = ("#777", "#0072b2", "#d55e00", "#cc79a7", "#009e73", "#e69f00", "#56b4e9", "#887700")


def html(query: Query, path: Path) -> Written:
    found = results(query)
    approved = [
        {
            "Task": row["task"],
            "Round": row["round"],
            "Stack": Stack.model_validate(row["body"]),
            "Won": Rate(row["wins"], row["rollouts"]),
        }
        for row in query(APPROVED)
    ]
    [recipe] = query("SELECT value FROM meta WHERE key = 'recipe'")
    jinja = Environment(
        loader=PackageLoader("envlab.exchange"), undefined=StrictUndefined, autoescape=True
    )
    page = jinja.get_template("report.html.jinja").render(
        results=found,
        tables=tables,
        colours=dict(zip(ORDER, COLOURS, strict=True)),
        recipe=recipe["value"],
        approved=approved,
        skills=query("FROM skills ORDER BY arm, id"),
    )
    path.write_text(printable(page), encoding="utf-8")
    notes = [] if found["arms"] else ["No held-out task is scored yet. `envlab eval` does that."]
    return Written("report", 1, notes)
