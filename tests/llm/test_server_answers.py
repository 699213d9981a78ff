"""The many ways in which OpenAI-compatible servers answer, on a mock of our own on loopback."""

import json
import select
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from envlab import Action, Parameter, Tool, Turn
from envlab.core.errors import ModelError
from envlab.llm import server
from envlab.llm.messages import as_json
from envlab.llm.model import ModelSettings, Request
from envlab.llm.models import Models
from envlab.llm.truncation import Truncation
from envlab.rollout.policy import ModelPolicy, PolicySettings
from tests.needs import need_model
from tests.support import envlab

ASK = Request([{"role": "user", "content": "Which way?"}], ("left", "right"))
RIGHT, LEFT = '{"answer": "right"}', '{"answer": "left"}'


@dataclass
class Answer:
    body: dict
    status: int = 200
    headers: dict = field(default_factory=dict)
    drips: bool = False  # it sends a space now and then, and never its body


def saying(message, **more):
    return Answer({"choices": [{"message": message}], **more})


def failing(status, text, **headers):
    return Answer({"error": {"message": text}}, status, headers)


GOOD = saying({"content": RIGHT})


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0,))
    monkeypatch.setattr("envlab.llm.connection.LOADING_PAUSE", 0.01)


@contextmanager
def serving(*answers, owner="vllm", **settings):
    """A server that gives its answers in order and repeats the last, and the bodies that it got."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200), self.end_headers()
            self.wfile.write(json.dumps({"data": [{"id": "m", "owned_by": owner}]}).encode())

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/tokenize":  # vLLM's, with one token a character
                self.send_response(200), self.end_headers()
                tokens = {"count": len(body["prompt"]), "tokens": list(map(ord, body["prompt"]))}
                return self.wfile.write(json.dumps(tokens).encode())
            bodies.append(body)
            answer = answers[min(len(bodies), len(answers)) - 1]
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            with suppress(OSError):
                while answer.drips:
                    self.wfile.write(b" "), time.sleep(0.02)
                self.wfile.write(json.dumps(answer.body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{http.server_port}/v1"
        try:
            with closing(server.Server(ModelSettings(model="m", url=url, **settings))) as model:
                yield model, bodies
        finally:
            http.shutdown()


@pytest.mark.parametrize(
    "answer",
    [
        saying({"content": f"Here you are:\n```json\n{RIGHT}\n```"}),
        saying({"content": f"<think>Perhaps {LEFT}</think>{RIGHT}"}),
        saying({"content": f"Perhaps {LEFT}</think>\n{RIGHT}"}),
        saying({"content": [{"type": "thinking", "text": LEFT}, {"type": "text", "text": RIGHT}]}),
        saying({"content": None, "reasoning_content": RIGHT}),
        saying({"content": RIGHT, "reasoning": LEFT}),
        saying({"content": "", "tool_calls": [{"function": {"arguments": RIGHT}}]}),
        saying({"content": RIGHT}, usage=None),
        saying({"content": RIGHT}, usage={"prompt_tokens": None}),
    ],
)
def test_the_reply_is_read_wherever_it_stands(answer):
    with serving(answer) as (model, bodies):
        assert (model.complete(ASK).text, len(bodies)) == ("right", 1)


@pytest.mark.parametrize("status", [200, 400, 500])
def test_a_servers_own_words_reach_the_user_without_the_key(status, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    with (
        serving(failing(status, "s3cret has no credit"), api_key_env="KEY") as (model, _),
        pytest.raises(ModelError, match=r"\*\*\* has no credit"),
    ):
        model.complete(ASK)


@pytest.mark.parametrize(
    "busy", [failing(503, "Loading model"), failing(429, "Slow down", Retry_After="0.01")]
)
def test_a_server_that_asks_for_time_gets_more_than_the_retries(busy):
    with serving(*[busy] * 5, GOOD) as (model, _):
        assert model.complete(ASK).text == "right"


def test_a_wait_beyond_the_timeout_is_not_begun():
    with serving(failing(429, "Tomorrow", Retry_After="86400"), GOOD) as (model, bodies):
        with pytest.raises(ModelError, match="Tomorrow"):
            model.complete(ASK)
        assert len(bodies) == 1


def test_the_timeout_is_a_deadline_for_the_whole_answer():
    with (
        serving(Answer({}, drips=True), timeout=0.3) as (model, _),
        pytest.raises(ModelError, match="no whole answer"),
    ):
        model.complete(ASK)


def test_a_refused_system_role_joins_the_first_message():
    asked = replace(ASK, prompt=[{"role": "system", "content": "Cross."}, *ASK.prompt])
    with serving(failing(400, "System role not supported"), GOOD) as (model, bodies):
        model.complete(asked), model.complete(asked)
    joined = [{"role": "user", "content": "Cross.\n\nWhich way?"}]
    assert [body["messages"] for body in bodies] == [asked.prompt, joined, joined]


def test_a_refused_thinking_switch_is_left_out():
    with serving(failing(400, "Unknown field chat_template_kwargs"), GOOD) as (model, bodies):
        model.complete(ASK)
    assert ["chat_template_kwargs" in body for body in bodies] == [True, False]


def test_a_loopback_server_is_not_sent_through_a_proxy(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with serving(GOOD) as (model, _):
            assert model.complete(ASK).text == "right"
        assert not select.select([proxy], [], [], 0)[0]


def test_held_out_episodes_that_an_outage_stopped_exit_1_and_are_played_again():
    need_model("minilm")
    small = ["tasks.limit=1", "tasks.max_steps=1", "eval.limit=2", "eval.seeds=1"]
    small += ["designer.kind=backplay", "rigger.use_solutions=false", 'eval.arms=["none"]']
    small += ["policy.style=chat", "policy.examples=0", "policy.model=m"]
    answer = replace(GOOD)
    with serving(answer) as (model, _):
        args = ["demo", f"--set=policy.url={model.url}", *(f"--set={key}" for key in small)]
        envlab("run", *args, "--approve=auto")
        answer.status = 400
        assert "holes" in envlab("eval", *args, code=1)
        answer.status = 200
        assert envlab("eval", *args, "--json")["arms"]["none"]["episodes"] == 2


GO = Tool("go", "Walk.", (Parameter("way"),))
WAYS = [Action("go", {"way": way}) for way in ("left", "right")]
CALLING = replace(ASK, choices=tuple(map(as_json, WAYS)), tools=(GO,), think=50)


def calling(way, **more):
    function = {"name": "go", "arguments": json.dumps({"way": way})}
    return saying({"tool_calls": [{"id": "1", "type": "function", "function": function}], **more})


@pytest.mark.parametrize(
    ("owner", "fields", "switch"),
    [
        ("vllm", {"content": None, "reasoning": "Hm."}, {"enable_thinking": True}),
        ("vllm", {"content": "", "reasoning_content": "Hm."}, {"enable_thinking": True}),
        ("organization_owner", {"reasoning": "Hm."}, None),  # LM Studio's has no content
        ("organization_owner", {"content": "<think>\nHm.\n</think>\n\n"}, None),
    ],
)
def test_a_call_and_a_thought_as_vllm_and_lm_studio_give_them(owner, fields, switch):
    with serving(calling("right", **fields), owner=owner) as (model, bodies):
        reply = model.complete(replace(CALLING, truncation=Truncation(top_k=20)))
    [body] = bodies
    assert (reply.text, reply.thought) == (as_json(WAYS[1]), "Hm.")
    assert (body["tool_choice"], body["tools"][0]["function"]["name"]) == ("required", "go")
    assert body.get("chat_template_kwargs") == switch and "response_format" not in body
    assert body["top_k"] == 20 and "top_p" not in body


@pytest.mark.parametrize(
    "first", [calling("up"), saying({"content": "Left, I think."}), failing(500, "Cannot parse")]
)
def test_a_call_that_is_missing_or_not_allowed_is_asked_for_under_a_schema(first):
    answer = saying({"content": json.dumps({"answer": vars(WAYS[0])})})
    with serving(first, answer) as (model, bodies):
        assert model.complete(replace(CALLING, think=0)).text == as_json(WAYS[0])
    schema = bodies[1]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["answer"]["enum"] == list(map(vars, WAYS))


def test_only_a_model_with_no_thought_of_its_own_is_given_a_field_for_one():
    def fields(*answers):
        with serving(*answers) as (model, bodies):
            for _ in range(2):
                assert model.complete(replace(ASK, think=50)).text == "right"
        return [len(b["response_format"]["json_schema"]["schema"]["properties"]) for b in bodies]

    assert fields(saying({"content": RIGHT, "reasoning": "Hm."})) == [1, 1]
    assert fields(GOOD, saying({"content": '{"thought": "Hm.", "answer": "right"}'})) == [1, 2, 2]


def test_vllm_counts_its_own_tokens_and_another_server_corrects_the_estimate():
    with serving(GOOD) as (model, _):
        assert model.count("Which way?") == 10
    long = replace(ASK, prompt=[{"role": "user", "content": "way " * 1500}])
    with serving(saying({"content": RIGHT}, usage={"prompt_tokens": 3000}), owner="x") as (
        model,
        _,
    ):
        before = model.count("way way")
        model.complete(long)
        assert (before, model.count("way way")) == (2, 4)


def test_a_prompt_that_the_server_finds_too_long_is_cut_and_sent_again():
    refusal = failing(400, "This model's maximum context length is 2048 tokens.")
    history = [(WAYS[0], f"Wall {n}. " * 30) for n in range(20)]
    answer = saying({"content": '{"answer": "go left"}'})
    with serving(refusal, answer, owner="x") as (model, bodies):
        role = PolicySettings(model="m", url=model.url, context=2048)
        with closing(Models(role)) as models:
            turn = Turn("b", "t", "Walk.", "A maze.", history, [GO], WAYS, 0)
            action, reply = ModelPolicy(role, models, lambda *task: ()).act(turn, threading.Event())
    first, second = (len(json.dumps(body["messages"])) for body in bodies)
    assert action == WAYS[0] and second < first and reply.trimmed > 500
