"""The lab through Textual's pilot."""

import asyncio
import re
import shutil
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from envlab import contract
from envlab.cli.sessions import locate
from envlab.recipe import project, requirements
from envlab.rollout.job import Job
from envlab.service import channel
from envlab.service.client import Client
from envlab.service.messages import GetStatus
from envlab.service.scheduler import Scheduler
from envlab.service.service import SessionService
from envlab.service.status import Pace
from envlab.tui.episodes import EpisodesPage
from tests import tutorials
from tests.needs import need, need_model
from tests.pilot import NARROW, WIDE, lab, opened
from tests.support import (
    ENVLAB,
    LAKE,
    ROOT,
    do,
    hook,
    lake_recipe,
    lake_session,
    one_row,
    query,
    skater,
    until,
)


@pytest.fixture
def reviewed():
    """Three candidates wait."""
    session = lake_session()
    session.run(None)
    return session


def decisions(session):
    rows = session.db.rows("SELECT decision, reason, override FROM candidates ORDER BY id")
    return [tuple(row.values()) for row in rows]


def submit(session, component):
    session.review.submit(1, LAKE.wrap(component), "Mine.")
    session.run(None)


async def test_stepping_through_an_iteration_and_approving():
    async with lab(session := lake_session()) as user:
        await user.press("3", "No candidate yet")
        await user.press("5", "No episode yet")
        await user.press("2", "the policy plays this task")
        for told in (
            "names a weakness",
            "writes a component",
            "give a verdict",
            "waits for your decision",
        ):
            await user.press("s", told)
        await user.press("enter", "Verdict ✓ accept")
        await user.press(
            "enter enter", "Came back"
        )  # Enter leads to the cited step, and no further
        assert decisions(session) == [(None, None, False)]
        await user.press("escape", "Verdict")
        await user.press("a", "Decision ✓ approved")
        await user.press("u", "? waiting")
        assert decisions(session) == [(None, None, False)]


async def test_each_page_names_the_next_step_and_empty_ones_stay_away():
    async with lab(lake_session("tasks.limit=1"), page=None) as user:
        await user.sees("▸1 Score")
        await user.sees("Next: score the policy. Press s.")
        assert "SQL" not in user.screen and "paused" not in user.screen
        await user.press("4", "Next: score the policy. Press 1, then s.")
        await user.press("1 s", "Next: find what to teach. Press 2, then n.")
        await user.press("2 n", "Next: approve or reject 1 candidate. Press 3, then a or r.")
        await user.press("3", "It did")
        await user.press("a", "Next: teach, and see whether it helped. Press 4, then e.")
        await user.sees("finished")
        assert "7 SQL" in user.screen and "Skills" not in user.screen


async def test_a_session_opens_where_its_news_is(reviewed):
    async with lab(reviewed, page=None) as user:
        await user.sees("▸3 Review (3)")
        await user.sees("waiting for your reviews")


async def test_the_start_screen_lists_the_users_own_first():
    project.write(Path("desk"))
    Path("other.toml").write_text("[tool.ruff]")
    async with opened(None) as user:
        await user.sees("yours desk/recipe.toml")
        assert user.app.screen.entries[:2] == ["desk/recipe.toml", "demo"]


async def test_running_to_a_review_running_on_and_the_queue():
    async with lab(session := lake_session()) as user:
        await user.press("n", "3 Review (1)")
        await user.sees("paused")
        assert session.summary()["candidates"] == 1
        await user.press("j j x", "skipped")
        await user.press("g", "3 Review (2)")
        await user.press("3", "? waiting")
        await user.press("a", "Approved candidate 1")
        await user.sees("Task train-1")
        await user.press("r", "overrides the verdict")
        await user.types("too [b]easy", "rejected (an override): too [b]easy")
        assert decisions(session)[:2] == [
            ("approved", None, False),
            ("rejected", "too [b]easy", True),
        ]


async def test_live_rollouts_pause_and_cancel():
    gate = threading.Semaphore(0)

    def slow(turn):
        gate.acquire(timeout=30)
        return do("up")[0]

    async with lab(session := lake_session(policy=slow)) as user:
        gate.release(2)
        await user.press("g", "▶ playing step 2: up → Row 0")
        await user.press("p", "stepping")
        await user.press("c")
        await user.waits(session.jobs.active[1].cancelled.is_set)
        gate.release(99)
        await user.sees("the policy plays this task")
        assert session.summary()["episodes"] == 0


