"""A real MCP server in place of the functions, as a command and at a URL."""

import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from envlab import Action, BenchmarkError, InputError, from_tools
from tests.needs import needed
from tests.support import until

needed("mcp")
SERVER = '''
import json, os, sys
from pathlib import Path
from mcp.server.fastmcp import FastMCP

server = FastMCP("basket", port=int(sys.argv[1]) if sys.argv[1:] else 0, log_level="ERROR")

@server.tool()
def put(things: list[str]) -> str:
    """Put things in the basket."""
    if "bomb" in things:
        raise ValueError("not that")
    if "crash" in things:
        os._exit(1)
    if file := os.environ.get("ENVLAB_STATE"):
        Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) + things))
    return "in"

server.run("streamable-http" if sys.argv[1:] else "stdio")
'''
TASKS = [{"id": "a", "prompt": "A fig.", "state": ["bag"]}]


def put(*things):
    return Action("put", {"things": list(things)})


@pytest.fixture
def command():
    Path("basket.py").write_text(SERVER)
    return [sys.executable, Path("basket.py").resolve()]


def test_a_command_gets_each_episodes_own_state_and_is_known_by_its_code(command):
    basket = from_tools("Shop.", command, TASKS, lambda state, task: state == ["bag", "fig"])
    with closing(basket()) as env:
        assert env.tools()[0].parameters[0].schema == {"items": {"type": "string"}}
        assert not env.about.simulated
        env.reset("a")
        refused = env.step(put("bomb"))
        assert refused.refused and "not that" in refused.observation.text
        assert env.step(put("fig")).observation.text == "in" and env.evaluate().success
        env.reset("a")
        assert not env.evaluate().success
        with pytest.raises(BenchmarkError, match="The MCP server"):
            env.step(put("crash"))
        before = env.fingerprint("a")
    Path("basket.py").write_text(SERVER.replace("bomb", "axe"))
    with closing(basket()) as env:
        assert env.fingerprint("a") != before


def test_a_url_plays_one_episode_at_a_time_after_the_users_reset(command):
    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    def check(state, task, calls):
        return [call["arguments"] for call in calls] == [{"things": ["fig"]}]

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    resets = []
    basket = from_tools("Shop.", f"http://127.0.0.1:{port}/mcp", TASKS, check, reset=resets.append)
    with subprocess.Popen([*command, str(port)]) as server:
        try:
            until(is_up)
            with closing(basket()) as env:
                env.reset("a")
                env.step(put("fig"))
                assert env.evaluate().success and env.about.parallel == 1
        finally:
            server.kill()
    assert [task["id"] for task in resets] == ["a"]
    with closing(basket()) as env, pytest.raises(InputError, match="The MCP server"):
        env.tools()


def test_a_command_that_does_not_start_says_why():
    broken = [sys.executable, "-c", "raise SystemExit('no licence' + ' found')"]
    env = from_tools("Shop.", broken, TASKS, lambda state, task: True)()
    with pytest.raises(InputError, match="no licence found"):
        env.tools()
