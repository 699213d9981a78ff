"""Whose episodes a card, the report and the lab show, and the errors that they leave out."""

import re
from pathlib import Path

import envlab as api
from envlab import store
from envlab.tui import card
from envlab.tui.overview import Overview
from envlab.views import formatting
from tests.pilot import WIDE, lab
from tests.proposers.test_teacher import grabs, scripted, teaching
from tests.support import lake_recipe, lake_session, skater


def report(session):
    api.export(session.path, "r.html")
    return " ".join(Path("r.html").read_text().split())


def fragile(turn):
    if not turn.history and turn.seed % 5 == 0:
        raise TimeoutError("no answer")
    return skater(turn)


def test_a_teachers_episode_is_shown_as_the_teachers():
    with teaching(scripted(grabs), "tasks.limit=1") as session:
        session.run()
        labels = [str(label) for label, _, _ in card.cites(store.cards.get(session.db, 1))]
    shown = re.findall(r"<h4>([\w ]+): episode (\d+)", report(session))
    assert shown == [("Before", "1"), ("The teacher", "2")]
    assert labels[1:] == ["↳ the teacher: episode 2, won"]


def test_a_teachers_card_states_the_task_on_which_its_step_is_better():
    with teaching(scripted(grabs), "tasks.limit=1") as session:
        session.run()
        shown = store.cards.get(session.db, 1)
    said = formatting.mistake(shown)
    assert list(said) == ["It saw", "It did", "Better", "Task"]
    assert said["Task"].startswith(f"{shown.task}. {shown.opening[:30]}")


def test_a_stage_of_no_actions_is_said_to_start_at_the_beginning():
    assert formatting.effect(api.Stage(actions=())) == "Starts the episode at its beginning."


async def test_a_cards_errors_stand_beside_its_rates_everywhere():
    session = lake_session("tasks.limit=3", policy=fragile)
    session.run()
    failed = """SELECT c.id, count(*) AS errors FROM candidates c JOIN episodes e
                ON e.candidate = c.id AND e.stack = c.stack
                WHERE decision = 'approved' AND outcome = 'error' GROUP BY 1 ORDER BY 2 DESC"""
    worst = session.db.rows(failed)[0]
    shown = store.cards.get(session.db, worst["id"])
    after = f"{shown.rate}, {worst['errors']} error"
    assert f"After: {after}" in formatting.card_text(shown)
    page = report(session)
    assert f"After: {after}" in page and f"<td>{after}" in page
    async with lab(session, WIDE) as user:
        await user.press("1", after)


async def test_the_overview_gives_a_round_the_figure_of_the_score():
    found = api.score("lake.duckdb", lake_recipe("tasks.limit=6", "tasks.seeds=8"), policy=skater)
    interval = f"({100 * found['low']:.0f}–{found['high']:.0%})"
    session = lake_session("tasks.limit=6", "tasks.seeds=8")
    for iteration in store.iterations.every(session.db):
        session.jobs.advance(iteration.id)
    async with lab(session, WIDE) as user:
        await user.press("1", f"{found['wins']}/48 {found['success']:.0%} {interval}")


async def test_a_session_that_was_only_scored_shows_no_overview_of_the_rigger():
    api.score("lake.duckdb", lake_recipe("tasks.limit=2"), policy=skater)
    async with lab(lake_session("tasks.limit=2"), WIDE) as user:
        await user.press("1", "Success")
        assert not user.pilot.app.screen.query_one(Overview).display
