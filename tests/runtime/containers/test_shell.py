import threading
from contextlib import closing

import pytest

from envlab.core.errors import BenchmarkError
from envlab.runtime import shell as shells
from envlab.runtime.settings import Limits
from envlab.runtime.shell import Shell
from tests.runtime.containers.build import BASE
from tests.runtime.containers.support import eventually, owned

LIMITS = Limits(memory_mb=128, processes=32, output=200, file_mb=8)


@pytest.fixture(scope="module")
def shell(docker):
    with closing(Shell(BASE, LIMITS)) as started:
        started.write("/kept", b"still here")
        yield started


def run(shell, command):
    return shell.run(["bash"], command)


def test_a_command_gives_its_code_and_both_streams(shell):
    result = run(shell, r"echo é; printf '\377' >&2; exit 3")
    assert (result.code, result.text, result.complete) == (3, "é\n\ufffd", True)


def test_the_container_is_locked_down(shell, docker):
    assert run(shell, "ls /sys/class/net").text.split() == ["lo"]
    assert run(shell, "grep CapEff /proc/self/status").text.split()[1] == "0" * 16
    host = docker.api.inspect_container(shell.container.id)["HostConfig"]
    assert (host["Memory"], host["MemorySwap"]) == (128 * 2**20, 128 * 2**20)
    assert (host["PidsLimit"], host["CpuQuota"] / host["CpuPeriod"]) == (32, 2)
    assert not host.get("Mounts") and not host["Binds"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("yes", "[stopped: too much output]"),
        ("seq 1000", "bytes left out]"),
        ("python3 -c 'b\"x\" * 10**9'", "memory limit of 128 MB"),
        ("yes > /big; rm /big", "File size limit"),
        (
            "python3 -c 'import os; [os.fork() or os.read(*os.pipe()[:1], 1) for _ in range(99)]'",
            "temporarily",
        ),
        ("kill -9 $$", "[killed"),
        ("echo noise > /proc/1/fd/1", "Permission denied"),
    ],
)
def test_a_runaway_command_ends_its_step_alone(shell, command, said):
    result = run(shell, command)
    assert said in result.text and len(result.text) < 300
    assert run(shell, "cat /kept").text == "still here"


def test_a_command_that_hangs_is_killed_inside_with_its_children(shell):
    result = shell.chore(["bash"], b"trap '' TERM; setsid sleep 999 & sleep 999", seconds=0.5)
    assert result.text.endswith("[stopped after 0.5 s]") and not result.complete
    assert "sleep" not in run(shell, "cat /proc/[0-9]*/comm").text


def test_a_background_process_does_not_hold_the_step(shell):
    assert run(shell, "sleep 999 & echo started").text == "started\n"


def test_capped_output_keeps_both_ends(shell):
    lines = run(shell, "seq 100000").text.splitlines()
    assert (lines[0], lines[-1]) == ("1", "100000")


def test_a_file_goes_in_and_out_whole_whatever_its_name(shell):
    path, data = "/a b/$(touch x)';", bytes(range(256)) * 4000
    shell.write(path, data)
    assert shell.read(path) == data
    assert shell.read("/x") is None


def test_the_oldest_snapshot_makes_room(shell, docker, monkeypatch):
    monkeypatch.setattr(shells, "MAX_SNAPSHOTS", 1)
    monkeypatch.setattr(shells, "_snapshots", shells.deque())
    old, new = shell.snapshot(), shell.snapshot()
    assert (shells.kept(old), shells.kept(new)) == (False, True)
    assert old not in docker.api.images(all=True, quiet=True)


def test_closing_ends_a_running_command_and_removes_the_container(docker):
    started = Shell(BASE, Limits(seconds=999))
    threading.Timer(0.2, started.close).start()
    with pytest.raises(BenchmarkError, match="died"):
        run(started, "sleep 999")
    assert eventually(lambda: started.container.id not in owned(docker))
