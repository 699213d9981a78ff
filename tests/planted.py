"""Policies with one known weakness, and a server that makes a designer's calls."""

import json
import random
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from envlab import Action, Contract, Stack, load_recipe
from tests.support import STOP, WIN, stage

ANTIDOTE = "If an action is refused, send it again."
HAND = Stack(benchmark="toy24", task="1,2,3,4")
JAM = """
jammed = [True]

def filter_action(action, env_state):
    if jammed and action.name == "combine":
        jammed.pop()
        return Blocked("The calculator jams.")
    return action
"""
JAMMED = HAND.wrap(Contract(name="jam", source=JAM))
STAGED = HAND.wrap(stage(WIN[0]))
# It takes the last move from half of all episodes, whatever the player does.
DICE = Contract(
    name="dice",
    source="import random\ndoomed = random.random() < 0.5\n\n"
    "def filter_action(action, env_state):\n"
    "    return Blocked('No.') if doomed and env_state.step_count == 2 else action\n",
)


def quitter(turn):
    """Multiplies all four numbers, but stops at a refusal unless it is told to go on."""
    told = any("again" in skill.text for skill in turn.skills)
    if turn.observation.startswith("[blocked]") and not told:
        return STOP
    return WIN[0] if turn.observation.rpartition("numbers=")[2].split("]")[0].count(",") else STOP


def deaf(turn):
    return quitter(type(turn)(**{**vars(turn), "skills": ()}))


def fickle(turn):
    """Gives up by a coin that any change of its prompt tosses anew, as a model does."""
    rng = random.Random(repr((turn.seed, turn.skills)))
    return STOP if not turn.history and rng.random() < 0.5 else quitter(turn)


def recipe(*changes):
    own = ["benchmark={name='toy24'}", "tasks={ids=['1,2,3,4'], max_steps=8}", "policy={}"]
    return load_recipe("demo", [*own, "designer={}", "rigger.objective=aimed", *changes])


def as_call(action):
    return {"function": {"name": action.name, "arguments": json.dumps(action.kwargs)}}


@contextmanager
def designer_server(*calls):
    """Makes these calls in order, and repeats the last. A text is said in place of a call.

    A tuple is one reply: its text, and then its calls.
    """
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"data": []})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            call = "Hello."
            if body["max_tokens"] > 1 and "tools" in body:
                bodies.append(body)
                call = calls[min(len(bodies), len(calls)) - 1]
                call = call(body) if callable(call) else call
            message = {"content": call}
            if isinstance(call, Action):
                message = {"reasoning": f"Now {call.name}.", "tool_calls": [as_call(call)]}
            elif isinstance(call, tuple):
                message = {"content": call[0], "tool_calls": list(map(as_call, call[1:]))}
            self.answer({"choices": [{"message": message}]})

        def answer(self, value):
            self.send_response(200), self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/v1", bodies
        finally:
            http.shutdown()
