"""Stand-ins and shorthands that the tests share."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import psutil

from envlab import Action, Contract, Session, Stack, Stage, load_recipe
from envlab.llm.reply import Reply
from envlab.service.client import Client
from envlab.store import Database

ROOT = Path(__file__).parents[1]
HAND = Stack(benchmark="toy24", task="1,2,3,4")
LAKE = Stack(benchmark="frozenlake", task="train-0")
STOP = Action("stop")
ENVLAB = [sys.executable, "-P", "-m", "envlab"]


def combine(i, j, op):
    return Action("combine", {"i": i, "j": j, "op": op})


def do(*texts):
    return [Action("do", {"text": text}) for text in texts]


WIN = [combine(0, 1, "mul")] * 3 + [STOP]
CROSSING = do("right", "right", "right", "down", "down", "down")


def stage(*actions):
    return Stage(actions=actions)


def hook(name, body):
    """A Contract with one hook, given as the lines of its body."""
    arguments = {
        "filter_action": "action",
        "modify_transition": "action, response",
        "filter_observation": "observation",
    }[name]
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return Contract(source=f"def {name}({arguments}, env_state):\n{lines}")


def skater(turn):
    """Heads for the goal of a lake, and slips often enough to lose from far away."""
    rng = random.Random(turn.seed)
    open_ways = [
        w
        for w in ("right", "down")
        if any(f"{w}: {t}" in turn.observation for t in ("ice", "goal"))
    ]
    if open_ways and rng.random() < 0.55:
        return do(rng.choice(open_ways))[0]
    return rng.choice(turn.admissible)


def lake_recipe(*changes):
    return load_recipe("demo", ["designer.kind=backplay", "tasks.max_steps=6", *changes])


def lake_session(*changes, path="lake.duckdb", policy=skater):
    return Session(path, lake_recipe(*changes), policy=policy)


class Scripted:
    """A designer model. It gives its lines in order, and then the first reply that is allowed."""

    device, context, parallel, tokens = "none", 1500, 1, 0

    def __init__(self, *lines):
        self.lines, self.requests = list(lines), []

    def count(self, text):
        return len(text) // 3 + 1

    def complete(self, request):
        self.requests.append(request)
        wanted = self.lines and (
            self.lines[0] in request.choices
            or (request.schema and self.lines[0].startswith("{"))
            or (request.opening and self.lines[0].startswith(request.opening))
        )
        if wanted:
            text = self.lines.pop(0)
        elif request.choices:
            text = request.choices[0]
        else:
            text = json.dumps(_first(request.schema)) if request.schema else f"{request.opening} …."
        prompt = "\n".join(f"[{m['role']}]\n{m['content']}" for m in request.prompt)
        return Reply(text, text, prompt)

    def close(self):
        pass


def _first(schema):
    if "anyOf" in schema:
        return _first(schema["anyOf"][0])
    if "properties" in schema:
        return {name: _first(field) for name, field in schema["properties"].items()}
    return schema.get("const") or schema.get("enum", [schema.get("minimum", "")])[0]


def scripted_session(model, *changes, policy=skater):
    Path("none.gguf").write_bytes(b"GGUF")
    session = lake_session(
        "designer.kind=model", "designer.model=none.gguf", *changes, policy=policy
    )
    session.models.provide(session.recipe.designer, model)
    return session


def envlab(*args, code=0, stdin=""):
    done = subprocess.run([*ENVLAB, *map(str, args)], input=stdin, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout) if "--json" in args and code != 2 else done.stdout + done.stderr


def one_row(db, sql, *params):
    return db.rows(sql, *params)[0]


def query(path, sql):
    return Client(path).read(Database.query, sql)


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def thread_ids():
    return {thread.id for thread in psutil.Process().threads()}


def assert_golden(name, text):
    path = ROOT / "tests/golden" / name
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text + "\n")
    assert text + "\n" == path.read_text()
