"""A week's work in the lab: scoring, one's own stacks, bulk review, growing and comparing."""

import shutil
import subprocess
from pathlib import Path

import pytest

import envlab as api
from envlab import load_recipe
from envlab.service.client import Client
from tests.needs import need, need_model
from tests.own_task import desk, desk_recipe, restarter, trusting
from tests.pilot import NARROW, WIDE, lab, opened
from tests.support import (
    CROSSING,
    ENVLAB,
    LAKE,
    ROOT,
    do,
    hook,
    lake_recipe,
    lake_session,
    query,
    stage,
    until,
)


def approved(session):
    return session.db.values("SELECT id FROM candidates WHERE decision = 'approved' ORDER BY id")


async def test_from_a_score_to_a_weakness_its_episodes_and_the_rigger():
    async with lab(session := lake_session(), WIDE) as user:
        await user.press("1", "score the policy on the training tasks")
        await user.press("s", "of 9 episodes of 3 training tasks")
        await user.sees("the end of 3 lost episodes")
        await user.press("enter", user.app.screen.failings[0].filter)
        await user.waits(lambda: user.app.screen.query_one("Rows").row_count)
        await user.press("enter", "Sent")  # the step that shows it, and not the start
        await user.press("1 h", "score the policy on the held-out tasks")
        await user.press("h", "3 training tasks")
        await user.press("n", "3 Review (1)")
        assert session.summary()["candidates"] == 1


async def test_a_verifiers_reason_leads_to_its_episodes():
    desk()
    async with lab(api.Session("s.duckdb", desk_recipe(), policy=restarter), WIDE) as user:
        await user.press("1", "score the policy on the training tasks")
        await user.press("s", "of 16 training tasks")
        await user.sees("chose the wrong fix")
        await user.press("enter", "reason:chose_the_wrong_fix")
        await user.waits(lambda: user.app.screen.query_one("Rows").row_count)
        await user.press("enter", "· chose the wrong fix · baseline")


async def test_from_the_stress_table_to_the_episodes_that_a_condition_has_lost():
    desk()
    recipe = desk_recipe("stress={rollouts=60, kinds=['closed_path', 'reworded_request']}")
    async with lab(api.Session("s.duckdb", recipe, policy=trusting), NARROW) as user:
        await user.press("1", "or x to stress it")
        await user.press("x", "The worst condition is closed path")
        await user.sees("reworded request")
        await user.press("enter", "id:")
        await user.waits(lambda: user.app.screen.query_one("Rows").row_count)


async def test_a_hundred_candidates_are_filtered_sorted_and_decided_with_one_undo():
    session = lake_session("tasks.limit=4")
    session.run(None)
    async with lab(session) as user:
        await user.press("3", "Task train-0")
        await user.press("a a", "Approved candidate 2")
        await user.sees("Task train-2")
        await user.press("u", "Undid the decision on candidate 2")
        await user.press("u", "Undid the decision on candidate 1")
        await user.press("slash")
        await user.types("nonsense:1", "is no filter")
        await user.press("slash")
        await user.types("id:2,3,4", "3 of 4 cards fit")
        await user.press("o j j j j enter", "Given")
        given = [one.report.given for one in user.app.screen.cards.listed]
        assert given == sorted(given, reverse=True) and len(set(given)) > 1
        await user.press("A", "3 marked")
        await user.press("a")
        await user.waits(lambda: approved(session) == [2, 3, 4])
        await user.sees("Decision ✓ approved")
        await user.press("u")
        await user.waits(lambda: approved(session) == [])
        await user.sees("Review (4)")
        await user.press("escape space space", "2 marked")
        await user.press("r", "in 2 candidates")
        await user.types("No.", "Review (2)")


async def test_importing_growing_saving_and_exporting():
    LAKE.wrap(stage(*CROSSING[:4])).save("mine.json")
    async with lab(session := lake_session("tasks.limit=1"), WIDE) as user:
        await user.press("6", "max_steps = 6")
        await user.press("i")
        await user.types("absent.json", "Cannot read")
        await user.press("i")
        await user.types("mine.json", "Gives away 4 of the solution's 6 steps")
        await user.sees("■ the Stage's path")
        await user.press("a", "Approved candidate 1")
        await user.press("6 g enter", "(tasks.limit)")
        await user.types("2", "limit = 2")
        await user.press("w", "Save the recipe as")
        await user.press("enter", "Saved sessions/my-lake.toml")
        assert not load_recipe("my-lake").changes(session.recipe)
        assert not session.recipe.changes(lake_recipe("tasks.limit=2"))
        await user.press("e enter", "Write it to")
        await user.press("enter", "Wrote 1 report")
        assert "Starts the episode after 4 actions" in Path("lake.html").read_text()
        await user.press("e enter", "Write it to")
        await user.press("enter", "Replace lake.html?")


async def test_comparing_with_another_session_and_opening_where_they_part():
    Path("sessions").mkdir()
    api.score("sessions/stuck.duckdb", lake_recipe("tasks.limit=9"), policy=lambda t: do("up")[0])
    async with lab(lake_session("tasks.limit=9"), WIDE) as user:
        await user.press("6 c", "stuck")
        await user.press("enter", "share no scored task")
        await user.press("1 s", "27 episodes")
        await user.press("6 c", "Another file")
        await user.press("enter", "lake minus stuck is +")
        await user.sees("policy.function skater")
        await user.press("enter", "stuck Episode")
        await user.sees(", won")


