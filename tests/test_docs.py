"""The manual, held to the program."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from envlab.cli.app import app
from envlab.cli.groups import GROUPS
from envlab.views.glossary import TERMS
from tests.support import ROOT, envlab, lake_session

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("adapters/*/README.md")]
COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for page in PAGES
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    for line in block.replace("\\\n", "").splitlines()
    if line.startswith("envlab ")
]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_each_command_has_flags_and_arguments_that_exist(words):
    command = typer.main.get_command(app)
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    assert not command.make_context("envlab", list(words)).args


def test_the_commands_that_need_no_model_run():
    with lake_session("tasks.limit=1") as session:
        session.run()
    Path("sessions").mkdir()
    for name in ("demo.duckdb", "night.duckdb", "sessions/demo.duckdb"):
        shutil.copy(session.path, name)
    shutil.copy(ROOT / "docs/examples/guess.py", ".")
    shutil.copytree(ROOT / "components", "components")
    ran = [
        envlab(*words)
        for words in COMMANDS
        if words[0] in ("sql", "export", "play", "check", "verify")
        and (Path(words[1]).is_file() or words[1] in ("toy24", "frozenlake", "taxi"))
        and not any(word.endswith(".json") for word in words)
    ]
    assert len(ran) >= 9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_reference_is_what_the_code_says():
    written = runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()
    assert written == (ROOT / "docs/reference.md").read_text(), "Run `make reference`."


def test_the_help_lists_every_command_once():
    listed = [name for commands in GROUPS.values() for name in commands]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_every_documented_column_exists():
    rows = re.findall(r"^\| `(\w+)` \| (.*) \|$", (ROOT / "docs/session.md").read_text(), re.M)
    with lake_session() as session:
        for view, text in rows:
            columns = re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", text))
            assert session.db.rows(f"SELECT {', '.join(columns)} FROM {view} LIMIT 0") == []
    assert len(rows) == 22


def test_the_glossary_is_the_one_on_the_screen():
    words = (ROOT / "docs/concepts.md").read_text().partition("## Words")[2]
    rows = re.findall(r"^\| (.*) \| (.*) \|$", words, re.M)
    assert dict(rows[1:]) == TERMS
