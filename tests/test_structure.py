"""Rules about the source that import-linter cannot state."""

import ast
import re

from envlab.store import Verdict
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
