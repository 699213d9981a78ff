import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envlab import InputError, load_recipe
from envlab.llm import files
from envlab.recipe.loading import recipes
from tests.needs import need_model
from tests.own_task import desk
from tests.support import HAND, ROOT, WIN, envlab, hook, lake_session, stage


def test_tasks_and_verify():
    assert {"id": "1,2,3,4", "split": "train"}.items() <= next(
        t for t in envlab("tasks", "toy24", "--json") if t["id"] == "1,2,3,4"
    ).items()
    result = envlab("verify", "frozenlake", "--limit", 4, "--set", "options.size=6", "--json")
    assert (result["tasks"], result["solution_wins"], result["idle_wins"]) == (4, 4, 0)


def test_verify_searches_only_training_tasks_and_asks_before_it_touches_real_things():
    tasks = desk(10)
    result = envlab("verify", "desk.py", "--search", "--json")
    training = sum(not task["held_out"] for task in tasks)
    assert (result["searched"], result["search_wins"]) == (training, training)
    file = Path("desk.py")
    file.write_text(file.read_text().replace(", check)\n", ", check, reset=len)\n"))
    assert "add --explore" in envlab("verify", "desk.py", "--search", code=2)
    assert envlab("verify", "desk.py", "--search", "--explore", "--json")["search_wins"] == training


def test_verify_names_a_tool_that_raises_and_fails_if_nothing_can_be_taught():
    desk(6)
    file = Path("desk.py")
    broken = """def lost(state):
    "Look."
    return stat


Desk = envlab.from_tools("Help.", [lost], "tasks.jsonl", check)
"""
    file.write_text(file.read_text().partition("Desk =")[0] + broken)
    said = envlab("verify", "recipe.toml", "--search", "--set=teacher.budget=50", code=1)
    assert "A try of lost ended in an error" in said and "'stat' is not defined" in said
    assert "Next:" not in said


def test_verify_takes_the_searchs_settings_only_where_it_searches():
    desk(6)
    short = "desk.py", "--set=tasks.max_steps=1"
    assert envlab("verify", "desk.py", "--search", "--json")["search_wins"] > 0
    assert envlab("verify", *short, "--search", "--json", code=1)["search_wins"] == 0
    assert "unknown key" in envlab("verify", *short, code=2)


def test_an_unknown_key_gets_one_line_and_no_librarys_warning():
    desk(6)
    said = envlab("tasks", "recipe.toml", "--set=flavour.of=red", code=2)
    assert said.strip() == "Error: recipe.toml: unknown key benchmark.flavour."


def test_play_takes_files_as_windows_saves_them():
    contract = hook(
        "filter_action",
        "first = not env_state.extras\nenv_state.extras['seen'] = True\n"
        "return Blocked('später') if first else action",
    )
    actions = json.dumps([vars(action) for action in [WIN[0], *WIN]], indent=1)
    for name, text in (("my rule.PY", contract.source), ("a.json", actions)):
        Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    result = envlab(
        "play", "toy24", HAND.task, "--stack", "my rule.PY", "--actions", "a.json", "--json"
    )
    assert (result["outcome"], [step["blocked"] for step in result["steps"]]) == (
        "won",
        [True] + [False] * 4,
    )
    assert result["steps"][0]["observation"]["text"].startswith("[blocked] später")


def test_play_asks_and_shows_escape_codes_as_text():
    HAND.wrap(stage(*WIN[:3]), hook("filter_observation", "return Observation('\\x1b[2J')")).save(
        "s.json"
    )
    said = envlab("play", "--stack", "s.json", stdin="?\nstop\n")
    assert "Outcome: won" in said and "\\x1b[2J" in said and "\x1b" not in said


