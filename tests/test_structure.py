"""Rules about the source that import-linter cannot state."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import envlab
from envlab.loop.finding import KINDS
from envlab.store import Verdict
from tests.needs import need_module
from tests.support import ROOT

SOURCE = {
    path.relative_to(ROOT / "envlab").as_posix(): list(ast.walk(ast.parse(path.read_text())))
    for path in ROOT.glob("envlab/**/*.py")
}
SQL = re.compile(r"\b(SELECT\b.*\bFROM|FROM \w+ WHERE|INSERT INTO|UPDATE \w+ SET)\b", re.DOTALL)
DATABASE_METHODS = {"rows", "records", "record", "execute", "insert", "extend", "update", "values"}


def holds_sql(node):
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str) and bool(SQL.search(node.value))
    if isinstance(node, ast.Attribute) and node.attr in DATABASE_METHODS:
        return ast.unparse(node.value).rpartition(".")[2] == "db"
    return False


def test_only_the_store_and_the_ready_queries_hold_sql():
    holders = {name for name, nodes in SOURCE.items() if any(map(holds_sql, nodes))}
    assert "store/episodes.py" in holders
    assert {name for name in holders if not name.startswith("store/")} == {"tui/queries.py"}


def test_each_way_in_which_a_component_can_fail_is_a_verdict():
    codes = {
        part.value
        for nodes in SOURCE.values()
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "ComponentError"
        for part in ast.walk(node.args[0])
        if isinstance(part, ast.Constant) and part.value
    }
    assert len(codes) > 10 and codes <= set(Verdict)


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name for nodes in SOURCE.values() for node in nodes if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_one_loop_steps_a_game_but_where_a_person_or_a_trainer_does():
    steppers = {
        name
        for name, nodes in SOURCE.items()
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("game.step")
    }
    assert steppers == {
        "harness/game.py",
        "rollout/manual.py",
        "exchange/gym.py",
        "exchange/mcp_episodes.py",
        "bench/browser.py",
    }


def test_only_the_parts_ask_which_part_is_in_use():
    own = ("proposers/", "criteria/", "teachers/", "learners/")
    names = {name for kind in KINDS for name in kind.names()} | {"mistake", "imitation+grpo"}
    asked = re.compile(r"\.(kind|kinds|objective|by|way|learners)\b|(proposer|criterion)\.name")
    askers = []
    for file, nodes in SOURCE.items():
        for node in nodes:
            if isinstance(node, ast.Compare) and not file.startswith(own):
                texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                if texts & names and asked.search(ast.unparse(node)):
                    askers.append(f"{file}: {ast.unparse(node)}")
    assert askers == []


def test_a_type_checker_knows_every_public_name():
    need_module("mypy")
    lines = [f"reveal_type(envlab.{name})" for name in envlab.__all__]
    Path("use.py").write_text("\n".join(["import envlab", *lines, "envlab.Stak"]))
    options = ["--follow-imports=silent", "--ignore-missing-imports", "--no-site-packages"]
    command = [sys.executable, "-m", "mypy", *options, "use.py"]
    done = subprocess.run(command, capture_output=True, text=True, env={"MYPYPATH": str(ROOT)})
    types = re.findall(r'Revealed type is "(.*)"', done.stdout)
    assert len(types) == len(lines) and "Any" not in types
    assert 'has no attribute "Stak"' in done.stdout
