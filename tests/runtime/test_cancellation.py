import threading
from pathlib import Path

import pytest

from envlab import Action
from envlab.core.cancellation import cancelled_by
from envlab.core.errors import Cancelled
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings

STUCK = """
import time
from envlab.adapters.toy24.adapter import Toy24

class Stuck(Toy24):
    def act(self, action):
        time.sleep(9999)
"""


def test_a_cancelled_call_ends_and_its_worker_is_not_lent_again():
    Path("stuck.py").write_text(STUCK)
    cancelled = threading.Event()
    with Benchmarks(BenchmarkSettings(name="stuck.py", runtime="worker")) as benchmarks:
        with (
            pytest.raises(Cancelled),
            cancelled_by(cancelled),
            benchmarks.lease("stuck", fresh=True) as env,
        ):
            first = env.reset("1,2,3,4")
            cancelled.set()
            env.step(Action("stop"))
        with benchmarks.lease("stuck", fresh=True) as env:
            assert env.reset("1,2,3,4") == first
