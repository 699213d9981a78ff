"""Setting a session up, and letting it grow."""

from pathlib import Path

import pytest

from envlab import InputError, Session, load_recipe, save_recipe
from envlab.recipe.loading import recipes
from envlab.tui.form import StartForm
from tests.learning import evolve, learning_session
from tests.needs import need_model
from tests.support import do, envlab, lake_recipe, lake_session, query

EPISODES = "SELECT task, stack, seed, outcome FROM episodes ORDER BY ALL"


def test_more_tasks_end_where_a_session_that_began_with_them_does():
    with lake_session("tasks.limit=1") as session:
        session.run()
    with lake_session() as grown, lake_session(path="whole.duckdb") as whole:
        assert grown.run()["tasks"] == whole.run()["tasks"] == 3
        assert grown.db.rows(EPISODES) == whole.db.rows(EPISODES)
    with lake_session("tasks.limit=1") as session:  # the first recipe still resumes it
        assert session.recipe.tasks.limit == 3


def test_more_attempts_take_up_the_tasks_that_had_run_out():
    changes, policy = ("designer.kind=random", "tasks.limit=1"), lambda turn: do("up")[0]
    for attempts in (1, 7):
        with lake_session(*changes, f"rigger.attempts={attempts}", policy=policy) as session:
            assert session.run()["candidates"] == attempts


@pytest.mark.parametrize(
    "change", ["tasks.limit=2", 'tasks.ids=["train-7"]', "rigger.attempts=1", "tasks.rig=false"]
)
def test_a_session_never_shrinks(change):
    lake_session().close()
    with pytest.raises(InputError, match="but not fewer"):
        lake_session(change)
    with Session("lake.duckdb") as session:
        assert session.recipe == lake_recipe()


def test_a_session_file_grows_with_set():
    lake_session().close()
    Path("p.py").write_text("def first(turn):\n    return turn.admissible[0]")
    flags = "--policy=p.py:first", "--set=tasks.limit=5", "--json"
    assert envlab("score", "lake.duckdb", *flags)["tasks"] == 5
    assert len(query("lake.duckdb", "FROM iterations")) == 5
    assert "tasks.max_steps" in envlab("score", "lake.duckdb", "--set=tasks.max_steps=9", code=2)


def test_new_tasks_join_the_controls_and_the_first_round():
    with learning_session("tasks.limit=1", 'eval.arms=["harnessed", "backplay"]') as session:
        evolve(session, 2)
        session.grow(["tasks.limit=2"])
        new = session.db.rows("FROM iterations WHERE task = 'train-1' ORDER BY id")
        assert [(row["control"], row["round"]) for row in new] == [(None, 1), ("backplay", 1)]
        assert not session.db.rows("FROM scores")
        assert evolve(session, 2).round == 2
        with pytest.raises(InputError, match="cannot be set here"):
            session.grow(["policy.model=other"])


def test_a_sample_is_seeded_and_a_larger_one_holds_the_smaller(benchmarks):
    def chosen(limit, *changes):
        recipe = lake_recipe(f"tasks.limit={limit}", *changes)
        return [task.id for task in recipe.training_tasks(benchmarks)]

    sample = chosen(5, "tasks.sample=true")
    assert chosen(5) == [f"train-{n}" for n in range(5)] != sample
    assert chosen(20, "tasks.sample=true")[:5] == sample != chosen(5, "tasks.sample=true", "seed=1")


@pytest.mark.parametrize("changes", [[], ["policy.model=other", "designer.model=smollm2-360m"]])
@pytest.mark.parametrize("name", recipes())
def test_a_saved_recipe_loads_as_it_was(name, changes):
    save_recipe(recipe := load_recipe(name, changes), "new/mine.toml")
    assert load_recipe("new/mine.toml") == recipe
    with pytest.raises(InputError, match="File exists"):
        save_recipe(recipe, "new/mine.toml")


@pytest.mark.parametrize("name", recipes())
def test_an_untouched_form_is_the_recipe(name):
    assert load_recipe(name, StartForm.of(recipe := load_recipe(name)).changes(name)) == recipe


@pytest.mark.parametrize(
    "fields",
    [
        {"tasks": "all", "objective": "steps 4 8", "designer": "backplay"},
        {"tasks": "7 sampled", "objective": "band 0.3 0.6", "benchmark": "taxi"},
        {"tasks": "train-4 train-9", "objective": "weakness It loops.", "policy": "granite-350m"},
        {"policy": "/somewhere/mine.py:act", "objective": "aimed", "designer": "smollm3-3b"},
    ],
)
def test_the_recipe_of_a_form_says_what_its_fields_do(fields):
    form = StartForm(**vars(StartForm.of(load_recipe("demo"))) | fields)
    assert StartForm.of(load_recipe("demo", form.changes("demo"))) == form


def test_the_command_prints_toml_whose_estimate_follows_the_tasks():
    need_model("smollm2-360m")
    Path("out.toml").write_text(text := envlab("recipe", "taxi", "--set=tasks.limit=2"))
    assert load_recipe("out.toml").tasks.limit == 2
    assert " GB free" in text and " h to rig" not in text
    assert " h to rig" in envlab("recipe", "taxi", "--set=policy.think=1000")