async def test_an_override_asks_first(reviewed):
    submit(reviewed, contract("action_budget", actions=1))
    async with lab(reviewed) as user:
        await user.press("enter", "✗ too hard")
        await user.press("a", "Approve it anyway?")
        await user.press("enter n", "Verdict")
        assert decisions(reviewed)[-1][0] is None
        await user.press("a", "anyway")
        await user.press("y", "Approved candidate 4")
        await user.press("j j", "approved (an override)")
        await user.press("w", "Its name")
        await user.types("my_budget", "Saved")
        assert Path("components/my_budget.py").read_text() == contract("action_budget").source


async def test_editing_validates_again_and_a_refused_edit_is_not_lost(reviewed, monkeypatch):
    Path("editor.py").write_text(
        "import sys, pathlib\np = pathlib.Path(sys.argv[1]); t = p.read_text()\n"
        "mended = t.replace('oops', '').replace('\\nright', '\\nup', 1)\n"
        "p.write_text(mended if 'oops' in t else t + 'oops')"
    )
    monkeypatch.setenv("EDITOR", f"{sys.executable} editor.py")
    async with lab(reviewed, WIDE) as user:
        await user.press("3", "Verdict")
        await user.press("e", "Line 6 is no action")
        await user.press("e", "Yours An edit of candidate 1.")
        await user.sees("+> up")
        await user.waits(lambda: one_row(reviewed.db, "FROM candidates WHERE id = 4")["verdict"])
        await user.sees("1 replaced train-0")
        assert "rejected" not in user.screen


async def test_more_rollouts(reviewed):
    before = one_row(reviewed.db, "FROM candidates WHERE id = 1")["rollouts"]
    async with lab(reviewed) as user:
        await user.press("3", "Verdict")
        await user.press("m")
        await user.waits(
            lambda: reviewed.db.rows(
                "FROM candidates WHERE id = 1 AND verdict IS NOT NULL AND rollouts >= ?", before + 8
            )
        )


async def test_searching_layers_copying_comparing_and_forking(reviewed):
    submit(reviewed, contract("sticky_actions", rate=0.85))
    async with lab(reviewed, WIDE) as user:
        await user.press("5 slash")
        await user.types("outcome:won you REACH the goal")
        await user.waits(lambda: "✓ won" in user.screen and "lost" not in user.screen)
        await user.press("slash")
        await user.types("'; DROP TABLE step; --", "Nothing matches")
        await user.press("escape", "✗ lost")
        await user.press("m j m", "≠")
        await user.press("escape")
        [changed] = reviewed.db.rows("FROM steps WHERE sent <> ran AND n = 2 LIMIT 1")
        await user.press("slash")
        await user.types(f"id:{changed['episode']}")
        await user.waits(lambda: user.app.screen.query_one("Rows").row_count == 1)
        await user.press("enter", "Came back")
        await user.press("j j", "1 sticky_actions, filter_action")
        await user.press("y", "Copied")
        assert changed["shown"] in user.app.clipboard
        await user.press("k", "Reward 0")
        await user.press("f", f"Forked from episode {changed['episode']} at step 1")
        await user.sees("Starts the episode after 1 action")


async def test_paging_through_episodes():
    session = lake_session()
    last = session.run(None)["episodes"]
    async with lab(session) as user:
        await user.press("5", f"{last} train")
        await user.press("right_square_bracket", f"{last - 40} train")
        await user.press("left_square_bracket", f"{last} train")


async def test_playing_a_stack_by_hand(reviewed):
    async with lab(reviewed) as user:
        await user.press("3", "Verdict")
        await user.press("h", "6 steps left")
        await user.types("jump", "Expected do(")
        await user.press("tab down enter", "4 steps left")
        await user.press("escape", "Verdict")
        await user.waits(
            lambda: reviewed.db.rows("FROM episodes WHERE purpose = 'manual' AND length = 2")
        )


