"""llama-server and Ollama, each started here on loopback with Granite."""

import json
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import requests

from envlab import Action, Parameter, Session, Tool, roll_out
from envlab.llm import discovery, files, server_identity
from envlab.llm.engine import Engine
from envlab.llm.messages import exchange, message
from envlab.llm.model import ModelSettings, Overflow, Request
from envlab.llm.server import Server
from envlab.llm.server_tokens import estimate
from envlab.rollout.policy import action_schema
from tests.needs import need, need_model
from tests.support import HAND, ROOT, lake_recipe, one_row, until

WINDOW = 3072
TOOLS = (Tool("weather", "The weather in a city.", (Parameter("city"),)), Tool("stop", "Stop."))
TEXTS = [
    (ROOT / "README.md").read_text(),
    (ROOT / "envlab/llm/prefixes.py").read_text(),
    "\n".join(f"| {n * 7919 % 100_000:,} | {n / 7:.3f} | 19{n:02} |" for n in range(99)),
    "\n".join(f"\t\t[{n * 37}] link 'Comments ({n})', url='/f/{n}'" for n in range(99)),
]


@contextmanager
def started(command, path, **variables):
    need(shutil.which(command[0]), f"{command[0]} is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    root = f"http://127.0.0.1:{port}"
    env = os.environ | {name: str(value).format(port=port) for name, value in variables.items()}

    def healthy():
        try:
            return requests.get(root + path, timeout=5).ok
        except requests.ConnectionError:
            return False

    words = [str(word).format(port=port) for word in command]
    with subprocess.Popen(
        words, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as p:
        try:
            until(healthy)
            yield f"{root}/v1", env
        finally:
            p.terminate()


def llama_server(model):
    return llama_server_of(files.locate(need_model(model)), f"-c {2 * WINDOW} -np 2")


def llama_server_of(file, options):
    words = f"--host 127.0.0.1 --port {{port}} -t 1 {options}".split()
    return started(["llama-server", "-m", file, *words], "/health")


@pytest.fixture(scope="module")
def llama():
    with llama_server("granite-350m") as (url, _):
        yield ModelSettings(model="granite", url=url)


def ollama_server(home):
    """It has its own home, and its cloud features are off."""
    home.mkdir(exist_ok=True)
    variables = {"HOME": home, "OLLAMA_MODELS": home / "models", "OLLAMA_NO_CLOUD": 1}
    variables |= {"OLLAMA_HOST": "127.0.0.1:{port}", "OLLAMA_CONTEXT_LENGTH": WINDOW}
    return started(["ollama", "serve"], "/api/version", **variables)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """No model is of `library`."""
    home, file = tmp_path_factory.mktemp("ollama"), files.locate(need_model("granite-350m"))
    with ollama_server(home) as (url, env):
        (home / "Modelfile").write_text(f"FROM {file}\nPARAMETER num_thread 1\n{OLLAMA_TEMPLATE}")
        subprocess.run(
            ["ollama", "create", "own/granite"], cwd=home, env=env, check=True, capture_output=True
        )
        yield ModelSettings(model="own/granite", url=url), home / "models"
    shutil.rmtree(home)


# Ollama reads no Jinja, and its library cannot be reached here. This is Granite's chat in Go.
OLLAMA_TEMPLATE = '''TEMPLATE """{{- if .Tools }}<|start_of_role|>system<|end_of_role|>\
You have these tools, and answer by calling one.
<tools>{{ range .Tools }}
{"type": "function", "function": {{ json .Function }}}{{ end }}
</tools>
A call is a json object within <tool_call></tool_call> tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call><|end_of_text|>
{{ end }}{{ range .Messages }}<|start_of_role|>\
{{ if eq .Role "tool" }}user{{ else }}{{ .Role }}{{ end }}<|end_of_role|>\
{{ .Thinking }}{{ .Content }}\
{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
'''


@pytest.fixture(params=["llama", "ollama"])
def served(request):
    found = request.getfixturevalue(request.param)
    return found[0] if request.param == "ollama" else found


def test_the_model_makes_its_own_call_and_the_servers_window_is_kept(served):
    # Ollama cannot force a call. With this wording each token of one leads by 1.8 in logits.
    asked = [message("user", "What is the weather in Oslo?")]
    with closing(Server(served)) as model:
        assert model.context == WINDOW  # before any prompt could be cut
        assert model.calls_tools
        reply = model.complete(
            Request(asked, schema=action_schema(TOOLS), tools=TOOLS, temperature=0)
        )
    assert json.loads(reply.text) == {"name": "weather", "kwargs": {"city": "Oslo"}}
    assert reply.raw.strip().startswith("weather(")  # not under our schema


def test_an_episode_of_tool_calls_is_played(served):
    changes = f"policy.url={served.url}", f"policy.model={served.model}", "policy.style=tools"
    changes += ("policy.max_tokens=48",)
    recipe = lake_recipe(*changes, "policy.examples=0", "policy.context=2048", "tasks.max_steps=2")
    [episode] = roll_out(HAND, recipe=recipe)
    assert episode.error is None and episode.steps


def test_a_model_that_does_not_think_is_given_a_field_for_it(served):
    with closing(Server(served)) as model:
        reply = model.complete(Request([message("user", "Is ice cold?")], ("yes", "no"), think=8))
    assert list(json.loads(reply.raw)) == ["thought", "answer"]


def test_llama_server_counts_exactly_and_the_estimate_is_on_the_safe_side(llama):
    for name in ("smollm2-135m", "granite-350m"):
        with closing(Engine(ModelSettings(model=need_model(name), context=256))) as local:
            true = list(map(local.count, TEXTS))
        assert all(0.95 < estimate(t) / n < 1.9 for t, n in zip(TEXTS, true, strict=True))
    with closing(Server(llama)) as model:
        assert list(map(model.count, TEXTS)) == true


def test_what_ollama_has_stored_is_found_and_loads(ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(ollama[1]))
    [found] = [one for one in discovery.models() if one.path.is_relative_to(ollama[1])]
    assert (found.program, found.name) == ("Ollama", "granite:latest")
    with closing(Engine(ModelSettings(model=str(found.path), context=256))) as model:
        assert model.calls_tools


def test_ollama_reads_an_earlier_thought(ollama):
    def prompt_tokens(thought):
        chat = [message("user", "Stop."), *exchange(1, Action("stop"), "Done.", thought)]
        return model.complete(Request(chat, max_tokens=1)).prompt_tokens

    with closing(Server(ollama[0])) as model:
        assert prompt_tokens("I should stop now. " * 4) >= prompt_tokens("") + 16


def test_ollamas_model_is_known_by_its_digest(ollama):
    role = ollama[0]
    root = role.url.removesuffix("/v1")
    before = server_identity.digest(role)
    other = role.model_copy(update={"model": "own/other"})
    requests.post(f"{root}/api/copy", json={"source": role.model, "destination": other.model})
    assert server_identity.digest(other) == before
    changed = {"model": other.model, "from": role.model, "system": "Be brief.", "stream": False}
    requests.post(f"{root}/api/create", json=changed).raise_for_status()
    assert server_identity.digest(other) != before
    requests.delete(f"{root}/api/delete", json={"model": other.model})


def test_llama_servers_model_is_known_in_any_folder_and_from_another(llama):
    file = files.locate(need_model("smollm2-135m"))
    Path(file.name).symlink_to(file)
    digests = []
    for path, options in [(file, "-c 256"), (Path(file.name).absolute(), "-c 512 -np 1")]:
        with llama_server_of(path, options) as (url, _):
            digests.append(server_identity.digest(ModelSettings(model=llama.model, url=url)))
    assert digests[0] == digests[1] != server_identity.digest(llama)


def test_prompts_that_fill_llama_servers_cache_only_together_are_not_cut():
    def ask(word, times):
        request = Request([message("user", f" {word}" * times)], max_tokens=16)
        return model.complete(request).prompt_tokens

    file = files.locate(need_model("smollm2-135m"))
    with (
        llama_server_of(file, "-c 256 -np 4 --kv-unified") as (url, _),
        closing(Server(ModelSettings(url=url))) as model,
        ThreadPoolExecutor(4) as pool,
    ):
        read = list(pool.map(ask, ["red", "green", "blue", "white"], [120] * 4))
        assert model.parallel == 4 and min(read) > 120
        with pytest.raises(Overflow):
            ask("red", 300)


def test_both_roles_can_be_a_server_whose_template_has_no_tools():
    changes = "designer.kind=model", "policy.style=tools", "policy.examples=0", "tasks.limit=1"
    with (
        llama_server("smollm2-135m") as (url, _),
        Session(
            Path("s.duckdb"), lake_recipe(*changes, f"policy.url={url}", "tasks.max_steps=1")
        ) as session,
    ):
        for _ in range(3):
            session.jobs.advance(1)
        summary = session.summary()
        assert not session.models.get(session.recipe.policy).calls_tools
        assert (summary["failed"], summary["errors"], summary["candidates"]) == ([], 0, 1)
        assert one_row(session.db, "SELECT min(reply_tokens) AS n FROM steps")["n"] > 0
