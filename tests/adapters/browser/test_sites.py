"""The small site in a real container, which envlab starts, checks and resets."""

import io
import json
from pathlib import Path

import pytest

from envlab.adapters.browser.browsing import do
from envlab.core.errors import InputError
from envlab.harness.game import Episode, begin
from envlab.harness.stack import Stack
from envlab.runtime.benchmarks import Benchmarks
from tests.adapters.browser import small_site
from tests.adapters.browser.support import LOGIN, answer, bid, need_browser, need_grader, webarena
from tests.needs import need_data
from tests.runtime.containers.build import BASE
from tests.support import envlab

IMAGE = "envlab-test/small-site"
BIOGRAPHY, SUBSCRIBE = "399", "595"


@pytest.fixture(scope="module")
def reddit(docker, tmp_path_factory):
    """Settings of a site on a free port. The engine for tests has no bridge network."""
    need_browser()
    need_grader()
    dockerfile = f'FROM {BASE}\nCMD ["python3", "/site/small_site.py"]'
    docker.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=IMAGE, rm=True)
    with small_site.Server() as probe:
        settings = {"url": probe.url, "image": IMAGE, "network": "host", **LOGIN}
    settings["volumes"] = [f"{Path(__file__).parent}:/site:ro"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield settings
        tend("stop", settings)


def tend(verb, settings, code=0):
    """Run `envlab sites VERB webarena`, and return whether the site is up and changed."""
    [row] = envlab(*words(verb, settings), "--json", code=code)
    return row["up"], row["changed"]


def words(verb, settings):
    table = "benchmark.options.sites.reddit"
    changes = [f"--set={table}.{key}={json.dumps(value)}" for key, value in settings.items()]
    return "sites", verb, "webarena", f"--data={need_data('webarena')}", *changes


def act(source, task, *moves):
    """Play `moves`, each an action on an element, and then report the change as made."""
    with begin(Episode(Stack(benchmark="webarena", task=task), 0), source) as game:
        for name, element, *args in moves:
            game.step(do(name, bid(game.top.observe().shown.text, element), *args))
        game.step(answer("mutate"))
        return game.finish()


def write(text):
    return [("click", "link 'Edit'"), ("fill", "textbox", text), ("click", "button 'Save'")]


def test_a_changed_site_is_graded_by_its_traffic_and_reset_for_the_next_rollout(reddit):
    assert tend("check", reddit, code=1) == (False, False)
    assert tend("start", reddit) == (True, False)
    with Benchmarks(webarena(reddit=reddit)) as source:
        source.require([Stack(benchmark="webarena", task=BIOGRAPHY)])
        lost = act(source, BIOGRAPHY, *write("I am a person"))
        assert lost.outcome == "lost" and "I am a person" in lost.steps[-1].made.text
        won = act(source, BIOGRAPHY, *write("I am a robot"))
        assert won.outcome == "won" and "Biography: none yet" in won.start.made.text
    with Benchmarks(webarena(reddit=reddit)) as source:  # another process knows of the change
        won = act(source, SUBSCRIBE, ("click", "link 'Hottest'"), ("click", "button"))
        assert won.outcome == "won" and "Biography: none yet" in won.start.made.text
    assert tend("check", reddit) == (True, True)
    assert tend("reset", reddit) == (True, False)
    assert tend("stop", reddit) == (False, False)


def test_a_server_that_envlab_did_not_start_is_not_resettable(reddit):
    with small_site.serving() as site:
        foreign = {**reddit, "url": site.url}
        refusal = pytest.raises(InputError, match="container of reddit is not running")
        with Benchmarks(webarena(reddit=foreign)) as source, refusal:
            source.require([Stack(benchmark="webarena", task=BIOGRAPHY)])
        assert "did not start answers" in envlab(*words("start", foreign), code=2)


def test_a_missing_image_is_never_pulled(reddit):
    absent = {**reddit, "image": "envlab-test/absent"}
    assert "docker pull envlab-test/absent" in envlab(*words("reset", absent), code=2)


def test_a_recipe_without_sites_is_named():
    assert "miniwob has no sites" in envlab("sites", "check", "miniwob", code=2)
    assert "names no site" in envlab(*words("check", {}), code=2)