def test_check_answers_no_with_exit_code_1():
    Path("idle.py").write_text(hook("filter_action", "return action").source)
    result = envlab("check", "toy24", HAND.task, "--stack", "idle.py", "--json", code=1)
    assert (result["ok"], result["problems"][0]["code"]) == (False, "no_effect")
    assert (
        envlab(
            "check", "toy24", HAND.task, "--stack", ROOT / "components/flaky_tools.py", "--json"
        )["solvable"]
        == "yes"
    )


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("run demo --set policy.temprature=1", "Did you mean temperature?"),
        ("run demo --set policy.model=gone.gguf", "gone.gguf does not exist"),
        ("run demo --set policy.model=notes.gguf", "not a GGUF file"),
        ("run demo --set policy.temperature=0", "temperature 0"),
        ("run dmeo", "Did you mean demo?"),
        ("tasks alfworld --data nowhere", "does not exist"),
        ("play toy24 1,1,1,1", "no task"),
        ("sql notes.gguf FROM", "not an envlab session"),
        ("open demo.duckdb", "no session file"),
        ("bench nothing", "There are:"),
    ],
)
def test_bad_input_names_the_cause_before_any_work(args, said):
    Path("notes.gguf").write_text("my notes")
    assert said in envlab(*args.split(), code=2)
    assert not Path("sessions").exists()


def test_a_recipe_saved_on_windows_finds_its_files_from_any_folder():
    Path("my lab/data").mkdir(parents=True)
    text = '[benchmark]\nname = "taxi"\ndata = "data"  # größer\n'
    Path("my lab/r.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_recipe("my lab/r.toml").benchmark.data == str(Path("my lab/data").resolve())


def test_every_shipped_recipe_loads_and_names_known_models():
    for name in recipes():
        recipe = load_recipe(name)
        sources = [files.source(role.model) for role in (recipe.policy, recipe.designer)]
        assert recipe.description
        assert {own.repo for own in sources} <= {own.repo for own in files.presets().values()}


def test_model_names():
    assert files.source("owner/repo/sub/m.gguf").file == "sub/m.gguf"
    assert files.source("owner/repo").path.name == "repo-Q8_0.gguf"
    for name in ("models/m.gguf", "a/b/../../../c.gguf", "smollm2-361m"):
        with pytest.raises(InputError):
            files.source(name)


def test_ask_needs_an_a_and_sql_reads_the_result():
    model = need_model("smollm2-135m")
    with lake_session(f"policy.model={model}", "rigger.attempts=1") as session:
        session.run(None)
    summary = envlab("run", "lake.duckdb", "--json", stdin="\nyes\na\nr too short\n")
    assert (summary["approved"], summary["waiting"]) == (1, 1)
    rows = envlab(
        "sql", "lake.duckdb", "SELECT decision, reason FROM candidates ORDER BY id", "--json"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("approved", None),
        ("rejected", "too short"),
        (None, None),
    ]


def test_doctor_and_models():
    checks = {check["name"]: check for check in envlab("doctor", "--json")["checks"]}
    assert checks["sandbox"]["ok"] and checks["taxi"]["detail"] == "300 tasks"
    assert "smollm2-360m" in [model["name"] for model in envlab("models", "--json")]


def test_the_command_line_does_not_import_the_heavy_parts():
    code = "import sys, envlab.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"textual", "duckdb", "llama_cpp", "pydantic", "numpy"}


def test_a_wheel_holds_every_file_and_works_outside_the_checkout():
    ignored = shutil.ignore_patterns(
        ".*", "*.egg-info", "__pycache__", "*.duckdb*", "*.loras", "build"
    )
    shutil.copytree(ROOT, "source", ignore=ignored)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", "site", "./source"], check=True)
    for folder in ("envlab", "adapters", "components", "models", "sessions"):
        target = Path("site/envlab", "" if folder == "envlab" else folder)
        for file in Path("source", folder).rglob("*.*"):
            assert (
                file.suffix == ".md" or (target / file.relative_to(Path("source", folder))).exists()
            )
    assert {path.name.partition("-")[0] for path in Path("site").iterdir()} == {"bin", "envlab"}
    code = "import envlab.adapters.taxi.adapter as a, envlab; envlab.load_recipe('demo'); print(a)"
    assert "/site/envlab/adapters" in subprocess.check_output(
        [sys.executable, "-c", code], cwd="site", text=True
    )


def test_another_benchmark_replaces_a_recipes_adapter_file():
    Path("r.toml").write_text('[benchmark]\nname = "guess.py"\n')
    assert load_recipe("r.toml").benchmark.adapter == str(Path("guess.py").resolve())
    assert load_recipe("r.toml", ["benchmark.name=taxi"]).benchmark.adapter is None


def test_a_session_may_have_any_name():
    with lake_session(f"policy.model={need_model('smollm2-135m')}", path="night.db") as session:
        session.run()
    assert envlab("run", "night.db", "--json")["approved"] == 3
