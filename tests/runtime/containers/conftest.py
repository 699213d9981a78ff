import pytest

from envlab.runtime import engine
from tests.needs import need
from tests.runtime.containers.build import BASE
from tests.runtime.containers.support import need_image


@pytest.fixture(scope="session")
def docker():
    working, said = engine.diagnose()
    need(working, f"{said} `source .ci/docker` starts one")
    need_image(BASE)
    client = engine.client()
    yield client
    client.close()