async def test_the_sql_console(reviewed):
    async with lab(reviewed) as user:
        await user.press("7", "Outcomes by purpose")
        for column in (
            "purpose outcome n",
            "id attempt way",
            "action n refused",
            "0 rows",
            "view columns",
        ):
            await user.press("enter j", column)
        await user.press("slash")
        await user.types("DELETE FROM step", "read-only")
        await user.types("SELECT '[/]' AS \"[b]\" FROM range(900)", "The first 500 rows. [b] [/]")


async def test_outside_text_stays_text(reviewed):
    nasty = "[/] [blocked] [@click=app.quit]x[/] \\x1b[2J"
    submit(reviewed, hook("filter_observation", f"return Observation('{nasty}' + 'y' * 10**6)"))
    async with lab(reviewed, WIDE) as user:
        await user.press("5", "Page 1")
        await user.press("enter", "Shown [/] [blocked] [@click=app.quit]x[/]")
        await user.sees("\\x1b[2Jyyy")
        await user.press("j", "Sent")
        assert "\x1b" not in user.screen


async def test_help_the_palette_the_mouse_and_the_light_theme(reviewed):
    async with lab(reviewed) as user:
        await user.pilot.click("#tabs", offset=(20, 0))
        await user.sees("Verdict")
        await user.press("question_mark", "Edit in $EDITOR")
        await user.press("escape T ctrl+p")
        await user.press("A p p r o v e", "against the verdict")
        await user.press("enter", "Approved candidate 1")
        assert not user.app.current_theme.dark


@pytest.mark.parametrize("size", [NARROW, WIDE], ids=["narrow", "wide"])
async def test_snapshots(reviewed, size):
    reviewed.review.approve(3)
    async with lab(reviewed, size) as user:
        for name, keys in {
            "rigger": "2",
            "review": "3",
            "step": "enter enter",
            "overview": "1",
        }.items():
            await user.press(keys)
            await user.finds_snapshot(name)


async def test_a_failing_model_shows_a_message_and_starts_again():
    def broken(turn):
        raise RuntimeError("no luck")

    async with lab(session := lake_session(policy=broken)) as user:
        await user.press("s", "The model failed")
        assert "lake.duckdb.log" in "".join(user.screen.replace("│", "").split())
        session.sampler(Job()).policy.function = skater
        await user.press("s", "names a weakness")


async def test_the_start_screen_says_what_is_missing_downloads_and_begins(monkeypatch):
    absent = ["smollm2-360m"]
    release = threading.Event()

    def fetch(recipe, progress):
        progress("the weights", 1, 4)
        release.wait(30)
        absent.clear()

    monkeypatch.setattr(requirements, "absent_models", lambda recipe: list(absent))
    monkeypatch.setattr(requirements, "fetch_models", fetch)
    need_model("smollm2-360m")
    async with opened(None) as user:
        await user.sees("smollm2-360m is not on disk. Press d")
        await user.press("d", "25%")
        release.set()
        await user.sees("Nothing is missing")
        await user.press("tab")
        await user.types("taxy", "Did you mean taxi?")
        await user.types("taxi", "Next: score the policy")
    async with opened(None) as user:
        await user.sees("recent demo")
        await user.press("enter", "Next: score the policy")
        sql = "SELECT value->>'$.benchmark.name' AS n FROM meta WHERE key = 'recipe'"
        assert query(user.app.client.path, sql) == [{"n": "taxi"}]


async def test_a_killed_owner_shows_a_message_and_starts_again(reviewed):
    reviewed.close()
    (client := Client(reviewed.path)).connect()
    async with opened(client) as user:
        await user.press("3", "Verdict")
        await user.press("a", "Approved candidate 1")
        client.process.kill()
        await user.sees("has ended. Finished work is kept. Press R")
        await user.press("R")
        await user.waits(lambda: "Press R" not in user.screen)
        await user.press("u", "3 Review (3)")


async def test_attaching_to_a_run_deciding_and_leaving():
    gate = threading.Event()

    def held(turn):
        if turn.task == "train-1":
            gate.wait(60)
        return skater(turn)

    with (
        lake_session(policy=held) as session,
        channel.serving(session.path, SessionService(scheduler := Scheduler(session, Pace.RUN))),
    ):
        (run := threading.Thread(target=scheduler.finish, args=(None, print))).start()
        assert stat.S_IMODE(channel.address(session.path).parent.stat().st_mode) == 0o700
        (client := Client(session.path)).connect()
        async with opened(client) as user:
            await user.sees("running · attached")
            await user.sees("3 Review (1)")
            await user.press("p 3", "Verdict")
            await user.press("a", "Decision")
        gate.set()
        run.join(60)
        assert (session.summary()["approved"], session.summary()["waiting"]) == (1, 2)


