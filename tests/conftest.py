import pytest
from hypothesis import settings

from envlab.runtime.benchmarks import Benchmarks

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# Under xdist these start first, so that no process is left alone with one at the end.
LONGEST = ("exchange/test_model.py", "tui/test_lab.py", "tui/test_lab_questions.py")


@pytest.fixture(scope="session")
def benchmarks():
    with Benchmarks() as pool:
        yield pool


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Each test works in an empty folder, and leaves the user's list of sessions alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under xdist a file stays in one process, and so do all the tests that share Docker."""
    if config.pluginmanager.hasplugin("xdist"):
        items.sort(key=lambda item: not item.path.as_posix().endswith(LONGEST))
        for item in items:
            shared = item.path.parent.name in ("browser", "containers", "harbor")
            item.add_marker(pytest.mark.xdist_group("docker" if shared else item.path.stem))
