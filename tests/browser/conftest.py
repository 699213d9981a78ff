from contextlib import closing

import pytest

from envlab.runtime import engine
from envlab.runtime.benchmarks import Benchmarks
from tests.browser.support import BASE, need_browser
from tests.needs import need, need_module


@pytest.fixture(scope="package")
def benchmarks():
    need_browser()
    need_module("miniwob")
    with Benchmarks() as benchmarks:
        yield benchmarks


@pytest.fixture(scope="package")
def docker():
    need(engine.diagnose()[0], "no Docker engine; `source .ci/docker` starts one")
    with closing(engine.client()) as client:
        need(client.images.list(BASE), f"no image {BASE}; `source .ci/docker` builds it")
        yield client
