"""An episode counts only for the benchmark and the policy that it was played with."""

import random
import shutil
import warnings
from functools import partial
from pathlib import Path

import pytest

import envlab
from envlab import InputError, Session, load_recipe
from envlab.rollout.function_identity import digest
from tests.needs import need_model
from tests.project import ADAPTER, LENIENT, STRICT, write_codes, write_policy, write_project
from tests.support import do, query

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scored(*changes, path="s.duckdb", recipe="locks.toml", **options):
    return envlab.score(path, load_recipe(recipe, changes), **options)


def stored(path="s.duckdb"):
    """Return how many episodes count, and how many are outdated."""
    counts = "SELECT count(*) FILTER (NOT outdated) AS a, count(*) FILTER (outdated) AS b"
    return tuple(query(path, f"{counts} FROM episodes")[0].values())


def dials(number, turn):
    return do(number)[0]


def knows(turn):
    return do(turn.first.partition("code ")[2][len(turn.history)])[0]


EDITS = {
    "the adapter's code": lambda: Path("rules.py").write_text("def opens(*_):\n    return False"),
    "the data folder": lambda: write_codes(train_0="2", train_1="2"),
    "the file jammed.txt": lambda: Path("jammed.txt").write_text("train-0 train-1"),
}


@pytest.mark.parametrize("runtime", ["inline", "worker"])
@pytest.mark.parametrize("what", EDITS)
def test_an_edited_benchmark_is_played_afresh_and_says_so(what, runtime):
    write_project()
    assert scored(f"benchmark.runtime={runtime}", policy=knows)["wins"] == 4
    EDITS[what]()
    with pytest.warns(UserWarning, match=f"last played: {what}. "):
        assert envlab.score("s.duckdb", policy=knows)["wins"] == 0
    assert stored()[1] == 4


def test_a_file_that_the_constructor_reads_counts_without_a_data_folder():
    write_project()
    beside = ADAPTER.replace("(data /", '(Path(__file__).with_name("data") /')
    Path("locks.py").write_text(beside)
    ones = partial(dials, "1")
    assert scored("benchmark.data-", policy=ones)["wins"] == 0
    write_codes(train_0="111")
    assert scored("benchmark.data-", policy=ones)["wins"] == 2


def test_a_file_that_the_adapter_writes_does_not_count():
    write_project()
    counting = """self.dialled = ""
        count = Path("count.txt")
        count.write_text(str(int(count.read_text()) + 1))"""
    Path("locks.py").write_text(ADAPTER.replace('self.dialled = ""', counting))
    Path("count.txt").write_text("0")
    scored()
    scored()
    assert stored() == (4, 0)


def test_other_options_are_another_benchmark():
    write_project()
    ones = partial(dials, "1")
    assert scored(policy=ones)["wins"] == 0
    assert scored("benchmark.options.digits=1", policy=ones)["wins"] == 2


def test_a_comment_changes_nothing():
    write_project()
    scored()
    Path("rules.py").write_text(f"# How a lock opens.\n\n{STRICT}".replace("\n", "\r\n"))
    Path("agent.py").write_text("# Guesses.\n" + Path("agent.py").read_text())
    scored()
    assert stored() == (4, 0)


def test_with_fingerprints_only_the_edited_task_is_played_again():
    write_project(fingerprints=True)
    scored()
    write_codes(train_1="000")
    with pytest.warns(UserWarning, match="the data of train-1"):
        scored()
    assert query("s.duckdb", "SELECT DISTINCT task FROM episodes WHERE outdated") == [
        {"task": "train-1"}
    ]


def test_an_edit_sets_approvals_aside_and_taking_it_back_restores_them():
    recipe = load_recipe(write_project())
    with Session("s.duckdb", recipe) as session:
        before = session.run()
    assert before["approved"]
    Path("rules.py").write_text(LENIENT)
    with Session("s.duckdb") as session, pytest.warns(UserWarning, match="approval"):
        assert session.run(None)["approved"] == 0
    assert envlab.export("s.duckdb", "stacks", "stacks") == 0
    played = sum(stored())
    Path("rules.py").write_text(STRICT)
    with Session("s.duckdb") as session:
        assert session.run(None) == before | {"warnings": session.summary()["warnings"]}
    assert sum(stored()) == played


def test_a_brought_stack_is_judged_again():
    recipe = load_recipe(write_project(), ["tasks.rig=false"])
    stack = envlab.Stack(benchmark="locks", task="train-0").wrap(envlab.Stage(actions=do("1", "0")))
    with Session("s.duckdb", recipe) as session:
        session.add(stack)
        assert session.run()["approved"] == 1
    Path("jammed.txt").write_text("train-0")
    with Session("s.duckdb") as session:
        summary = session.run()
    assert (summary["candidates"], summary["won"], summary["approved"]) == (1, 0, 0)


