import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest
from docker.context import ContextAPI

from envlab.core.errors import InputError
from envlab.runtime import engine, images, ownership
from envlab.runtime.images import Image
from tests.runtime.containers.build import BASE
from tests.runtime.containers.support import eventually, owned

OWNER = f"""
import sys
from envlab.runtime.settings import Limits
from envlab.runtime.shell import Shell
shell = Shell({BASE!r}, Limits())
print(shell.container.id, shell.snapshot(), flush=True)
sys.stdin.read()
"""
NEXT_START = "from envlab.runtime import images; images.require([])"


def start_owner():
    pipe = subprocess.PIPE
    owner = subprocess.Popen([sys.executable, "-c", OWNER], stdin=pipe, stdout=pipe, text=True)
    return owner, f"{owner.pid}@{socket.gethostname()}", *owner.stdout.readline().split()


def test_a_missing_engine_is_named_with_the_cure(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    working, said = engine.diagnose()
    assert not working and f"{tmp_path}/none" in said and "Start one" in said


def test_a_context_names_the_engine(docker, monkeypatch, tmp_path):
    host = engine.diagnose()[1].rpartition(" ")[2]
    (tmp_path / "config.json").write_text('{"currentContext": "lab"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    with pytest.raises(InputError, match="context does not exist"):
        engine.client()
    ContextAPI.create_context("lab", host=host)
    with closing(engine.client()) as client:
        assert client.info()["ID"] == docker.info()["ID"]


def test_an_exit_leaves_no_container_or_snapshot(docker):
    owner, label, container, snapshot = start_owner()
    assert owned(docker, label) == [container]
    owner.communicate()
    assert eventually(lambda: not owned(docker, label))
    assert eventually(lambda: snapshot not in docker.api.images(all=True, quiet=True))


def test_the_start_after_a_kill_removes_what_was_left_and_nothing_else(docker):
    owner, label, container, snapshot = start_owner()
    labels = [
        {},
        ownership.labels(),
        ownership.labels() | {ownership.LABEL: f"{owner.pid}@another-machine"},
        {ownership.LABEL: label, ownership.NAMESPACE: "a dev container's"},
    ]
    others = [docker.containers.create(BASE, "true", labels=each) for each in labels]
    try:
        docker.api.pause(container)  # or it would end by itself when its input does
        os.kill(owner.pid, signal.SIGKILL)
        owner.communicate()
        assert container in owned(docker, label)
        subprocess.run([sys.executable, "-c", NEXT_START], check=True)
        assert container not in owned(docker, label)
        assert snapshot not in docker.api.images(all=True, quiet=True)
        assert {other.id for other in others} <= {c["Id"] for c in docker.api.containers(all=True)}
    finally:
        for other in others:
            other.remove()


def test_an_image_is_built_on_request_with_progress(docker, tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    (folder / "Dockerfile").write_text(f"ARG BASE\nFROM $BASE\nLABEL place={tmp_path}\n")
    image, seen = Image.built_in(folder), []
    with pytest.raises(InputError, match=f"lacks the image {image.name}.*envlab images"):
        images.require([image])
    images.fetch(image, lambda what, done, total: seen.append((done, total)), base=BASE)
    assert not images.missing([image]) and seen == [(0, 3), (1, 3), (2, 3), (1, 1)]
    docker.api.remove_image(image.name)


def test_a_failed_build_gives_its_last_words(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE}\nRUN expr 6000 + 7; false\n")
    with pytest.raises(InputError, match="Cannot build broken: 6007"):
        images.fetch(Image("broken", tmp_path / "Dockerfile"), print, network="none")


def test_an_image_name_cannot_be_a_path(docker):
    with pytest.raises(InputError, match="not an image name"):
        images.require([Image("../containers")])


@pytest.mark.parametrize("event", [{"errorDetail": {"message": "denied"}}, {"error": "denied"}])
def test_a_failed_pull_is_seen_in_either_field_of_the_api(event):
    with pytest.raises(InputError, match="Cannot pull absent: denied"):
        images._follow([event], Image("absent"), lambda *_: None)
