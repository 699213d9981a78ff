"""The Skills and Results pages."""

import sys
from pathlib import Path

import pytest

from envlab.recipe import requirements
from tests.learning import evolve, learning_session
from tests.pilot import NARROW, WIDE, lab
from tests.support import one_row

SMALL = "tasks.limit=2", "eval.limit=6", "eval.seeds=1"
EDITOR = """import sys, pathlib
path, once = pathlib.Path(sys.argv[1]), pathlib.Path("once")
old, new = ("##  text", "## text\\nMine [/]") if once.exists() else ("## text", "##  text")
path.write_text(path.read_text().replace(old, new))
once.touch()
"""


async def test_evolving_waits_for_each_review(monkeypatch):
    fetched = []
    monkeypatch.setattr(requirements, "absent_models", lambda *_, **__: ["minilm"] * (not fetched))
    monkeypatch.setattr(requirements, "fetch_models", lambda *_, **__: fetched.append(True))
    async with lab(session := learning_session(*SMALL)) as user:
        await user.press("8", "No skill yet")
        await user.press("4", "Nothing is scored yet")
        await user.press("v", "This needs minilm")
        await user.press("y", "It waits for your reviews")
        await user.sees("Review (2)")
        assert fetched and not session.db.rows("FROM arms")
        while user.app.status.evaluating:
            await user.waits(lambda: user.app.summary.waiting or not user.app.status.evaluating)
            if user.app.summary.waiting:
                await user.press("3 n a")
        await user.press("4", "Held-out success after round 2")
        assert {row["decided_by"] for row in session.db.rows("FROM decisions")} == {"person"}


async def test_from_a_disagreement_and_a_skill_to_their_episodes(monkeypatch):
    Path("editor.py").write_text(EDITOR)
    monkeypatch.setenv("EDITOR", f"{sys.executable} editor.py")
    evolve(session := learning_session(*SMALL))
    async with lab(session, page=None) as user:
        await user.sees("Tasks that they disagree on")
        await user.sees("Next: write the report. Press 6, then e.")
        await user.press("enter", ", won")
        await user.press("8", "Weakness")
        number = user.app.screen.shown.skill.id
        await user.press("t", "evaluation")
        await user.press("enter", f"Skill {number} ")
        await user.press("8 enter", "won · train-")
        await user.press("escape c", "Decision ✓ approved")
        await user.press("8 space", "harnessed off")
        await user.press("e", "Keep the three headings")
        await user.press("e", "edited")
        await user.sees("Mine [/]")
        assert not one_row(session.db, "FROM skills WHERE id = ?", number)["enabled"]


async def test_an_undo_that_withdraws_scores_asks_first():
    evolve(session := learning_session(*SMALL))
    async with lab(session) as user:
        await user.press("3 u", "This also withdraws 1 scored round")
        await user.press("n")
        assert session.db.rows("FROM scores")
        await user.press("u", "This also withdraws")
        await user.press("y")
        await user.waits(lambda: not session.db.rows("FROM scores"))


@pytest.mark.parametrize("size", [NARROW, WIDE], ids=["narrow", "wide"])
async def test_snapshots(size):
    evolve(session := learning_session(*SMALL), 2)
    async with lab(session, size) as user:
        for name, key in {"skills": "8", "results": "4"}.items():
            await user.press(key)
            await user.finds_snapshot(name)
