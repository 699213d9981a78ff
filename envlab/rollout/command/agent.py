"""One episode of a program: each of its calls is a turn's action, and its last line the reply."""

import queue
import time
from concurrent.futures import Future
from contextlib import ExitStack

from envlab.core.cancellation import POLL, raise_if_cancelled
from envlab.core.errors import ModelError
from envlab.core.records import REPLY, Action, reply
from envlab.rollout.command.process import AgentProcess
from envlab.rollout.command.server import PrivateServer
from envlab.rollout.policy import PolicySettings
from envlab.rollout.prompt import transcript
from envlab.rollout.turn import Finished, Turn
from envlab.tools.offering import with_menu


class RunningAgent:
    def __init__(self, settings: PolicySettings, variables: dict[str, str]) -> None:
        self._settings = settings
        self._variables = variables
        self._held = ExitStack()
        self._program: AgentProcess | None = None
        self._waiting: Future[str] | None = None  # the answer to its last call

    def next_action(self, turn: Turn) -> Action:
        """Answer its last call with the turn's observation, and wait for what it does next."""
        if self._program is None:  # also after a reply, if the user has said more
            self._start(turn)
        self._server.tools = [tool for tool in turn.tools if tool != REPLY]
        if self._waiting:
            self._waiting.set_result(with_menu(turn.observation, turn.admissible))
            self._waiting = None
        assert self._program
        deadline = time.monotonic() + self._settings.timeout
        while not self._program.has_ended:
            raise_if_cancelled()
            if time.monotonic() > deadline:
                seconds = self._settings.timeout
                raise ModelError(f"The program did nothing for {seconds:g} s, and was ended.")
            try:
                action, self._waiting = self._server.calls.get(timeout=POLL)
            except queue.Empty:
                continue
            return action
        said = self._program.last_line()
        self.close()
        if REPLY not in turn.tools:
            raise Finished
        return reply(said)

    def close(self) -> None:
        """End the program with all that it has started, and then its server."""
        self._program = None
        self._waiting = None
        self._held.close()

    def _start(self, turn: Turn) -> None:
        assert self._settings.command
        tools = [tool for tool in turn.tools if tool != REPLY]
        self._server = PrivateServer(turn.instructions, tools)
        self._held.callback(self._server.close)
        variables = self._variables | {
            "ENVLAB_PROMPT": _prompt(turn),
            "ENVLAB_INSTRUCTIONS": turn.instructions,
            "ENVLAB_MCP_URL": self._server.url,
            "ENVLAB_SEED": str(turn.seed),
        }
        self._program = AgentProcess(self._settings.command, variables)
        self._held.callback(self._program.end)


def _prompt(turn: Turn) -> str:
    """Return the task, with the steps that were taken before the program and any advice."""
    so_far = transcript(turn.first, [(str(action), seen) for action, seen in turn.history])
    advice = [f"Advice: {skill.text}" for skill in turn.skills]
    return "\n\n".join([with_menu(so_far, turn.admissible), *advice]).replace("\0", "")
