"""A user's own benchmark in containers: clean episodes, checked verifiers, and Ctrl-C."""

import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest

import envlab
from envlab import Action, InputError, Stack, Stage
from envlab.core.errors import Cancelled
from envlab.llm.models import Models
from envlab.rollout.job import Job
from envlab.runtime import images, verifiers
from envlab.runtime.images import Image
from envlab.session import runners
from tests.runtime.containers.build import BASE
from tests.runtime.containers.support import eventually, owned
from tests.support import ROOT

SUM = Stack(benchmark="script", task="sum")
SUBMIT = Action("submit")
WHOLE = """
from pathlib import Path

from envlab import *
from places import MARK

class Whole(Replayed):
    def tasks(self): return [Task("a", "train", False)]
    def tools(self): return [Tool("mark", "Win.")]
    def start(self, task, seed): return Observation("")
    def evaluate(self): return Evaluation(Path(MARK).exists(), 0.0)
    def get_env_state(self): return {"step_count": len(self.actions)}
    def act(self, action):
        Path(MARK).touch()
        return Transition(Observation(""))
"""


def sh(command):
    return Action("sh", {"command": command})


def recipe(*changes, name="script.py", image=BASE):
    text = f'[benchmark]\nname = "{name}"\nruntime = "container"\nimage = "{image}"\n'
    Path("own.toml").write_text(text)
    return envlab.load_recipe("own.toml", changes)


def edit(old, new):
    source = Path("script.py").read_text()
    assert old in source
    Path("script.py").write_text(source.replace(old, new))


@pytest.fixture(autouse=True)
def example(docker, tmp_path, monkeypatch):
    monkeypatch.setattr(verifiers, "user_cache_path", lambda name: tmp_path / "cache")
    shutil.copy(ROOT / "docs/examples/script.py", ".")


@pytest.fixture
def checked(monkeypatch):
    """The tasks whose verifier has been tried."""
    tasks = []
    real = verifiers.wrong_winner

    def counting(env, task):
        tasks.append(task)
        return real(env, task)

    monkeypatch.setattr(verifiers, "wrong_winner", counting)
    return tasks


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(verifiers, "wrong_winner", lambda env, task: None)


def test_the_example_is_checked_once_for_its_code_and_only_on_the_played_task(checked):
    right = sh("echo 'expr $1 + $2' > /work/script.sh")
    assert envlab.play(SUM, [right, SUBMIT], recipe=recipe()).outcome == "won"
    assert envlab.play(SUM, [SUBMIT], recipe=recipe()).outcome == "lost"
    assert checked == ["sum"]

    edit("echo $(($1 + $2))", "echo 5")
    with pytest.raises(InputError, match="known solution loses here: 10 -4 gives '5'"):
        envlab.play(SUM, [], recipe=recipe())


def test_other_limits_are_checked_anew_and_a_lost_solution_is_not_remembered(checked):
    edit("echo $(($1 + $2))", 'python3 -c \\"bytearray(10**8)\\" && echo $(($1 + $2))')
    envlab.play(SUM, [], recipe=recipe())
    for _ in range(2):
        with pytest.raises(InputError, match=r"known solution loses here: .*Killed"):
            envlab.play(SUM, [], recipe=recipe("benchmark.limits.memory_mb=64"))
    assert checked == ["sum"] * 3


def test_a_task_that_nonsense_wins_is_set_aside_and_the_rest_stay():
    edit('{"2 3": "6", "7 0": "0"}', "{}")
    with recipe().benchmarks() as benchmarks:
        broken = benchmarks.broken("script", ["sum", "product"])
    assert broken == {"product": "Its verifier gives a win for nonsense."}


def test_a_missing_image_is_named_and_sets_nothing_aside(checked):
    with recipe(image="envlab-test/absent").benchmarks() as benchmarks:
        assert benchmarks.broken("script", ["sum"]) == {}
        with pytest.raises(InputError, match="lacks the image envlab-test/absent"):
            benchmarks.require([SUM])
    assert checked == []


def test_rollouts_of_a_stage_share_one_start_on_every_mount(docker, unchecked):
    Path("Dockerfile").write_text(f"FROM {BASE}\nRUN mkdir /store; touch /store/old\nVOLUME /store")
    image = Image("envlab-test/volume", Path("Dockerfile"))
    images.fetch(image, lambda *_: None, network="none")
    places = "/mark /dev/mark /dev/shm/mark /store/mark /etc/hosts"
    stage = Stage(actions=(sh(f"rm /store/old; tee {places} < /proc/sys/kernel/random/uuid"),))
    try:
        episodes = envlab.roll_out(
            SUM.wrap(stage),
            3,
            policy=lambda turn: sh(f"cat {places} /etc/hostname; ls /store"),
            recipe=recipe("tasks.max_steps=1", "policy.parallel=3", image=image.name),
        )
    finally:
        assert eventually(lambda: not owned(docker))
        docker.api.remove_image(image.name, force=True)
    drawn = episodes[0].start.shown.text.splitlines()[-2]
    expected = f"{drawn}\n" * 5 + "workspace\nmark\n[exit 0]"
    assert [episode.steps[0].shown.text for episode in episodes] == [expected] * 3


def test_cancelling_a_job_ends_its_command(docker, unchecked):
    job = Job()
    endless = recipe("benchmark.limits.seconds=9999")

    def cancel_once_it_runs():
        eventually(lambda: "sleep" in str([docker.api.top(found) for found in owned(docker)]))
        job.cancelled.set()

    def policy(turn):
        threading.Timer(1, cancel_once_it_runs).start()
        return sh("sleep 9999")

    with endless.benchmarks() as benchmarks, closing(Models()) as models:
        runner = runners.runner(endless, benchmarks, models, policy)
        with pytest.raises(Cancelled):
            list(runner.run(SUM, [0], job))
        assert eventually(lambda: not owned(docker))


@pytest.mark.parametrize(("clean", "second"), [(False, False), (True, True)])
def test_a_whole_adapter_keeps_its_container_only_if_it_says_so(clean, second):
    Path("places.py").write_text("MARK = '/tmp/mark'")
    Path("whole.py").write_text(f"{WHOLE}    about = About(clean_reset={clean})\n")
    with recipe(name="whole.py").benchmarks() as benchmarks, benchmarks.lease("whole") as env:
        env.reset("a")
        env.step(Action("mark"))
        assert env.evaluate().success
        env.reset("a")
        assert env.evaluate().success is second
