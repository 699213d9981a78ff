import pytest

from envlab.runtime.benchmarks import Benchmarks
from tests.adapters.browser.small_site import PASSWORD
from tests.adapters.browser.support import LOGIN, need_browser
from tests.needs import need_module
from tests.runtime.containers.conftest import docker  # noqa: F401


@pytest.fixture(scope="package", autouse=True)
def password():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(LOGIN["password_env"], PASSWORD)
        yield


@pytest.fixture(scope="package")
def benchmarks():
    need_browser()
    need_module("miniwob")
    with Benchmarks() as benchmarks:
        yield benchmarks
