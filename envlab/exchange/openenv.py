"""Stacks as an OpenEnv server, where each client has an episode of its own."""

import secrets
import socket
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from gymnasium.error import ResetNeeded
from openenv.core.env_server import Action, Environment, HTTPEnvServer, Observation, State
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import Field
from starlette.routing import Route

from envlab.core.errors import EnvlabError, InputError
from envlab.exchange import mcp_episodes
from envlab.exchange.guard import Guard, Guarded
from envlab.exchange.gym import StackEnv
from envlab.exchange.served import ServedStacks, StackDraw
from envlab.harness.files import validate
from envlab.harness.game import step_budget
from envlab.harness.stack import Stack
from envlab.tools.offering import Endpoint

NAME = "envlab"
PING_SECONDS = 20  # a client that has not answered a ping in as long again is gone


class TextAction(Action):
    text: str = Field(description="One of `admissible`, a tool and its arguments, or JSON.")


class TextObservation(Observation):
    text: str
    admissible: list[str] = Field([], description="Empty if the benchmark lists no actions.")
    tools: list[str] = Field(default_factory=list)
    instructions: str
    task: str
    stack: str = Field(description="Its hash, which `reset` takes to play it again.")
    blocked: bool = False
    refused: bool = False
    truncated: bool = False
    outcome: str | None = None
    score: float | None = None


class StackEnvironment(Environment[TextAction, TextObservation, State]):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, served: ServedStacks) -> None:
        super().__init__()
        self.served = served
        self._state = State()
        self._seat = ExitStack()
        self.env = StackEnv([], served.benchmarks, served.step_limit, lambda: None)

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, **options: Any
    ) -> TextObservation:
        given = {
            key: value for key, value in {"seed": seed, **options}.items() if value is not None
        }
        asked = validate(StackDraw, given, "reset")
        stack = self.served.choose(asked)
        self._seat.close()
        self._seat.enter_context(self.served.seat())
        text, info = self.env.begin(stack, asked.seed)
        self.stack = stack
        self._state = State(episode_id=episode_id or secrets.token_hex(16))
        self.about = {key: info[key] for key in ("instructions", "task", "stack")}
        return TextObservation(text=text, reward=0.0, **info)

    def step(self, action: TextAction, timeout_s: float | None = None, **_: Any) -> TextObservation:
        try:
            text, reward, terminated, truncated, info = self.env.step(action.text)
        except ResetNeeded as error:
            raise InputError(f"{error} An episode lasts for one connection to /ws.") from error
        self._state.step_count += 1
        if done := terminated or truncated:
            self.served.report(self.stack, info["outcome"])
        return TextObservation(
            text=text, reward=reward, done=done, truncated=truncated, **self.about, **info
        )

    @property
    def state(self) -> State:
        return self._state

    def get_metadata(self) -> EnvironmentMetadata:
        said = self.served.benchmarks.about(self.served.stacks[0].benchmark).instructions
        return EnvironmentMetadata(name=NAME, description=said, version=version("envlab"))

    def close(self) -> None:
        self.env.close()
        self._seat.close()

    def list_splits(self) -> list[str]:
        return list(self.served.splits)

    def num_tasks(self, split: str) -> int:
        return len(self.served.splits.get(split, ()))

    def list_tasks(self, split: str) -> list[dict[str, Any]]:
        return self.get_task_range(split)

    def get_task(self, split: str, index: int) -> dict[str, Any]:
        return self._listed(self.served.splits.get(split, [])[index])

    def get_task_range(
        self, split: str, start: int | None = None, stop: int | None = None
    ) -> list[dict[str, Any]]:
        return [self._listed(stack) for stack in self.served.splits.get(split, [])[start:stop]]

    def _listed(self, stack: Stack) -> dict[str, Any]:
        steps = step_budget(stack, self.served.benchmarks, self.served.step_limit)
        return {"task": stack.task, "stack": stack.hash, "max_steps": steps}


def serve(served: ServedStacks, listener: socket.socket, guard: Guard) -> None:
    """Answer on a listening socket until the process is interrupted."""
    manager = mcp_episodes.manager(served)
    app = FastAPI(
        title=NAME,
        version="1.0.0",
        docs_url=None,  # these two pages load a CDN
        redoc_url=None,
        lifespan=lambda app: manager.run(),
    )
    app.router.routes.append(
        Route("/mcp", Endpoint(manager))
    )  # before OpenEnv's, which has no tools
    environment = partial(StackEnvironment, served)
    server = HTTPEnvServer(environment, TextAction, TextObservation, served.clients, env_name=NAME)
    server.register_routes(app)
    app.add_exception_handler(EnvlabError, _answer)
    config = uvicorn.Config(
        Guarded(app, guard),
        log_level="warning",
        ws_ping_interval=PING_SECONDS,
        ws_ping_timeout=PING_SECONDS,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])


def _answer(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 400 if isinstance(error, InputError) else 500)
