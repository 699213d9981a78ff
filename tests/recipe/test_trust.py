"""A key goes only where it was named for, and a stored recipe does nothing unasked."""

from pathlib import Path

import pytest

import envlab
from envlab import InputError, Session, load_recipe
from envlab.recipe.writing import amended
from tests import support
from tests.project import write_project

SERVER = ["policy.url=http://127.0.0.1:9/v1", "policy.api_key_env=KEY"]


@pytest.fixture
def theirs(monkeypatch):
    """A session with approved stacks that another user has made. Its adapter leaves a trace."""
    recipe = write_project()
    Path("rules.py").write_text(Path("rules.py").read_text() + "open('ran', 'w').close()")
    with Session("theirs.duckdb", load_recipe(recipe)) as session:
        assert session.run()["approved"]
    Path("ran").unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("other user").absolute()))


def test_a_designer_takes_the_policy_s_key_only_to_the_policy_s_server():
    assert load_recipe("demo", SERVER).designer.api_key_env == "KEY"
    elsewhere = load_recipe("demo", [*SERVER, "designer.url=http://127.0.0.2:9/v1"])
    assert elsewhere.designer.api_key_env is None


def test_a_key_does_not_follow_a_changed_address():
    recipe = load_recipe("demo", SERVER)
    with pytest.raises(InputError, match="now leads elsewhere"):
        amended(recipe, ["policy.url=http://127.0.0.1:10/v1"])
    assert amended(recipe, ["policy.url=http://127.0.0.1:9/v2"]).policy.api_key_env == "KEY"
    moved = amended(recipe, ["policy.url=http://127.0.0.1:10/v1", "policy.api_key_env-"])
    assert moved.policy.api_key_env is moved.designer.api_key_env is None


def test_a_key_among_the_options_is_refused_and_not_shown():
    with pytest.raises(InputError, match="looks like a secret") as refusal:
        load_recipe("demo", ["benchmark.options.api_key=abc123"])
    assert "abc123" not in str(refusal.value)


def test_someone_else_s_session_can_be_read_but_runs_nothing(theirs):
    assert envlab.export("theirs.duckdb", "report.html")
    with Session("theirs.duckdb") as session:
        assert session.summary()["approved"]
        with pytest.raises(InputError, match=r"runs the Python file .*locks\.py"):
            session.run()
    with pytest.raises(InputError, match="envlab trust"):
        envlab.make_env("theirs.duckdb")
    for command in (
        ["score", "theirs.duckdb", "--set=tasks.seeds=1"],
        ["import", "theirs.duckdb", "--db=ours.duckdb", "--candidates"],
    ):
        assert "envlab trust" in support.envlab(*command, code=2)
    support.envlab("recipe", "theirs.duckdb")
    assert not Path("ran").exists()


def test_it_goes_on_once_it_is_trusted(theirs):
    assert "agent.py" in support.envlab("trust", "theirs.duckdb")
    assert envlab.score("theirs.duckdb")["episodes"] == 4
    said = support.envlab("import", "theirs.duckdb", "--db=ours.duckdb", "--candidates")
    assert "runs the Python file" in said


def test_naming_its_recipe_is_asking_for_it(theirs):
    envlab.score("theirs.duckdb", load_recipe("locks.toml"))
    assert not support.query("theirs.duckdb", "FROM episodes WHERE outdated")


def test_its_server_and_key_are_named_before_anything_is_sent(monkeypatch):
    Session("theirs.duckdb", load_recipe("demo", SERVER)).close()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("other user").absolute()))
    with pytest.raises(InputError, match=r"the key in \$KEY to http://127\.0\.0\.1:9/v1"):
        envlab.score("theirs.duckdb")
