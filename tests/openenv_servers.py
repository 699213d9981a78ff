"""OpenEnv servers that envlab did not write: python -m tests.openenv_servers NAME."""

# ruff: noqa: E402

import itertools
import socket
import sys
from enum import StrEnum

sys.modules["gradio"] = None  # slow to import, and only for a web page

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import (
    Action,
    CallToolAction,
    CallToolObservation,
    Environment,
    MCPEnvironment,
    Observation,
    State,
    create_fastapi_app,
)
from pydantic import Field


class Way(StrEnum):
    up = "up"
    down = "down"


class Move(Action):
    way: Way
    by: int = Field(1, le=9)
    notes: list[str] | None = None


class Height(Observation):
    height: int
    notes: list[str] | None = None


class Ladder(Environment):
    """Climb to 10. It begins at a height that no seed decides, and breaks at 5 down."""

    starts = itertools.cycle(range(3))
    state = State(secret="the answer")

    def reset(self, seed=None):
        self.height = next(self.starts)
        return Height(height=self.height)

    def step(self, action):
        if (action.way, action.by) == (Way.down, 5):
            raise RuntimeError("The ladder broke.")
        self.height += action.by if action.way is Way.up else -action.by
        done = self.height >= 10
        return Height(height=self.height, notes=action.notes, done=done, reward=done)


class Adder(MCPEnvironment):
    state = State()

    def __init__(self):
        super().__init__(tools := FastMCP("adder"))

        @tools.tool
        def add(a: int, b: int) -> str:
            """Add two numbers."""
            return f"The sum is {a + b}."

    def reset(self, seed=None):
        return Observation()

    def _step_impl(self, action, **_):
        raise NotImplementedError


class OwnCall(CallToolAction):
    """A server with an action class of its own refuses `list_tools` as a step."""


def ladder():
    return create_fastapi_app(Ladder, Move, Height)


def adder():
    return create_fastapi_app(Adder, CallToolAction, CallToolObservation)


def subclassed():
    return create_fastapi_app(Adder, OwnCall, CallToolObservation)


def generated():
    """The project that `openenv init` has made in the working folder."""
    sys.path.insert(0, "echo")
    from server.app import app

    return app


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f'{{"url": "http://127.0.0.1:{listener.getsockname()[1]}"}}', flush=True)
    apps = {make.__name__: make for make in (ladder, adder, subclassed, generated)}
    app = (apps | {"other": FastAPI})[sys.argv[1]]
    uvicorn.Server(uvicorn.Config(app(), log_level="warning")).run([listener])
