"""Real task records, a real browser and the official grader, on a small site of our own."""

import json
from collections import Counter
from contextlib import closing

import pytest

from envlab import Session
from envlab.adapters.browser.browsing import do
from envlab.adapters.webarena import dataset, grader
from envlab.adapters.webarena.adapter import WebArena
from envlab.adapters.webarena.sites import Settings, Site
from envlab.core.conformance import conform
from envlab.core.errors import InputError
from envlab.harness.game import Episode, begin, blamed, play
from envlab.harness.stack import Stack
from envlab.recipe.recipe import Recipe
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.adapters.browser.small_site import PASSWORD, serving
from tests.adapters.browser.support import LOGIN, answer, bid, need_browser, need_grader, webarena
from tests.needs import need_data

BEST_SELLER, NO_REVIEWER, TODOS, BIOGRAPHY = "0", "22", "44", "399"


@pytest.fixture(scope="module")
def site():
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def env(site):
    need_browser()
    need_grader()
    sites = {name: {"url": site.url, **LOGIN} for name in ("gitlab", "reddit", "shopping")}
    sites |= {"shopping_admin": {"url": f"{site.url}/admin/", **LOGIN}}
    sites |= {name: {"url": site.url} for name in ("map", "wikipedia")}
    with closing(WebArena(need_data("webarena"), sites)) as env:
        yield env


def test_training_and_test_tasks_share_no_template(env):
    assert Counter(task.split for task in env.tasks()) == {"train": 166, "test": 646}
    splits = {(r.intent_template_id, r.task.held_out) for r in env.records.values()}
    assert len(splits) == len(dict(splits))


def test_it_conforms(env):
    found = conform(env, BEST_SELLER)
    assert found.solution_wins and not found.idle_wins and not found.problems


def test_an_answer_is_graded_once_at_the_end(env):
    assert "Quest Lumaflex™ Band" in env.reset(BEST_SELLER).text  # a page behind the login
    wrong = env.step(answer("retrieve", ["Sprite Yoga Strap"]))
    state = env.get_env_state()
    assert [state[key] for key in ("won", "done", "score", "max_score")] == [False, True, 0, 1]
    assert wrong.terminated and not env.evaluate().success
    assert env.step(answer("retrieve", ["Quest Lumaflex™ Band"])).refused
    assert not env.evaluate().success and "Quest" not in str(env.evaluate())


def test_a_malformed_answer_is_a_loss(env):
    assert "Biography" in env.reset(NO_REVIEWER).text
    assert env.step(do("send_msg_to_user", '{"task_type": 1}')).terminated
    assert env.evaluate().metrics == {"checks": ["AgentResponseEvaluator: error"]}


def test_recorded_traffic_decides_a_navigation(env):
    env.reset(TODOS)
    env.step(answer("navigate"))
    assert not env.evaluate().success
    env.step(do("click", bid(env.reset(TODOS).text, "link 'Todos'")))
    assert env.step(answer("navigate")).reward == 1 and env.evaluate().success
    assert "/dashboard/todos" in env.traffic.read_text() and PASSWORD not in env.traffic.read_text()


def test_expected_answers_win_and_wrong_ones_lose(env):
    env.reset(BEST_SELLER)
    env.step(answer("retrieve"))  # leaves a real recording
    known = {r.task_id: r.answer for r in env.records.values() if r.answer}

    def winners(change):
        said = {task: json.dumps(change(right)) for task, right in known.items()}
        return {task for task in known if env.grader.grade(task, said[task], env.traffic).success}

    assert len(known) == 324
    assert set(known) - winners(lambda right: right) == {319}  # its record lacks a key
    assert not winners(lambda right: {**right, "status": "SUCCESS", "retrieved_data": ["Zzyzx"]})


def test_tabs_frames_and_dialogs(env):
    def step(*action):
        return env.step(do(*action)).observation.text

    text = step("click", bid(env.reset(TODOS).text, "link 'Widgets'"))
    assert "Tab 1 (active)" in text
    assert "button 'Deleted'" in step("click", bid(text, "button 'Delete'"))
    assert "value='né'" in step("fill", bid(text, "textbox 'Inner'"), "né")
    state = env.get_env_state()
    assert state["focused_element_bid"] == bid(text, "textbox 'Inner'")
    assert state["open_page_titles"][1:] == [state["page_title"]]
    assert "Tab 0 (active)" in step("tab_focus", 0)
    assert "Tab 1" not in step("tab_close")
    assert "Tab 0 (active): about:blank" in step("tab_close")


def test_the_browser_reaches_only_the_named_sites(env, site, tmp_path):
    (private := tmp_path / "private.txt").write_text("private words")
    env.reset(TODOS)
    with serving() as other:
        for url in (other.url, f"{site.url}/away?{other.url}", private.as_uri(), "javascript:1"):
            step = env.step(do("goto", url))
            assert step.refused and "private words" not in step.observation.text
        assert not other.requests
    assert "To-do list" in env.step(do("goto", f"{site.url}/dashboard/todos")).observation.text


def test_a_task_that_changes_a_site_needs_a_reset(env):
    env.require([BEST_SELLER, TODOS])
    for call in (lambda: env.require([BIOGRAPHY]), lambda: env.reset(BIOGRAPHY)):
        with pytest.raises(InputError, match="changes reddit, which envlab cannot reset"):
            call()


