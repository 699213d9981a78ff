import pytest

from envlab.runtime.benchmarks import Benchmarks
from tests.browser.small_site import PASSWORD
from tests.browser.support import LOGIN, need_browser
from tests.containers.conftest import docker  # noqa: F401
from tests.needs import need_module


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
