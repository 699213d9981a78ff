"""From `envlab init` to a model that works in llama-server, in Ollama and in PEFT."""

import copy
import json
import runpy
import shutil
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from openai import OpenAI

from envlab import Action, InputError, Parameter, Tool, export
from envlab.exchange import model
from envlab.exchange.model import ollama
from envlab.exchange.model.serving import Serving
from envlab.llm import files
from envlab.llm.engine import Engine
from envlab.llm.messages import declaration, exchange, message
from envlab.rollout.policy import PolicySettings
from tests import tutorials
from tests.llm.test_real_servers import llama_server_of, ollama_server
from tests.needs import need_model, need_module
from tests.support import envlab, lake_session, query

# One short round teaches the calls and the end of the turn. The recipe's own size takes too long.
SMALL = (
    "learn.rounds=1",
    "tasks.per_round=48",
    "imitation.batch=2",
    "eval.limit=6",
    "eval.questions=16",
)
SETTINGS = [f"--set={change}" for change in (*SMALL, "policy.threads=1")]


def plain_loop(url, task):
    """The card's own program, with the project's tools. It returns the calls."""
    card = Path("model/README.md").read_text()
    program = card.partition("```python\n")[2].partition("```")[0]
    assert "envlab" not in program
    program = program.replace("http://127.0.0.1:8080/v1", url).replace('Path("', 'Path("model/')
    exec(program, loop := {})
    project = runpy.run_path("desk.py")
    state = copy.deepcopy(task["state"])
    calls = []

    def call_tool(name, arguments):
        calls.append(f"{name} {' '.join(arguments.values())}")
        result = project[name](state, **arguments)
        return result if isinstance(result, str) else json.dumps(result)

    assert loop["run"](task["prompt"], call_tool) == "Done."
    return calls


def first_prompt_tokens(url, task):
    messages = [
        {"role": "system", "content": Path("model/system.txt").read_text()},
        {"role": "user", "content": task["prompt"]},
    ]
    tools = json.loads(Path("model/tools.json").read_text())
    chats = OpenAI(base_url=url, api_key="none").chat.completions
    return chats.create(
        model="desk", messages=messages, tools=tools, max_tokens=1
    ).usage.prompt_tokens


def test_the_tutorials_give_a_model_that_plays_elsewhere_as_it_does_here_and_harden_it():
    need_module("peft")
    need_model("smollm2-135m")
    done = tutorials.follow(tutorials.commands("your-task.md"), SETTINGS)
    assert done["verify"]["lessons"] == done["verify"]["searched"] > 20
    assert done["score"]["reasons"] == [{"name": "did nothing", "count": 6}]
    found = done["eval"]
    assert found["next"] == "envlab export sessions/recipe.duckdb model --format model"

    taught = found["arms"]["harnessed"]
    assert taught["unconstrained"]["steps"] == 4
    assert taught["general"]["kept"] >= 0.7 * taught["general"]["base"] > 5
    assert sorted(path.name for path in Path("model").iterdir()) == sorted(model.FILES)
    assert "With no constraint on its tokens, it wins" in Path("model/README.md").read_text()
    tasks = {task["id"]: task for task in map(json.loads, Path("tasks.jsonl").open())}  # noqa: SIM115
    played = query(
        "sessions/recipe.duckdb",
        """SELECT task, list(action ORDER BY n) AS actions, min(prompt_tokens) AS tokens
           FROM unconstrained_scores JOIN steps USING (episode) GROUP BY task ORDER BY task""",
    )

    def require_alike(url):
        for here in played[:3]:
            task = tasks[here["task"]]
            assert first_prompt_tokens(url, task) == here["tokens"]
            # Which fix it takes is still a toss-up, and rounding decides that.
            calls = plain_loop(url, task)
            assert (calls[0], len(calls)) == (here["actions"][0], 3)

    with llama_server_of("model/model.gguf", "--jinja -c 2000") as (url, _):
        require_alike(url)
    with ollama_server(Path("home").resolve()) as (url, env):
        create = ["ollama", "create", "desk", "-f", "Modelfile"]
        subprocess.run(create, cwd="model", env=env, check=True, capture_output=True)
        require_alike(url)
    changes = "--set=policy.lora=model/peft", "--set=eval.limit=2"
    again = envlab(
        "score", "recipe.toml", "--held-out", "--db=p.duckdb", "--json", *SETTINGS, *changes
    )
    assert again["steps"] == 4

    stress, harden, *exports = tutorials.commands("hardening.md")
    stressed = tutorials.follow([stress], [*SETTINGS, "--set=stress.rollouts=40"])["score"]
    assert stressed["arm"] == "harnessed" and stressed["stress"]
    smaller = ["--rounds=1", "--set=tasks.per_round=8", "--set=eval.limit=2"]
    smaller += [
        "--set=eval.questions=0",
        "--set=eval.unconstrained=false",
        "--set=eval.stress=false",
    ]
    hardened = tutorials.follow([harden, *exports], smaller)["harden"]
    assert hardened["arms"]["none"]["steps"] == 4 and hardened["imitation"][-1]["updates"]
    again = envlab("eval", "sessions/recipe-hardened.duckdb", "--json")
    assert again["imitation"] == hardened["imitation"]  # it adds no rounds of the first recipe
    assert Path("hardened/model.gguf").read_bytes() != Path("model/model.gguf").read_bytes()
    report = Path("report.html").read_text()
    assert "What it cost" in report and str(Path.cwd()) not in report