def test_an_edit_under_an_open_session_stops_it():
    with Session("s.duckdb", load_recipe(write_project())) as session:
        session.run()
        Path("rules.py").write_text(LENIENT)
        with pytest.raises(InputError, match=r"rules\.py has changed while"):
            session.run()


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("with_recipe", [True, False])
def test_a_project_goes_on_in_another_folder(move, with_recipe):
    first = scored(path="here/s.duckdb", recipe=write_project("here"))
    move("here", "there")
    if Path("here").exists():
        Path("here/rules.py").write_text(LENIENT)  # the copy has files of its own
    again = envlab.score("there/s.duckdb", load_recipe("there/locks.toml") if with_recipe else None)
    assert again["played"] == first["played"]
    assert stored("there/s.duckdb") == (4, 0)


def test_functions_of_one_name_are_told_apart():
    write_project()
    write_codes(train_0="111", train_1="111")
    for number, wins in (("1", 4), ("0", 0), ("1", 4)):
        assert scored(policy=lambda turn, number=number: do(number)[0])["wins"] == wins
    assert stored() == (4, 4)


@pytest.mark.parametrize("name", ["solution", "teacher", "imported"])
def test_a_function_may_have_any_name(name):
    write_project()
    Path("agent.py").write_text(f"def {name}(turn):\n    return turn.admissible[0]")
    scored(f"policy.function=agent.py:{name}")
    envlab.export("s.duckdb", "report.html")
    assert f"played by {name}<" in Path("report.html").read_text()
    assert query("s.duckdb", "SELECT policy FROM episodes")[0]["policy"] != name


def test_a_function_that_counts_its_calls_stays_the_same():
    write_project()
    calls = []

    def counting(turn):
        calls.append(turn.task)
        return turn.admissible[0]

    scored(policy=counting)
    scored(policy=counting)
    assert len(calls) == 12


class Agent:
    def __init__(self, weights):
        self.weights = weights

    def act(self, turn):
        return self.weights


def closure(value):
    return lambda turn: value


@pytest.mark.parametrize(
    "make",
    [
        closure,
        lambda value: partial(dials, value),
        lambda value: Agent(value).act,
        lambda value: closure({"deep": [Agent({value})]}),
        lambda value: closure(pytest.importorskip("numpy").array([value])),
        lambda value: eval("lambda turn: helper()", {"helper": closure(value)}),
        lambda value: eval(f"lambda turn: {value}"),
    ],
)
def test_a_function_is_known_by_its_code_and_its_values(make):
    assert digest(make(1)) == digest(make(1)) != digest(make(2))


def test_an_unseeded_generator_is_no_new_policy():
    assert digest(closure(random.Random())) == digest(closure(random.Random()))


def test_compare_says_that_the_data_differs():
    write_project()
    scored(path="a.duckdb")
    write_codes(train_0="000")
    scored(path="b.duckdb")
    assert "the data folder" in envlab.compare("a.duckdb", "b.duckdb")["recipes"]


def test_an_adapter_s_error_names_its_file_and_line():
    write_project()
    Path("rules.py").write_text("def opens(dialled, code):\n    return 1 / 0")
    assert scored()["error"] == "ZeroDivisionError: division by zero (rules.py, line 2)"


def figures(folder, path, changes):
    """Return all that a user reads of a score and of an evaluation."""
    recipe = load_recipe(folder / "locks.toml", changes)
    with Session(folder / path, recipe) as session:
        found = session.evaluate()
        summary = session.summary()
    score = envlab.score(folder / path, recipe)
    return {
        "score": [(game["task"], game["seed"], game["outcome"]) for game in score["played"]],
        "rigged": [summary[key] for key in ("tasks", "candidates", "approved")],
        **{key: found[key] for key in ("round", "arms", "differences", "curves", "weaknesses")},
    }


@pytest.mark.parametrize("seed", range(2))
def test_after_any_edits_a_resumed_session_gives_what_a_fresh_one_gives(seed):
    need_model("minilm")
    warnings.simplefilter("ignore")
    rng = random.Random(seed)
    folder = Path("project-0")
    write_project(folder, fingerprints=seed % 2)
    settings = {"learn.rounds": 2, "tasks.limit": 1}
    choices = {
        "benchmark.options.digits": [2, 3],
        "eval.split": ["valid", "test"],
        "eval.seeds": [1, 2],
        "eval.arms": ['["none", "harnessed"]', '["original", "harnessed", "random"]'],
        "learn.rollouts": [1, 3],
        "learn.rounds": [1, 2],
        "skills.top": [1, 2],
        "tasks.limit": [2],
        "tasks.seeds": [1, 2],
        "rigger.attempts": [2],
    }
    edits = [
        lambda: (folder / "rules.py").write_text(rng.choice([STRICT, LENIENT])),
        lambda: (folder / "jammed.txt").write_text(rng.choice(["", "train-0", "test-0"])),
        lambda: write_codes(folder, **{rng.choice(["train_0", "test_1"]): "100"}),
        lambda: write_policy(folder, rng.choice([0.0, 0.3])),
    ]
    for step in range(4):
        changes = [f"{key}={value}" for key, value in settings.items()]
        assert figures(folder, "resumed.duckdb", changes) == figures(
            folder, f"fresh-{step}.duckdb", changes
        ), (step, changes)
        for key in rng.sample(sorted(choices), 2):
            settings[key] = rng.choice(choices[key])
        if rng.random() < 0.5:
            rng.choice(edits)()
        if rng.random() < 0.3:
            folder = folder.rename(f"project-{step + 1}")
