import pytest

from envlab import Action, InputError, Stack
from envlab.harness.game import play
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.needs import need_module
from tests.runtime.containers.build import BASE, OPENENV
from tests.runtime.containers.support import eventually, need_image, owned
from tests.support import hook

need_module("openenv")
SHOUT = "return Action('do', {'message': command(action).upper()})"


def of_image(image):
    return Benchmarks(BenchmarkSettings(name="openenv", image=image))


def test_an_images_server_plays_under_a_contract_with_no_network(docker):
    need_image(OPENENV)
    stack = Stack(benchmark="openenv", task="train-0").wrap(hook("filter_action", SHOUT))
    with of_image(OPENENV) as pool:
        episode = play(stack, [Action("do", {"message": "hello you"})], pool)
        [container] = map(docker.api.inspect_container, owned(docker))
    assert container["HostConfig"]["NetworkMode"] == "none"
    assert episode.steps[0].shown.text == "echoed_message: HELLO YOU\nmessage_length: 9"
    assert eventually(lambda: not owned(docker))


@pytest.mark.parametrize(
    ("image", "said"), [("envlab-test/absent", "lacks the image"), (BASE, "has no command")]
)
def test_an_image_without_a_server_is_explained(docker, image, said):
    with of_image(image) as pool, pytest.raises(InputError, match=said):
        pool.tasks("openenv")