def test_ollama_reads_a_models_own_tool_format_as_envlab_does_whatever_the_texts_hold():
    policy = PolicySettings(model=need_model("granite-350m"), threads=1, context=512, temperature=0)
    city = Parameter(
        "city", description='Such as {{ .Oslo }} or """Rome""".', schema={"maxLength": 9}
    )
    tools = [Tool("weather", "The weather in a city.", (city,))]
    system = "Answer {{ briefly }}."
    asked = [message("user", "What is the weather in Oslo?")]
    call, result = exchange(0, Action("weather", {"city": "Oslo"}), "Rain.")
    with closing(Engine(policy)) as engine:
        _, tokens = engine.vocabulary.encode(
            [message("system", system), *asked, call, result], tools
        )
        served = Serving(
            benchmark="weather",
            policy=policy,
            form="tools",
            words=True,
            system=system,
            tools=[declaration(tool) for tool in tools],
            template=None,
            format=engine.vocabulary.format,
            first_prompt="",
        )
    Path("model.gguf").symlink_to(files.locate(policy.model))
    text = ollama.modelfile(served, ollama.template_of(served))
    Path("Modelfile").write_text(f"{text}PARAMETER num_thread 1\n")
    with ollama_server(Path("home").resolve()) as (url, env):
        subprocess.run(["ollama", "create", "weather"], env=env, check=True, capture_output=True)
        chats = OpenAI(base_url=url, api_key="none").chat.completions
        ask = partial(chats.create, model="weather", tools=served.tools, temperature=0)
        made = ask(messages=asked).choices[0].message
        assert json.loads(made.tool_calls[0].function.arguments) == {"city": "Oslo"}
        assert ask(messages=[*asked, made, result], max_tokens=1).usage.prompt_tokens == len(tokens)
    shutil.rmtree("home")


def test_an_export_needs_a_trained_model_and_replaces_no_file_of_the_users():
    with lake_session("tasks.limit=1") as session:
        session.run()
    with pytest.raises(InputError, match="has trained no model"):
        export(session.path, "out", "model")
    Path("README.md").write_text("Mine.")
    with pytest.raises(InputError, match=r"README\.md would be replaced"):
        export(session.path, ".", "model")
    assert not Path("out").exists() and Path("README.md").read_text() == "Mine."
