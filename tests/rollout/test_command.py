"""A program as the policy, through a private MCP server."""

import json
import shlex
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

import envlab as api
from envlab import Session, Stack, Stage
from envlab.core.errors import InputError
from envlab.rollout.job import Job
from tests.needs import need_module
from tests.own_task import calls_of, desk, desk_recipe, idler
from tests.planted import as_call
from tests.support import ROOT, envlab, hook, query, until

need_module("mcp")

# A client with nothing but the standard library, so that it starts at once.
CLIENT = """
import json, os, sys, time, urllib.request

def ask(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(os.environ["ENVLAB_MCP_URL"], body, headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(request))["result"]

def call(name, **arguments):
    return ask("tools/call", name=name, arguments=arguments)["content"][0]["text"]

prompt = os.environ["ENVLAB_PROMPT"]
"""
CAREFUL = """
words = prompt.splitlines()[0].replace(".", " ").replace("?", " ").replace(",", " ").split()
found = call("find_devices", user=next(word for word in words if word[-1].isdigit()))
if found.startswith("[blocked]"):
    sys.exit(print("I give up."))
device = next(id for kind, id in json.loads(found).items() if kind in words)
health = json.loads(call("check_device", device=device))
fix = "open_ticket" if not health["online"] else "clear_disk" if health["disk"] >= 90 else "restart"
call(fix, device=device)
print("A line of its log.")
print("All done.")
"""


def program(body, *changes):
    Path("agent.py").write_text(CLIENT + body)
    command = json.dumps(f"{shlex.quote(sys.executable)} agent.py")
    return desk_recipe(f"policy.command={command}", "tasks.limit=2", *changes)


def episode_of(recipe, task, *components):
    stack = Stack(benchmark=recipe.benchmark.name, task=task["id"], components=components)
    [episode] = api.roll_out(stack, 1, recipe=recipe)
    return episode


def test_each_call_is_a_step_and_its_last_line_is_the_reply():
    [task, *_] = desk()
    episode = episode_of(program(CAREFUL), task)
    assert episode.outcome == "won" and episode.sent[:-1] == calls_of(task)[:-1]
    assert episode.sent[-1].kwargs == {"text": "All done."}


def test_calls_pass_through_contracts_and_a_stage_is_told_in_the_prompt():
    [task, *_] = desk()
    blocking = hook("filter_action", "return action if action.name == 'reply' else Blocked('No.')")
    assert episode_of(program(CAREFUL), task, blocking).sent[-1].kwargs == {"text": "I give up."}
    telling = "print(json.dumps([prompt, [t['name'] for t in ask('tools/list')['tools']]]))"
    episode = episode_of(program(telling), task, Stage(actions=calls_of(task)[:1]))
    prompt, tools = json.loads(episode.sent[-1].kwargs["text"])
    assert prompt.startswith(task["prompt"]) and task["expected"][1] in prompt
    assert len(tools) == 5 and "reply" not in tools


def test_a_crash_is_an_error_of_the_policy_and_shows_no_key(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    [task, *_] = desk()
    episode = episode_of(program("raise KeyError(os.environ['SOME_API_KEY'])"), task)
    assert (episode.outcome, episode.error_source) == ("error", "model")
    assert "code 1. KeyError" in episode.error and "0123456789" not in episode.error


def test_a_program_that_hangs_is_ended_with_its_children():
    [task, *_] = desk()
    hanging = """
import subprocess
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
open("pids", "w").write(f"{os.getpid()} {child.pid}")
time.sleep(600)
"""
    episode = episode_of(program(hanging, "policy.timeout=4"), task)
    assert "did nothing for 4 s" in episode.error

    def is_gone(pid):
        return not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"

    until(lambda: all(is_gone(int(pid)) for pid in Path("pids").read_text().split()))


def test_a_program_that_never_stops_calling_meets_the_step_limit():
    [task, *_] = desk()
    episode = episode_of(program("while True: call('no_such_tool')", "tasks.max_steps=5"), task)
    assert episode.outcome == "truncated" and [step.refused for step in episode.steps] == [True] * 5


def test_without_a_reply_the_episode_ends_with_the_program():
    Path("agent.py").write_text(CLIENT + "assert 'Actions: ' in prompt\ncall('do', text='right')")
    command = f"policy={{command={json.dumps([sys.executable, 'agent.py'])}}}"
    recipe = api.load_recipe("demo", [command])
    [episode] = api.roll_out(Stack(benchmark="frozenlake", task="train-0"), 1, recipe=recipe)
    assert list(map(str, episode.sent)) == ["right"] and not episode.error


def test_an_edit_plays_afresh_and_its_wins_teach():
    desk()
    recipe = program(CAREFUL)
    for _ in range(2):
        with Session("s.duckdb", recipe) as session:
            session.score(Job(), held_out=False)
    assert query("s.duckdb", "SELECT count(*) AS n FROM episodes WHERE outcome = 'won'") == [
        {"n": 2}
    ]
    envlab("export", "s.duckdb", "wins.jsonl", "--format", "chat")
    taught = desk_recipe("teacher.logs=wins.jsonl", "tasks.limit=2")
    with Session("t.duckdb", taught, policy=idler) as session:
        assert session.run()["approved"] == 2
    with pytest.warns(match="the policy"), Session("s.duckdb", program("print('No.')")) as session:
        session.score(Job(), held_out=False)
    assert query("s.duckdb", "SELECT DISTINCT outcome FROM measurements") == [{"outcome": "lost"}]


def test_a_missing_program_and_someone_elses_command_are_refused(monkeypatch, tmp_path):
    desk()
    for command, said in (("no-such-program", "no program"), ("sh absent.py", "does not exist")):
        with pytest.raises(InputError, match=said):
            Session("s.duckdb", desk_recipe(f"policy.command='{command}'"))
    Session("s.duckdb", program(CAREFUL)).close()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another_user"))
    assert "runs the command" in envlab("score", "s.duckdb", code=2)


@contextmanager
def model_server(actions):
    """Makes the call that follows those in the chat, and then answers in words."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"data": [{"id": "m"}]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            done = sum(message["role"] == "tool" for message in body["messages"])
            message = {"role": "assistant", "content": "It is\nmended."}
            if done < len(actions):
                call = {"id": f"call{done}", "type": "function", **as_call(actions[done])}
                message = {"role": "assistant", "tool_calls": [call]}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            self.answer(
                {
                    "id": "1",
                    "object": "chat.completion",
                    "created": 1,
                    "model": "m",
                    "choices": [choice],
                }
            )

        def answer(self, value):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/v1"
        finally:
            http.shutdown()


@pytest.mark.parametrize(("file", "module"), [("openai", "agents"), ("pydantic", "pydantic_ai")])
def test_the_examples_of_real_frameworks_play(file, module):
    need_module(module)
    example = ROOT / f"docs/examples/agents/{file}_agent.py"
    assert len(example.read_text().splitlines()) < 30 and "import envlab" not in example.read_text()
    [task, *_] = desk()
    with model_server(calls_of(task)[:-1]) as url:
        command = json.dumps([sys.executable, str(example)])
        recipe = desk_recipe(f"policy={{command={command}, url='{url}', model='m'}}")
        episode = episode_of(recipe, task)
    assert (episode.outcome, episode.error) == ("won", None)
    assert episode.sent[-1].kwargs == {"text": "It is mended."}
