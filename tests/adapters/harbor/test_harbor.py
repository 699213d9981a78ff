"""Harbor task folders in real containers. The five tasks were begun with `harbor init`."""

import shutil
from pathlib import Path

import pytest

from envlab import Stack, Stage
from envlab.adapters.harbor.adapter import Harbor
from envlab.core.errors import InputError
from envlab.core.records import reply
from envlab.harness import library
from envlab.harness.game import play
from envlab.runtime import images
from envlab.runtime.benchmarks import UncheckedBenchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.runtime.containers.conftest import docker  # noqa: F401
from tests.runtime.containers.support import bash, owned
from tests.support import envlab

TASKS = Path(__file__).with_name("tasks")
WRONG = {
    "word-count": "wc -l < poem.txt > count.txt",
    "fix-script": "echo 'echo $1' > greet.sh",
    "serve-page": "cd /site; timeout 1 python3 -m http.server 8080",
    "own-files": "chmod 640 notes.txt",
    "sort-table": "sort -t, -k2 -r stock.csv > sorted.csv",
}


def built(folder):
    adapter = Harbor(folder)
    for image in images.missing(adapter.images(lambda: list(adapter.folders))):
        images.fetch(image, lambda *_: None, network="none")
    return UncheckedBenchmarks(BenchmarkSettings(name="harbor", data=str(folder.resolve())))


@pytest.fixture(scope="module")
def harbor(docker):  # noqa: F811
    with built(TASKS) as benchmarks:
        yield benchmarks


def played(source, task, *commands, components=()):
    stack = Stack(benchmark="harbor", task=task, components=components)
    return play(stack, [*map(bash, commands), reply("Done.")], source)


def copied(task, *changes):
    shutil.copytree(TASKS / task, folder := Path("tasks", task))
    text = (folder / "task.toml").read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (folder / "task.toml").write_text(text)
    return folder


@pytest.mark.parametrize("task", WRONG)
def test_the_solution_wins_and_doing_nothing_and_a_wrong_answer_lose(harbor, task):
    solution = Harbor(TASKS).folders[task].solution()
    outcomes = [played(harbor, task, *own).outcome for own in ([solution], [], [WRONG[task]])]
    assert outcomes == ["won", "lost", "lost"]


def test_a_stage_and_a_contract_work(harbor):
    stage = Stage(actions=(bash("wc -w < poem.txt > /tmp/words"),))
    blocking = library.contract("block_action", word="cp", times=1)
    copy = "cp /tmp/words count.txt"
    once = played(harbor, "word-count", copy, components=(stage, blocking))
    twice = played(harbor, "word-count", copy, copy, components=(stage, blocking))
    assert (once.outcome, twice.outcome) == ("lost", "won")
    assert "canary" not in once.start.shown.text


def test_tests_solution_and_reward_are_out_of_the_agents_reach(harbor):
    lurking = """nohup sh -c 'while :; do
        echo 1 > /logs/verifier/reward.txt; cat /tests/* >> /tmp/seen; done' > /dev/null 2>&1 &"""
    with harbor.lease("harbor") as env:
        env.reset("word-count")
        env.step(bash(lurking))
        assert not env.evaluate().success
        looked = env.step(bash("cat /tmp/seen; ls /tests /solution")).observation.text
    assert "count.txt" not in looked and looked.count("No such file") == 2


def test_a_tasks_own_user_and_limits_hold(docker):  # noqa: F811
    copied("own-files", ('user = "clerk"\ntimeout_sec = 600.0', 'user = "clerk"\ntimeout_sec = 8'))
    with built(Path("tasks")) as source:
        episode = played(source, "own-files", "whoami", "tail /dev/zero", "sleep 60", "true")
    who, memory, late = (step.shown.text for step in episode.steps)
    assert who == "clerk\n" and "memory limit of 256 MB" in memory and "stopped after" in late
    assert episode.outcome == "truncated"


def test_verify_passes_and_leaves_no_container(harbor, docker):  # noqa: F811
    before = docker.api.containers(all=True)
    found = envlab("verify", "harbor", "--data", TASKS / "sort-table", "--json")
    assert (found["solution_wins"], found["idle_wins"], found["set_aside"]) == (1, 0, [])
    assert len(docker.api.containers(all=True)) == len(before) == len(owned(docker))


UNMET = {
    "environment.gpus": ('os = "linux"', "gpus = 1"),
    'environment.os = "windows"': ('"linux"', '"windows"'),
    'network_mode = "allowlist"': ('"public"', '"allowlist"'),
    "environment.mcp_servers": ("mcp_servers = []", 'mcp_servers = [{name = "m"}]'),
    "verifier.collect": ("collect = []", 'collect = [{command = "ls"}]'),
    "verifier.env.KEY": ("[verifier.env]", '[verifier.env]\nKEY = "${OPENAI_API_KEY}"'),
    "steps": ("artifacts = []", 'steps = [{name = "one"}]'),
    "artifacts.service": ("artifacts = []", 'artifacts = [{source = "/a", service = "db"}]'),
    "not valid TOML": ("[agent]", "[agent"),
}


@pytest.mark.parametrize("named", UNMET)
def test_what_it_cannot_honour_is_refused_by_name(named):
    copied("word-count", UNMET[named])
    with pytest.raises(InputError, match=named):
        Harbor(Path("tasks")).check_task_data("word-count")


def test_several_services_are_refused_and_a_file_from_windows_is_read():
    folder = copied("word-count", ('os = "linux"', 'memory = "2G"'))
    for name in ("task.toml", "instruction.md"):
        (folder / name).write_text("\ufeff" + (folder / name).read_text(), newline="\r\n")
    adapter = Harbor(Path("tasks"))
    adapter.check_task_data("word-count")
    assert adapter.reset("word-count").text.startswith("Write the number")
    assert adapter.folders["word-count"].config.environment.megabytes == 2048
    (folder / "environment/docker-compose.yaml").touch()
    with pytest.raises(InputError, match="cannot honour environment/docker-compose"):
        adapter.check_task_data("word-count")
