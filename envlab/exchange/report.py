"""A session's story and results as one HTML file, which needs no script and no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from envlab import store
from envlab.core.groups import grouped
from envlab.core.remaining import duration
from envlab.core.text import counted, printable
from envlab.exchange.story import Shown, cited, stories
from envlab.exchange.written import Written
from envlab.scoring.measuring import Measurement, measurement
from envlab.scoring.results import Comparison, comparison
from envlab.scoring.stress import StressTable, foremost, stress_tables
from envlab.store import Arm, Reader, error_counts
from envlab.views import queue, scores, stress, tables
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
LOCAL = ("LoRAs that were scored",)  # tables that mean nothing on another machine
STILL_LOST = 3  # episodes, each of another kind of task


def html(read: Reader, path: Path) -> Written:
    """Write the report."""
    found = read(comparison)
    measured = [own for side in (False, True) if (own := read(measurement, side)).played]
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
    tables_of_stress = [table for side in (False, True) if (table := foremost(stressed, side))]
    jinja = Environment(
        loader=PackageLoader("envlab.exchange"), undefined=StrictUndefined, autoescape=True
    )
    page = jinja.get_template("report.html.jinja").render(
        results=found,
        summary=read(store.overview.summary),
        counted=counted,
        tables=tables,
        scores=scores,
        measured=measured,
        stress=stress,
        stressed=tables_of_stress,
        cited=_cited(read, measured, tables_of_stress),
        still_lost=_still_lost(read, found),
        costs=_costs(read, found),
        figures={
            title: rows for title, rows in tables.sections(found).items() if title not in LOCAL
        },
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
        approved=_approved(read),
        skills=read(store.skills.every),
    )
    path.write_text(printable(page), encoding="utf-8")
    notes = (
        [] if found.arms else ["Nothing has been learned and scored yet. `envlab eval` does that."]
    )
    return Written("report", 1, notes)


def _approved(read: Reader) -> tables.Table:
    errors = read(error_counts.of_candidates)
    cards = queue.arranged(read(store.candidates.for_review), "state:approved", queue.Order.TASK)
    return [
        {
            "Round": str(card.round),
            "For": queue.title(card),
            "Change": "A teacher shows the way" if card.card else str(card.body),
            "Won": "" if card.card else with_errors(card.rate, errors[card.id]),
        }
        for card in sorted(cards, key=lambda card: card.round)
    ]


def _costs(read: Reader, found: Comparison) -> tables.Table:
    seconds = read(store.imitations.seconds_by_arm)
    updates = {point.arm: point.updates for point in found.curves}
    steps = grouped(found.training, lambda step: step.arm)
    return [
        {
            "Arm": name,
            "Episodes to find what to teach": str(arm.rigging),
            "Episodes of practice": str(arm.training),
            "Updates": str(updates[name] + len(steps.get(name, ()))),
            "Time of imitation": duration(seconds[name]) if name in seconds else "",
        }
        for name, arm in found.arms.items()
        if name is not Arm.NONE
    ]


def _still_lost(read: Reader, found: Comparison) -> list[Shown]:
    """Return held-out episodes that the harnessed arm has lost after the last round."""
    lost = [
        score
        for score in read(store.arms.scores)
        if (score.arm, score.round) == (Arm.HARNESSED, found.round)
        and score.outcome in ("lost", "truncated")
    ]
    by_kind = sorted(
        grouped(lost, lambda own: own.kind or own.task).values(), key=len, reverse=True
    )
    return [cited(read, own[0].task, own[0].episode) for own in by_kind[:STILL_LOST]]


def _cited(read: Reader, measured: list[Measurement], stressed: list[StressTable]) -> list[Shown]:
    """Return each episode that the tables of weaknesses and conditions name."""
    found = {}
    for weakness in (weakness for own in measured for weakness in own.weaknesses):
        for episode, step in weakness.cites[: scores.CITED]:
            found[episode] = cited(read, spaced(weakness.name), episode, step)
    for row in (row for table in stressed for row in table.stress):
        for episode in row.losses[:1]:
            found[episode] = cited(read, spaced(row.name), episode)
    return [found[episode] for episode in sorted(found)]
