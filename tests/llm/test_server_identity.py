"""Which model a server runs, and what its kind of server needs."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from envlab import Action, InputError
from envlab.core.errors import ModelError
from envlab.llm import server
from envlab.llm.messages import exchange, message
from envlab.llm.model import ModelSettings, Overflow, Request
from envlab.llm.server_identity import digest
from tests.mock_servers import completion, http_server

CHAT = "/v1/chat/completions"
ASK = Request([message("user", "Which way?")], seed=7)
CACHE_FULL = 500, {"error": {"message": "Context size has been exceeded."}}


def listing(*models):
    return {"/v1/models": {"data": list(models)}}


def llama(path="/a/m.gguf", size=100, context=512, template="T", loras=(), top_k=40, created=1):
    meta = {"size": size, "n_ctx": context}
    defaults = {"n_ctx": context, "params": {"top_k": top_k}}
    props = {"model_path": path, "chat_template": template, "default_generation_settings": defaults}
    return listing({"id": path, "owned_by": "llamacpp", "meta": meta, "created": created}) | {
        "/props": props | {"total_slots": 4},
        "/lora-adapters": [{"path": lora, "scale": 1} for lora in loras],
    }


def vllm(root, *others):
    return listing({"id": "m", "owned_by": "vllm", "root": root}, *others)


def vllm_lora(base):
    lora = {"id": "m", "owned_by": "vllm", "root": "/a/lora", "parent": "base"}
    return listing({"id": "base", "owned_by": "vllm", "root": base}, lora)


def ollama(digest, *others):
    stored = [{"name": "M:latest", "digest": digest}, *others]
    return listing({"id": "M:latest", "owned_by": "hf.co"}) | {
        "/api/tags": {"models": stored},
        "/api/ps": {"models": []},
    }


def digest_of(routes):
    with http_server(routes) as mock:
        return digest(ModelSettings(model="m", url=mock.url))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (llama(), llama(path="C:\\models\\m.gguf", context=1024, created=2)),
        (vllm("/a/tuned"), vllm("/b/tuned/", {"id": "other", "root": "other"})),
        (ollama("1"), ollama("1", {"name": "other", "digest": "2"})),
        (listing({"id": "m", "created": 1}), listing({"id": "other"}, {"id": "m", "created": 2})),
    ],
)
def test_a_model_is_the_same_at_another_address_time_or_folder(first, second):
    assert digest_of(first) == digest_of(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (llama(), llama(path="/a/other.gguf")),
        (llama(), llama(size=101)),
        (llama(), llama(template="Other")),
        (llama(), llama(loras=["/a/lora.gguf"])),
        (llama(), llama(top_k=1)),
        (vllm("one/Model"), vllm("other/Model")),
        (vllm_lora("one/Model"), vllm_lora("other/Model")),
        (ollama("1"), ollama("2")),
        (listing({"id": "large"}), listing({"id": "small"})),
    ],
)
def test_another_model_under_the_same_name_differs(first, second):
    assert digest_of(first) != digest_of(second)


def test_a_server_that_is_restarted_with_another_model_is_seen():
    routes = llama()
    with http_server(routes) as mock:
        role = ModelSettings(model="m", url=mock.url)
        before = digest(role)
        routes |= llama(path="/a/other.gguf")
        assert digest(role) != before


def test_a_server_that_does_not_answer_in_full_has_no_digest():
    with socket.socket() as reserved, pytest.raises(InputError, match="No model server answers"):
        reserved.bind(("127.0.0.1", 0))  # ours, and not listening
        digest(ModelSettings(url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"))
    with pytest.raises(InputError, match="props is not ready"):
        digest_of(llama() | {"/props": (502, {})})


def test_ollama_is_known_in_any_namespace_and_its_context_before_the_first_prompt():
    routes = ollama("1")

    def load(body):
        routes["/api/ps"] = {"models": [{"name": "M:latest", "context_length": 4096}]}
        return completion("Hm")

    routes[CHAT] = load
    with http_server(routes) as mock:
        role = ModelSettings(model="m", url=mock.url, context=16384)
        with closing(server.Server(role)) as model:
            assert (model.context, model.parallel) == (4096, 1)


@pytest.mark.parametrize(
    ("routes", "fields"),
    [
        (llama(), ["reasoning_content"]),
        (ollama("1"), ["reasoning"]),
        (vllm("m"), ["reasoning", "reasoning_content"]),
    ],
)
def test_an_earlier_thought_is_sent_where_the_server_reads_it(routes, fields):
    bodies = []
    chat = [message("user", "Go."), *exchange(1, Action("go"), "Gone.", "Hm.")]
    with (
        http_server(routes | {CHAT: lambda body: bodies.append(body) or completion("Yes")}) as mock,
        closing(server.Server(ModelSettings(model="m", url=mock.url))) as model,
    ):
        model.complete(Request(chat))
    assert [key for key, value in bodies[-1]["messages"][1].items() if value == "Hm."] == fields


def test_requests_that_fill_the_shared_cache_are_sent_again_as_they_were():
    bodies = []
    together = threading.Barrier(4, timeout=60)

    def chat(body):
        bodies.append(body)
        if len(bodies) > 4:
            return completion("Left")
        together.wait()
        return CACHE_FULL

    with (
        http_server(llama() | {CHAT: chat}) as mock,
        closing(server.Server(ModelSettings(url=mock.url))) as model,
        ThreadPoolExecutor(4) as pool,
    ):
        assert [reply.text for reply in pool.map(model.complete, [ASK] * 4)] == ["Left"] * 4
    assert bodies == [bodies[0]] * 8


def test_a_cache_that_stays_full_is_an_error_and_no_long_prompt(monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0,))
    with (
        http_server(llama() | {CHAT: CACHE_FULL}) as mock,
        closing(server.Server(ModelSettings(url=mock.url))) as model,
        pytest.raises(ModelError, match="Context size") as raised,
    ):
        model.complete(ASK)
    assert not isinstance(raised.value, Overflow)