def test_a_wrong_password_is_named(env, site, monkeypatch):
    monkeypatch.setenv(LOGIN["password_env"], "wrong")
    wrong = webarena(reddit={"url": site.url, **LOGIN})
    with Benchmarks(wrong) as source, pytest.raises(InputError, match="reddit refused the login"):
        play(Stack(benchmark="webarena", task="27"), [], source)


def test_no_password_reaches_the_session_file(env, site, tmp_path):
    def begin_with(login):
        benchmark = webarena(gitlab={"url": site.url, **login})
        recipe = Recipe(benchmark=benchmark, tasks={"kinds": ["gitlab/navigate"], "limit": 1})
        return Session(tmp_path / "s.duckdb", recipe, policy=lambda _: answer("navigate"))

    for mistake in ("password", "password_env"):
        with pytest.raises(InputError, match="password_env") as refusal:
            begin_with({**LOGIN, mistake: PASSWORD})
        assert PASSWORD not in str(refusal.value) and not list(tmp_path.glob("*.duckdb"))
    with begin_with(LOGIN) as session:
        assert PASSWORD not in str(session.db.rows("FROM meta"))


def test_a_password_that_a_page_repeats_is_hidden(env, site):
    env.reset(TODOS)
    text = env.step(do("goto", f"{site.url}/debug")).observation.text
    assert "Logged in with ***" in text and PASSWORD not in str(env.get_env_state())


def test_a_login_that_redirects_to_another_site_gets_no_password(env):
    with serving() as gitlab, serving() as other:
        gitlab.logs_in_at = other.url
        sites = webarena(gitlab={"url": gitlab.url, **LOGIN}, map={"url": other.url})
        with Benchmarks(sites) as source:
            episode = play(Stack(benchmark="webarena", task=TODOS), [], source)
    assert "another host" in episode.error and not other.forms


def test_a_changed_record_changes_the_fingerprint_of_its_task_alone(tmp_path):
    before = WebArena(need_data("webarena"))
    records = json.loads(before.file.read_text("utf-8"))
    records[0]["eval"][0]["ordered"] = not records[0]["eval"][0].get("ordered")
    (tmp_path / dataset.FILE).write_text(json.dumps(records))
    after = WebArena(tmp_path)
    changed = [t for t in before.records if before.fingerprint(t) != after.fingerprint(t)]
    assert changed == [str(records[0]["task_id"])]


def test_a_site_that_goes_down_is_an_error_and_is_named_before_a_run(env):
    episode = Episode(Stack(benchmark="webarena", task=TODOS), 0)
    with serving() as site, Benchmarks(webarena(gitlab={"url": site.url, **LOGIN})) as source:
        with blamed(episode), begin(episode, source) as game:
            site.shutdown()
            site.server_close()
            game.step(do("click", bid(episode.start.shown.text, "link 'Todos'")))
        assert episode.outcome == "error" and "gitlab stopped answering" in episode.error
        with pytest.raises(InputError, match="gitlab does not answer"):
            source.require([episode.stack])


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ({}, r"gitlab has no address.*\[benchmark.options.sites.gitlab\]"),
        ({"gitlab": {"url": "http://site.invalid"}}, "needs a login"),
        ({"gitlab": {"url": "http://me:word@site.invalid"}}, "no user, password or query"),
        ({"gitlab": {"url": "site.invalid:8023"}}, "gitlab.url: .*http"),
        ({"gitlab": {"url": "http://site.invalid", "pasword": ""}}, "Did you mean password_env"),
        ({"github": {"url": "http://site.invalid"}}, "'gitlab', 'map'"),
    ],
)
def test_bad_site_settings_are_named(sites, message):
    with pytest.raises(InputError, match=message):
        WebArena(need_data("webarena"), sites).require([TODOS])


def test_a_missing_grader_is_named(env, monkeypatch, tmp_path):
    monkeypatch.setattr(grader, "home", lambda: tmp_path)
    with pytest.raises(InputError, match="envlab data pull webarena"):
        env.require([TODOS])


def test_pulled_tasks_load_also_with_a_bom_and_crlf(env, tmp_path):
    WebArena.pull(tmp_path, lambda *_: None)
    path = tmp_path / dataset.FILE
    path.write_text(path.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert WebArena(tmp_path).records == env.records
    path.write_text(json.dumps(json.loads(path.read_text("utf-8-sig"))[:5]))
    with pytest.raises(InputError, match="has 5 tasks"):
        WebArena(tmp_path)


def test_the_one_task_that_no_answer_wins_is_broken():
    with Benchmarks(BenchmarkSettings(name="webarena", data=str(need_data("webarena")))) as pool:
        assert list(pool.broken("webarena", list(pool.tasks("webarena")))) == ["319"]


@pytest.mark.parametrize(
    ("name", "url", "port"),
    [
        ("gitlab", "http://localhost:8012", 8012),
        ("gitlab", "http://localhost", 8023),
        ("reddit", "http://localhost:8012", 80),
    ],
)
def test_only_gitlab_listens_inside_its_container_on_the_port_of_its_address(name, url, port):
    assert Site(name, Settings(url=url)).port == port
