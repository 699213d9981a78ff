import pytest

from envlab.runtime import engine
from tests.containers.build import BASE
from tests.containers.support import need_image
from tests.needs import need


@pytest.fixture(scope="session")
def docker():
    working, said = engine.diagnose()
    need(working, f"{said} `source .ci/docker` starts one")
    need_image(BASE)
    client = engine.client()
    yield client
    client.close()
