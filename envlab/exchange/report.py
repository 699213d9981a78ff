"""A session's story and results as one HTML file, which needs no script and no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from envlab import store
from envlab.core.text import printable
from envlab.exchange.story import stories
from envlab.exchange.written import Written
from envlab.scoring.measuring import measurement
from envlab.scoring.results import comparison
from envlab.scoring.stress import foremost, stress_tables
from envlab.store import Arm, Reader, error_counts
from envlab.views import scores, stress, tables
from envlab.views.formatting import spaced, with_errors
from envlab.views.glossary import TERMS
from envlab.views.plots import plots

# Okabe and Ito's, which stay apart for colour-blind readers.
COLOURS = (
    "#777",
    "#0072b2",
    "#d55e00",
    "#cc79a7",
    "#009e73",
    "#e69f00",
    "#56b4e9",
    "#882255",
    "#887700",
)


def html(read: Reader, path: Path) -> Written:
    """Write the report."""
    found = read(comparison)
    errors = read(error_counts.of_candidates)
    approved = [
        {
            "Task": candidate.task,
            "Round": candidate.round,
            "Stack": candidate.body,
            "Won": with_errors(candidate.rate, errors[candidate.id]),
        }
        for candidate in read(store.candidates.approved)
    ]
    measured = [one for side in (False, True) if (one := read(measurement, side)).played]
    weaknesses = [
        {
            "Weakness": spaced(count.weakness),
            "Tasks": count.tasks,
            "On the last of them": count.fact,
        }
        for count in read(store.overview.weaknesses)
    ]
    stressed = read(stress_tables)
    player = read(store.episodes.player)
    jinja = Environment(
        loader=PackageLoader("envlab.exchange"), undefined=StrictUndefined, autoescape=True
    )
    page = jinja.get_template("report.html.jinja").render(
        results=found,
        tables=tables,
        scores=scores,
        measured=measured,
        stress=stress,
        stressed=[own for side in (False, True) if (own := foremost(stressed, side))],
        stressed_arms=stress.of_arms(stressed, found.round),
        policy=player.function if player and player.function else None,
        weaknesses=weaknesses,
        warnings=read(store.overview.warnings),
        stories=stories(read),
        terms=TERMS,
        plots=plots(found),
        palette=COLOURS,
        colours=dict(zip(Arm, COLOURS, strict=True)),
        recipe=read(store.meta.recipe_of_results),
        approved=approved,
        skills=read(store.skills.every),
    )
    path.write_text(printable(page), encoding="utf-8")
    notes = (
        [] if found.arms else ["Nothing has been learned and scored yet. `envlab eval` does that."]
    )
    return Written("report", 1, notes)