async def test_more_rollouts_without_the_function_keep_the_verdict_and_name_a_cure():
    with lake_session("tasks.limit=1") as session:
        session.run(None)
    (client := Client(session.path)).connect()
    async with opened(client, WIDE) as user:
        await user.press("3", "✓ accept")
        await user.press("m", "FILE.py:skater")
        assert "smollm2" not in user.screen
    assert query(session.path, "SELECT verdict FROM candidates") == [{"verdict": "accept"}]


async def test_a_task_that_an_error_stopped_leaves_no_running_state():
    def broken(turn):
        raise RuntimeError("no luck")

    async with lab(lake_session("tasks.limit=1", policy=broken)) as user:
        await user.press("6 i")
        await user.types(str(ROOT / "components/flaky_tools.py"), "None yet. Press m")
        await user.waits(lambda: "validating" not in user.screen)
        await user.press("2 g", "2 tasks stopped by an error")


async def test_the_glossary_and_all_tabs_fit_the_smallest_screen():
    async with lab(lake_session(), NARROW) as user:
        await user.press("5", "▸5 Episodes")
        await user.sees(" 6 Session")
        await user.press("question_mark", "A glossary follows")
        await user.press("end", "trained weights")


@pytest.mark.parametrize("size", [NARROW, WIDE], ids=["narrow", "wide"])
async def test_snapshot_of_a_score(size):
    async with lab(lake_session("tasks.limit=8", "tasks.seeds=6"), size) as user:
        await user.press("1 s", "48 episodes")
        await user.finds_snapshot("score")


def test_a_week_of_work_by_keys_alone_in_a_real_terminal(tmp_path_factory):
    need(shutil.which("tmux"), "tmux is not installed")
    need_model("smollm2-135m")
    need_model("smollm2-360m")
    idea = tmp_path_factory.mktemp("ideas") / "shout.py"
    idea.write_text(
        hook("filter_observation", "return Observation(observation.text.upper())").source
    )

    def tmux(*args):
        command = ["tmux", "-u", "-S", "tmux.sock", *args]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def sees(text):
        return text in " ".join(tmux("capture-pane", "-p").split())

    def press(*keys, until_it_shows):
        for key in keys:
            tmux("send-keys", key)
        try:
            until(lambda: sees(until_it_shows), 200)
        except AssertionError:
            pytest.fail(f"No {until_it_shows!r} on:\n{tmux('capture-pane', '-p')}")

    def set_up(model):
        """Typing replaces the text of the field that Tab has led to."""
        fields = "Tab", "Tab", "Tab", "2", "Tab", model, "Tab", "backplay"
        press(*fields, "Tab", "Tab", f"{model}.duckdb", until_it_shows=f"{model}.duckdb")
        press(until_it_shows="to rig, without learning")

    tmux("new", "-d", "-x", "130", "-y", "38", "env", "-u", "COLUMNS", "-u", "LINES", *ENVLAB)
    try:
        press(until_it_shows="Nothing is missing")
        set_up("smollm2-135m")
        press("Escape", until_it_shows="w Save recipe")
        press("w", until_it_shows="Save the recipe as")
        press("Enter", until_it_shows="Saved sessions/my-frozenlake.toml")
        press("Enter", until_it_shows="Next: score the policy")
        press("1", until_it_shows="policy on the training tasks")
        press("s", until_it_shows="of 6 episodes of 2 training tasks")
        press("6", until_it_shows="Holds")
        press("i", until_it_shows="A stack file")
        press(str(idea), "Enter", until_it_shows="From shout.py")
        press("2", until_it_shows="g Run on")
        press("g", until_it_shows="rigged (")
        until(lambda: sees("waiting for your reviews") or sees("finished"), 600)
        press("3", until_it_shows="Verdict")
        press("A", until_it_shows="marked: a, r and u")
        tmux("send-keys", "a")
        until(lambda: sees("anyway?") or sees("Press u to undo"))
        press("y", until_it_shows="Press u to undo")
        press("6", until_it_shows="Holds")
        press("o", until_it_shows="recent smollm2-135m")
        press("j", "j", until_it_shows="sessions/demo.duckdb")
        set_up("smollm2-360m")
        press("Enter", until_it_shows="Next: score the policy")
        press("1", until_it_shows="policy on the training tasks")
        press("s", until_it_shows="of 6 episodes of 2 training tasks")
        press("6", until_it_shows="Holds")
        press("e", until_it_shows="A report to read")
        press("Enter", until_it_shows="Write it to")
        press("Enter", until_it_shows="Wrote 1 report")
        press("c", until_it_shows="Compare this session with")
        press("Enter", until_it_shows="policy.model smollm2-360m smollm2-135m")
        assert sees("of 2 shared tasks")
    finally:
        tmux("kill-server")
    assert len(query("smollm2-135m.duckdb", "FROM candidates WHERE decision = 'approved'")) > 1
    assert load_recipe("my-frozenlake").policy.model == "smollm2-135m"
    assert "of 6 episodes" in Path("smollm2-360m.html").read_text()
