"""A session's results as one HTML file, which needs no script and no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from envlab import store
from envlab.core.text import printable
from envlab.exchange.written import Written
from envlab.learn.results import comparison
from envlab.store import Arm, Reader
from envlab.views import tables
from envlab.views.plots import plots

# Okabe and Ito's, which stay apart for colour-blind readers.
COLOURS = ("#777", "#0072b2", "#d55e00", "#cc79a7", "#009e73", "#e69f00", "#56b4e9", "#887700")


def html(read: Reader, path: Path) -> Written:
    """Write the report."""
    found = read(comparison)
    approved = [
        {"Task": one.task, "Round": one.ordinal, "Stack": one.body, "Won": one.rate}
        for one in read(store.candidates.approved)
    ]
    jinja = Environment(
        loader=PackageLoader("envlab.exchange"), undefined=StrictUndefined, autoescape=True
    )
    page = jinja.get_template("report.html.jinja").render(
        results=found,
        tables=tables,
        plots=plots(found),
        palette=COLOURS,
        colours=dict(zip(Arm, COLOURS, strict=True)),
        recipe=read(store.meta.RECIPE.get),
        approved=approved,
        skills=read(store.skills.every),
    )
    path.write_text(printable(page), encoding="utf-8")
    notes = [] if found.arms else ["No held-out task is scored yet. `envlab eval` does that."]
    return Written("report", 1, notes)
