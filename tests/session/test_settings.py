"""A changed setting is obeyed in all that it touches, or it is refused and changes nothing."""

from pathlib import Path

import pytest

import envlab
from envlab import InputError, Session, load_recipe, save_recipe
from tests import support
from tests.needs import need_model
from tests.project import write_project
from tests.support import query

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def evaluated(*changes):
    need_model("minilm")
    with Session("s.duckdb", load_recipe("locks.toml", ["learn.rounds=2", *changes])) as session:
        return session.evaluate()


def test_a_curve_is_of_the_tasks_that_are_selected_now():
    write_project()
    evaluated("eval.split=valid")
    assert {point["tasks"] for point in evaluated("eval.split=test")["curves"]} == {2}
    assert query("s.duckdb", "SELECT DISTINCT round, split FROM scores ORDER BY 1") == [
        {"round": 1, "split": "test"},
        {"round": 2, "split": "test"},
    ]


def test_a_setting_of_learning_touches_the_first_round_and_can_be_taken_back():
    write_project()
    first = evaluated()
    with pytest.warns(UserWarning, match="learn.rollouts"):
        evaluated("learn.rollouts=5")
    trained = "SELECT training FROM arms WHERE name = 'harnessed' AND round = 1"
    assert query("s.duckdb", trained) == [{"training": 10}]
    episodes = len(query("s.duckdb", "SELECT id FROM episodes"))
    assert evaluated() == first
    assert len(query("s.duckdb", "SELECT id FROM episodes")) == episodes


def test_a_report_names_the_settings_that_its_results_have():
    write_project()
    evaluated("learn.rollouts=7")
    envlab.score("s.duckdb", load_recipe("locks.toml"))
    envlab.export("s.duckdb", "report.html")
    assert '"rollouts": 7' in Path("report.html").read_text().replace("&#34;", '"')


@pytest.mark.parametrize(
    "command",
    [
        ["score", "--held-out", "--set=eval.split=tset"],
        ["run", "--set=policy.function=agent.py:nothing", "--set=tasks.seeds=9"],
        ["eval", "--set=learn.by=grpo"],
        ["evolve", '--set=eval.arms=["none"]'],
    ],
)
def test_a_refused_command_changes_nothing(command):
    need_model("minilm")
    recipe = load_recipe(write_project())
    envlab.score("s.duckdb", recipe)
    before = query("s.duckdb", "FROM meta ORDER BY key"), query("s.duckdb", "FROM iterations")
    support.envlab(command[0], "s.duckdb", *command[1:], code=2)
    assert (
        query("s.duckdb", "FROM meta ORDER BY key"),
        query("s.duckdb", "FROM iterations"),
    ) == before


def test_a_refused_command_leaves_no_new_session():
    write_project()
    support.envlab("evolve", "locks.toml", "--db=s.duckdb", '--set=eval.arms=["none"]', code=2)
    assert not list(Path().glob("s.duckdb*"))


def test_set_is_obeyed_or_refused_when_it_names_the_first_value():
    write_project()

    def episodes(*changes):
        return envlab.score("s.duckdb", load_recipe("locks.toml", changes))["episodes"]

    assert episodes("tasks.limit=1") == 2
    assert episodes("tasks.limit=2", "tasks.seeds=1") == 2
    assert episodes("tasks.limit=2", "tasks.seeds=2") == 4
    with pytest.raises(InputError, match="but not fewer"):
        episodes("tasks.limit=1")


@pytest.mark.parametrize(
    "name, change",
    [
        ("demo", "imitation.learning_rate=0.1"),
        ("demo", "teacher.patience=2"),
        ("demo", "designer.calls=5"),
        ("demo", "policy.api_key_env=KEY"),
        ("demo-teach", "train.learning_rate=0.1"),
        ("demo-teach", "teacher.temperature=1"),
        ("demo-teach", "teacher.budget=9"),
        ("demo-teach", "skills.top=2"),
    ],
)
def test_a_key_without_effect_is_refused(name, change):
    with pytest.raises(InputError, match=f"{change.partition('=')[0]} can have no effect"):
        load_recipe(name, [change])


def test_a_file_s_key_without_effect_is_refused_unless_a_change_has_made_it_so():
    Path("r.toml").write_text('benchmark.name = "taxi"\nimitation.passes = 2')
    with pytest.raises(InputError, match=r"r\.toml: imitation\.passes can have no effect"):
        load_recipe("r.toml")
    assert load_recipe("r.toml", ["learn.by=imitation"]).imitation.passes == 2
    save_recipe(recipe := load_recipe("demo-teach", ["learn.by=grpo"]), "saved.toml")
    assert not load_recipe("saved.toml").changes(recipe)


def test_removing_a_mistyped_key_is_refused():
    with pytest.raises(InputError, match=r"tasks\.limit"):
        load_recipe("demo", ["tasks.limt-"])
