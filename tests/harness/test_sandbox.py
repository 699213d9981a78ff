"""Ordinary Python in a Contract gives what CPython gives, or is refused with advice."""

import time
from threading import Thread

import psutil
import pytest

from envlab import Contract
from envlab.core.errors import SandboxKilled
from envlab.harness import sandbox
from envlab.harness.game import play
from tests.support import HAND

HOOK = "\ndef filter_observation(observation, env_state):\n    return Observation(repr(result))"
ORDINARY = {
    "del": "d, l = {'a': 1, 'b': 2}, [1, 2, 3, 4, 5]\ndel d['a'], l[0], l[1::2]\nresult = d, l",
    "next": "result = next((n for n in [1, 2, 3] if n > 1), 0), next(filter(None, [0, 5]))",
    "lazy any": "result = any(1 / n for n in [1, 0]), all(n and 1 / 0 for n in [0, 1])",
    "a kept generator": "g = (a + b for a in 'xy' for b in '12')\nresult = next(g), list(g)",
    "walrus": "result = any((last := n) > 1 for n in [1, 2]), last",
    "re.sub": """import re
result = re.sub(r'\\d', lambda m: m.group(0) * 2, 'a1b2', count=1), re.subn('a', 'b', 'aa')""",
    "a pattern": "from re import compile\nresult = compile('a').sub(lambda m: 'X', 'banana')",
    "decorators": """class A:
    n = 2
    @property
    def twice(self):
        return 2 * self.n
    @staticmethod
    def add(a, b):
        return a + b
    @classmethod
    def make(cls):
        return cls()
result = A.make().twice, A().add(1, 2), A.add(3, 4), A().make().n""",
    "super": """class A:
    def __init__(self, n):
        self.n = n
class B(A):
    def __init__(self):
        super().__init__(5)
result = B().n""",
    "callable": "result = callable(len), callable(lambda: 1), callable(3)",
    "replace": """import dataclasses
@dataclasses.dataclass
class P:
    x: int
    y: int
result = dataclasses.replace(P(1, 2), y=3).y""",
    "modules": """import string
from collections import Counter, OrderedDict
from operator import itemgetter
pairs = sorted(Counter('abb').items(), key=itemgetter(1))
result = list(OrderedDict(pairs)), string.punctuation, string.digits""",
}


def run(code, benchmarks):
    return play(HAND.wrap(Contract(source=code + HOOK)), [], benchmarks)


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_python_gives_what_cpython_gives(benchmarks, name):
    exec(ORDINARY[name], names := {"__name__": __name__})
    episode = run(ORDINARY[name], benchmarks)
    assert (episode.error, episode.start.shown.text) == (None, repr(names["result"]))


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("def _g():\n    yield 1\nresult = list(_g())", "Build a list"),
        ("import difflib", "plain function"),
        ("result = vars(Action('a'))", "Name each attribute"),
        ("class Mine(Exception):\n    pass", "Raise ValueError"),
    ],
)
def test_the_rest_is_refused_with_what_to_write(benchmarks, code, advice):
    assert advice in run(code, benchmarks).error


def test_an_error_in_rewritten_code_names_the_authors_line(benchmarks):
    code = "d = {'a': 1}\n\n# a remark\ndel d['a']\n\n\nresult = d['a']"
    assert "line 7: KeyError" in run(code, benchmarks).error


@pytest.fixture
def counting():
    """A call that takes a moment, and the processes among which one runs it."""
    code = "def count(state):\n    return Observation(str(sum([n for n in range(10**5)])))"
    box = sandbox.Sandbox("1", code, False, {}, "0")
    workers = [p for p in psutil.Process().children() if "monty" in p.name()]
    assert workers
    yield lambda: box.call("count", {"state": {}, "extras": None}), workers
    box.close()


def test_a_suspended_hook_is_not_over_its_limit(counting):
    call, workers = counting
    for worker in workers:
        worker.suspend()
    Thread(target=lambda: (time.sleep(3 * sandbox.SECONDS), [w.resume() for w in workers])).start()
    assert call()["text"] == str(sum(range(10**5)))


def test_a_killed_hook_is_no_verdict_on_its_contract(counting):
    call, workers = counting
    for worker in workers:
        worker.kill()
    with pytest.raises(SandboxKilled):
        call()
