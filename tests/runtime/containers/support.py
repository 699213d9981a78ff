import time

from envlab.core.records import Action
from envlab.runtime import images, ownership
from envlab.runtime.images import Image
from tests.needs import need


def need_image(name):
    need(not images.missing([Image(name)]), f"Docker lacks {name}; `source .ci/docker` builds it")


def owned(docker, owner=None):
    """The ids of the containers of one process: by default, this one."""
    label = f"{ownership.LABEL}={owner or ownership.labels()[ownership.LABEL]}"
    return [found["Id"] for found in docker.api.containers(all=True, filters={"label": label})]


def eventually(holds):
    for _ in range(600):
        if holds():
            return True
        time.sleep(0.1)
    return False


def bash(command):
    return Action("bash", {"command": command})
