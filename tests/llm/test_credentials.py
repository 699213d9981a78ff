"""No key or password is stored, shown, or sent to a server that it was not named for."""

import traceback
from contextlib import closing
from urllib.parse import quote

import pytest
from pydantic import ValidationError

from envlab import InputError, Stack, load_recipe
from envlab.core.credentials import Mask, proxy_passwords
from envlab.core.errors import EnvlabError
from envlab.harness.files import validate
from envlab.harness.game import play
from envlab.llm.messages import message
from envlab.llm.model import ModelSettings, Request
from envlab.llm.server import Server
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.mock_servers import Redirect, completion, declined, http_server, openenv_server, seen
from tests.needs import need_module
from tests.support import do

KEY = "made-up/key+123"
ASK = Request([message("user", "Hello.")])
BARE = Stack(benchmark="openenv", task="train-0")
LISTING = {"/v1/models": {"data": []}}
URLS = [
    f"http://me:{quote(KEY, safe='')}@127.0.0.1/v1",
    f"http://me:{KEY}@127.0.0.1/v1",
    f"http://127.0.0.1/v1?key={KEY}",
    f"http://127.0.0.1/v1#{KEY}",
    f"me:{KEY}@127.0.0.1",
]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", KEY)


def assert_hidden(raised):
    told = "".join(traceback.format_exception(raised.value))
    assert "made-up" not in told


def openenv(**options):
    need_module("openenv")
    return Benchmarks(validate(BenchmarkSettings, {"name": "openenv", "options": options}, "-"))


@pytest.mark.parametrize("url", URLS)
def test_a_model_servers_url_with_a_secret_is_refused_unrepeated(url):
    for role in ("policy", "designer", "teacher"):
        with pytest.raises(InputError, match=f"{role}.url") as raised:
            load_recipe("demo", [f"{role}.url={url}"])
        assert_hidden(raised)
    with pytest.raises(ValidationError) as raised:
        ModelSettings(url=url)
    assert_hidden(raised)


@pytest.mark.parametrize(
    "options",
    [
        *({"url": url} for url in URLS),
        {"variables": {"HTTPS_PROXY": URLS[0]}},
        {"variables": {"JUDGE_API_KEY": KEY}},
        {"reset_options": {"sources": [URLS[2]]}},
    ],
)
def test_an_openenv_option_with_a_secret_is_refused_unrepeated(options):
    with pytest.raises(EnvlabError, match="environment") as raised, openenv(**options) as pool:
        pool.tasks("openenv")
    assert_hidden(raised)


@pytest.mark.parametrize("variable", [KEY, "TWO_LINES"])
def test_a_key_in_place_of_its_variable_or_one_that_cannot_be_sent_is_not_repeated(
    variable, monkeypatch
):
    monkeypatch.setenv("TWO_LINES", f"{KEY}\nmore")
    with http_server(LISTING) as mock, pytest.raises(InputError, match="api_key_env") as raised:
        Server(ModelSettings(url=mock.url, api_key_env=variable))
    assert_hidden(raised)


def test_a_key_in_a_models_reply_is_hidden():
    answer = completion(f"You sent {KEY}, or {quote(KEY, safe='')}.")
    with (
        http_server(LISTING | {"/v1/chat/completions": answer}) as mock,
        closing(Server(ModelSettings(url=mock.url, api_key_env="KEY"))) as model,
    ):
        reply = model.complete(ASK)
    assert reply.text == reply.raw == "You sent ***, or ***."


def test_a_key_that_an_openenv_server_repeats_is_hidden():
    with (
        openenv_server(
            reset=lambda _: seen(f"Welcome, {KEY}."),
            step=lambda _: declined("." * 495 + KEY),
            routes={"/metadata": {"description": f"For {KEY}."}},
        ) as mock,
        openenv(url=mock.url, api_key_env="KEY") as pool,
    ):
        episode = play(BARE, do("hello"), pool)
        assert pool.about("openenv").instructions == "For ***."
    assert episode.start.shown.text == "Welcome, ***." and episode.error.endswith(".***")


def test_a_placeholder_changes_no_observation():
    mask = Mask("none")
    assert mask.in_data({"text": "Walls: none."}) == {"text": "Walls: none."}
    assert mask.in_error("The key none is wrong.") == "The key *** is wrong."


def test_a_proxys_password_is_hidden(monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://me:{quote(KEY, safe='')}@127.0.0.1:1")
    assert Mask(*proxy_passwords()).in_error(f"me:{KEY} is wrong") == "me:*** is wrong"


def test_a_model_servers_key_does_not_follow_a_redirect():
    with http_server(LISTING | {"/v1/chat/completions": completion("Hello.")}) as other:
        routes = {path: Redirect(other.root + path) for path in (*LISTING, "/v1/chat/completions")}
        with (
            http_server(routes) as named,
            closing(Server(ModelSettings(url=named.url, api_key_env="KEY"))) as model,
        ):
            model.complete(ASK)
    assert set(named.keys) == {f"Bearer {KEY}"} and other.keys == [None, None]


def test_an_openenv_servers_key_does_not_follow_a_redirect():
    with openenv_server(lambda _: seen("Hello.")) as other:
        routes = {
            "/schema": Redirect(f"{other.url}/schema"),
            "/ws": Redirect(f"{other.url.replace('http', 'ws')}/ws"),
        }
        with (
            openenv_server(None, routes=routes) as named,
            openenv(url=named.url, api_key_env="KEY") as pool,
        ):
            play(BARE, [], pool)
    assert set(named.keys) == {f"Bearer {KEY}"} and set(other.keys) == {None}