async def test_the_real_model_goes_through_an_iteration_and_the_approval_is_kept():
    recipe = lake_recipe(
        "designer.kind=model", 'tasks.ids=["train-2"]', f"policy.model={need_model('smollm2-360m')}"
    )
    (client := Client(Path("real.duckdb"), recipe)).connect()
    async with opened(client) as user:
        await user.press("n", "tok/s")
        await user.sees("The designer writes", 300)
        await user.waits(lambda: user.app.summary.waiting or user.app.summary.done, 600)
        await user.press("enter", "Verdict")
        await user.press(
            "a y", "Decision ✓ approved"
        )  # `y` answers, should the verdict be against it
    (client := Client(Path("real.duckdb"))).connect()
    async with opened(client) as user:
        await user.sees("✓ approved")
        await user.sees("The agent")
        await user.press("5", "Page 1")
        await user.press("enter", "Came back")
        await user.press("j p", "Walk over the ice")


async def test_the_tutorial_of_a_first_review():
    need_model("smollm2-360m")
    need_model("minilm")
    opening, *later = tutorials.commands("first-review.md")
    page = (ROOT / "docs/first-review.md").read_text()
    steps = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", page, re.MULTILINE)
    (client := Client(*locate(opening[-1], None, None, None))).connect()
    async with opened(client, WIDE, page=None) as user:
        for keys, shown in steps:
            await user.press(keys)
            await user.sees(shown, 300)
            await user.waits(lambda: not user.app.status.scoring, 300)
    done = tutorials.follow(later, ["--set=eval.limit=2", "--set=eval.seeds=1"])
    assert len(steps) == 6 and done["eval"]["arms"]["harnessed"]["skills"]
    assert "too little evidence" in Path("report.html").read_text()


def test_in_a_real_terminal_and_quitting_leaves_no_process(reviewed):
    need(shutil.which("tmux"), "tmux is not installed")
    reviewed.close()

    def tmux(*args):
        return subprocess.run(
            ["tmux", "-u", "-S", "tmux.sock", *args], capture_output=True, text=True
        ).stdout

    def press(keys, sees):
        tmux("send-keys", *keys.split())
        until(lambda: sees in tmux("capture-pane", "-p"))

    pid = tmux(
        "new", "-dP", "-F", "#{pane_pid}", "-x", "80", "-y", "24", *ENVLAB, "open", "lake.duckdb"
    )
    try:
        press("", "Weakness")
        press("3", "Verdict")
        press("a", "Approved candidate 1")
        press("h", "steps left")
        press("Escape", "Verdict")
        family = [psutil.Process(int(pid)), *psutil.Process(int(pid)).children(recursive=True)]
        assert len(family) > 1
        tmux("send-keys", "q")

        def ended(process):
            with suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        until(lambda: all(map(ended, family)))
    finally:
        tmux("kill-server")


async def test_an_answer_that_arrives_after_quitting_is_not_drawn(reviewed):
    async with lab(reviewed) as user:
        app = user.app
    app.client.send = lambda message: None
    with pytest.raises(asyncio.CancelledError):
        await app.send(GetStatus())


async def test_a_slow_map_holds_back_neither_the_pane_nor_the_frames(reviewed, monkeypatch):
    def slow(*given):
        released.wait(60)
        return scene(*given)

    scene, released = SessionService.scene, threading.Event()
    monkeypatch.setattr(SessionService, "scene", slow)
    async with lab(reviewed, WIDE) as user:
        await user.sees("Baseline episodes")
        assert "the agent" not in user.screen
        released.set()
        await user.sees("the agent")


async def test_a_page_that_loads_slowly_is_drawn_meanwhile(reviewed, monkeypatch):
    async def slow(page):
        held.append(page.app._batch_count)
        await asyncio.sleep(60)

    held = []
    monkeypatch.setattr(EpisodesPage, "load", slow)
    async with lab(reviewed) as user:
        await user.press("5")
        await user.waits(lambda: held and not user.app._batch_count, 10)
        assert held[0] > 0
