import socket
import subprocess
import sys
from pathlib import Path

import pytest

from envlab.bench import containers as bench
from envlab.core.conformance import conform
from envlab.core.errors import InputError
from envlab.core.records import Action
from envlab.harness.game import Episode, begin, blamed, play
from envlab.harness.stack import Stack
from envlab.recipe.loading import load_recipe
from envlab.runtime import engine, placement
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need, need_data
from tests.runtime.containers.build import BASE, RELEASES
from tests.runtime.containers.support import eventually, need_image, owned
from tests.support import envlab

HOSTNAME = """
import socket
from envlab.adapters.toy24.adapter import Toy24
from envlab.core.records import Observation

class Hostname(Toy24):
    def reset(self, task, seed=0):
        print("noise")
        super().reset(task, seed)
        return Observation(socket.gethostname())
"""


def in_container(name, **more):
    benchmark = BenchmarkSettings(name=name, runtime="container", **more)
    need_image(placement.needed(benchmark, list)[0].name)
    return Benchmarks(benchmark)


def test_alfworld_plays_in_a_container_as_in_a_worker(docker):
    data = str(need_data("alfworld"))
    with in_container("alfworld", data=data) as benchmarks:
        task = next(iter(benchmarks.tasks("alfworld")))
        with benchmarks.lease("alfworld", fresh=True) as env:
            env.reset(task)
            actions = env.solution()
        inside = play(Stack(benchmark="alfworld", task=task), actions, benchmarks)
        assert len(owned(docker)) == 1
    assert eventually(lambda: not owned(docker))
    with Benchmarks(BenchmarkSettings(name="alfworld", data=data)) as benchmarks:
        outside = play(inside.stack, actions, benchmarks)
    assert inside.outcome == "won" and inside == outside


def test_an_adapter_without_a_dockerfile_runs_in_the_general_image(docker):
    with (
        in_container("frozenlake") as benchmarks,
        benchmarks.lease("frozenlake", fresh=True) as env,
    ):
        result = conform(env, env.tasks()[0].id)
    assert result.solution_wins and not result.problems


def test_a_users_adapter_file_runs_inside(docker, tmp_path):
    (path := tmp_path / "hostname.py").write_text(HOSTNAME)
    with in_container("mine", adapter=str(path), image=BASE) as benchmarks:
        stack = Stack(benchmark="mine", task=next(iter(benchmarks.tasks("mine"))))
        seen = play(stack, [], benchmarks).start.shown.text
        assert owned(docker)[0].startswith(seen) and seen != socket.gethostname()


def test_limits_without_a_container_are_refused():
    with pytest.raises(InputError, match='runtime = "container"'):
        Benchmarks(BenchmarkSettings(name="toy24", limits={"memory_mb": 100})).tasks("toy24")


@pytest.fixture
def cable(docker, tmp_path_factory, monkeypatch):
    """A process that relays to the engine. Ending it is, to envlab, the engine's death."""
    host = engine.diagnose()[1].rpartition(" ")[2]
    need(host.startswith("unix://"), "the engine is not on a local socket")
    path = tmp_path_factory.mktemp("cable") / "socket"
    script = Path(__file__).with_name("relay.py")
    relay = subprocess.Popen([sys.executable, script, path, host.removeprefix("unix://")])
    assert eventually(path.exists)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    yield relay
    relay.kill()
    relay.wait()


@pytest.mark.parametrize("name", ["toy24", "spreadsheetbench"])
def test_a_dead_engine_gives_errors_and_no_losses(docker, cable, name):
    data = None if name == "toy24" else str(need_data(name))
    first = Action("reset") if name == "toy24" else Action("run_python", {"code": "print(1)"})
    last = Action("stop" if name == "toy24" else "submit")
    with Benchmarks(
        BenchmarkSettings(name=name, data=data, runtime="container", image=BASE)
    ) as benchmarks:
        stack = Stack(benchmark=name, task=next(iter(benchmarks.tasks(name))))
        with blamed(during := Episode(stack, 0)), begin(during, benchmarks) as game:
            game.step(first)
            cable.kill()
            cable.wait()
            game.step(last)
            game.finish()
        after = play(stack, [last], benchmarks)
    for episode in (during, after):
        assert (episode.outcome, episode.error_source) == ("error", "benchmark")
    assert "No Docker engine answers" in after.error
    assert eventually(lambda: not owned(docker))  # with its input gone, a container ends itself


def test_the_images_command_lists_what_a_recipe_needs(docker):
    task = "django__django-16667"
    need_image(name := RELEASES.format(task=task))
    words = ["swebench", "--json", "--data", str(need_data("swebench_verified"))]
    words += [
        "--set",
        f"benchmark.image={RELEASES}",
        "--set",
        f"benchmark.options.train=['{task}']",
    ]
    assert envlab("images", *words) == [{"image": name, "new": False}]


def test_the_bench_gives_its_figures(docker):
    figures = bench.run(None, print, steps=2, image=BASE)
    assert figures["step_overhead"] == figures["step_s"] / figures["exec_run_s"] > 0


@pytest.mark.parametrize(
    ("name", "tasks", "steps"),
    [("swebench", 100, 250), ("spreadsheetbench", 100, 24), ("officeqa", 50, 30)],
)
def test_a_recipe_has_the_papers_limits_and_an_objective_that_can_be_met(name, tasks, steps):
    recipe = load_recipe(name)
    assert (recipe.tasks.limit, recipe.tasks.max_steps) == (tasks, steps)
    recipe.parts().objective.require(recipe.policy.temperature, steps)
