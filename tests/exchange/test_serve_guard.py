"""Who may use `envlab serve`, and what they get. Every server here listens on loopback."""

import json
import shutil
from pathlib import Path

import pytest
import requests

from envlab import Chain, InputError, Stack, contract, make_env
from envlab.harness.game import play
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from envlab.service import sources
from tests.needs import need_module
from tests.serving import serving
from tests.support import CROSSING, LAKE, envlab, lake_recipe, lake_session

need_module("openenv")

from websockets.exceptions import InvalidStatus  # noqa: E402
from websockets.sync.client import connect  # noqa: E402

from envlab.exchange.guard import Guard  # noqa: E402

TOKEN = "made-up-token-1"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HELD_OUT = Stack(benchmark="frozenlake", task="test-0").wrap(contract("redact_words"))
CHAINED = Stack(benchmark="frozenlake", task="train-1").wrap(Chain(next=HELD_OUT))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    for stack in (LAKE, HELD_OUT, CHAINED):
        stack.save(folder / f"{stack.hash}.json")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKEN", TOKEN)
        with serving(folder, "--token-env", "TOKEN", "--set", "learn.bare=0.5") as server:
            yield server.url


def socket_to(url, path="/ws", headers=BEARER):
    address = url.replace("http", "ws") + path
    return connect(address, additional_headers=headers, proxy=None, open_timeout=120)


def reset(socket, **options):
    socket.send(json.dumps({"type": "reset", "data": options}))
    data = json.loads(socket.recv(120))["data"]
    return data["observation"]["stack"] if "observation" in data else data["message"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (BEARER | {"Origin": "https://pages.example"}, 403),
        (BEARER | {"Origin": "http://127.0.0.1:1"}, 403),
        (BEARER | {"Origin": "null"}, 403),
        ({}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
    ],
)
def test_every_route_refuses_a_page_or_a_client_without_the_token(url, headers, status):
    for path in ("/health", "/schema", "/openapi.json", "/envlab/splits"):
        assert requests.get(url + path, headers=headers).status_code == status
    for path in ("/reset", "/mcp"):
        assert requests.post(url + path, json={}, headers=headers).status_code == status
    for path in ("/ws", "/mcp"):
        with pytest.raises(InvalidStatus, match=str(status)), socket_to(url, path, headers):
            pass


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]", 200), ("pages.example", 403), ("127.0.0.1.example", 403)],
)
def test_only_the_servers_own_names_pass_as_its_host(url, host, status):
    headers = BEARER | {"Host": host, "Origin": f"http://{host}"}
    assert requests.get(f"{url}/health", headers=headers).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "trainer.example"])
def test_off_loopback_the_guard_needs_a_token(host):
    with pytest.raises(InputError, match="--token-env"):
        Guard(host, token=None)


def test_off_loopback_the_guard_takes_the_address_reached_and_the_names_given():
    guard = Guard("0.0.0.0", token=TOKEN, other_names=["Lab.example"])

    def passes(host):
        headers = {"host": host, "authorization": f"Bearer {TOKEN}"}
        return guard.refusal(headers, address="192.0.2.1") is None

    assert passes("192.0.2.1:8000") and passes("lab.example:8000")
    assert not passes("pages.example:8000") and not passes("")


def test_our_own_adapter_sends_the_token(url, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    settings = BenchmarkSettings(name="openenv", options={"url": url, "api_key_env": "TOKEN"})
    with Benchmarks(settings) as pool:
        assert list(pool.tasks("openenv")).count("test-1") == 1
        assert play(Stack(benchmark="openenv", task="train-0"), CROSSING, pool).outcome == "won"
    without = Benchmarks(BenchmarkSettings(name="openenv", options={"url": url}))
    with without, pytest.raises(InputError, match=r"options\.api_key_env"):
        without.tasks("openenv")


def test_only_the_split_test_gives_a_held_out_task(url):
    with socket_to(url) as socket:
        assert {reset(socket, seed=seed) for seed in range(12)} == {LAKE.hash}
        assert "has 1 stacks" in reset(socket, index=1)
        for stack in (HELD_OUT, CHAINED):
            for named in ({"task": stack.task}, {"stack": stack.hash}):
                assert 'the split "test"' in reset(socket, **named)
                assert reset(socket, split="test", **named) == stack.hash
        assert 'the split "test"' in reset(socket, stack=HELD_OUT.bare().hash)
        drawn = {reset(socket, split="test", seed=seed) for seed in range(12)}
        assert drawn == {HELD_OUT.hash, CHAINED.hash}
        assert "no split 'dev'" in reset(socket, split="dev")


def test_make_env_draws_no_held_out_task_unasked():
    def drawn(**options):
        return {env.reset(seed=seed, options=options)[1]["stack"] for seed in range(12)}

    with make_env([LAKE, HELD_OUT, CHAINED]) as env:
        assert drawn() == {LAKE.hash}
        assert drawn(split="test") == {HELD_OUT.hash, CHAINED.hash}
        assert drawn(task="test-0") == {HELD_OUT.hash}
        with pytest.raises(InputError, match="held-out"):
            drawn(task=CHAINED.task)
    with make_env(HELD_OUT) as env:
        assert drawn() == {HELD_OUT.hash}


def approved(path, *changes):
    with lake_session("tasks.limit=1", *changes, path=path) as session:
        assert session.run()["approved"] == 1
    return path


def test_a_stack_is_played_on_the_settings_that_it_was_approved_on():
    first = approved("first.duckdb")
    make_env([first, approved("same.duckdb", "description=Another")]).close()
    with pytest.raises(InputError, match="differ in options of frozenlake"):
        make_env([first, approved("other.duckdb", "benchmark.options.size=4")])
    with pytest.raises(InputError, match=r"differ in tasks\.max_steps"):
        make_env([first, approved("longer.duckdb", "tasks.max_steps=7")])
    said = envlab("serve", first, "--port", 0, "--set", "benchmark.options.size=8", code=2)
    assert "approved with another options" in said


def test_a_sessions_data_may_move_but_not_change():
    def require(folder):
        sources.require_as_approved(brought, lake_recipe(f"benchmark.data={folder}"))

    Path("data").mkdir()
    Path("data/tasks.txt").write_text("One.")
    brought = sources.read(approved("lake.duckdb", "benchmark.data=data"))
    require(shutil.copytree("data", "copy"))
    Path("copy/tasks.txt").write_text("Another.")
    with pytest.raises(InputError, match="another data"):
        require("copy")
    require(Path("data").rename("moved"))
