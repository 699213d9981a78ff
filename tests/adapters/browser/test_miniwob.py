import re
import shutil
from contextlib import closing

import psutil
import pytest

from envlab.adapters.browser.browsing import do
from envlab.adapters.miniwob.adapter import TEST_TYPES, MiniWob
from envlab.adapters.miniwob.scripts import SCRIPTS
from envlab.bench import browser as bench
from envlab.core.conformance import conform
from envlab.core.errors import InputError
from envlab.harness.game import Episode, begin, blamed, play, wins_bare
from envlab.harness.stack import Contract, Stack, Stage
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from tests.adapters.browser.support import bid, solution
from tests.needs import need_module

LOGIN = Stack(benchmark="miniwob", task="login-user/1")
NO_BUTTON = """
def filter_observation(obs, state):
    return Observation("\\n".join(l for l in obs.text.split("\\n") if "button" not in l))

def filter_action(action, state):
    for line in state.axtree_text.split("\\n"):
        if "] button" in line and command(action) == f"click('{line.split(']')[0].strip()[1:]}')":
            return Blocked("Use the keyboard.")
    return action
"""
ADD_BLOCKED_BUTTONS = """body => body.insertAdjacentHTML("beforeend", `
  <button class="blocked" hidden>A</button>
  <button class="blocked" disabled>B</button>
  <div style="position: relative">
    <button class="blocked">C</button>
    <div style="position: absolute; inset: 0"></div>
  </div>`)"""


def test_seeds_and_types_are_held_out(benchmarks):
    tasks = benchmarks.tasks("miniwob").values()
    kinds = {s: {t.kind for t in tasks if t.split == s} for s in {t.split for t in tasks}}
    seeds = {h: {t.id.split("/")[1] for t in tasks if t.held_out == h} for h in (False, True)}
    assert len(kinds["train"] | kinds["test_types"]) == 130
    assert kinds["test_types"] == TEST_TYPES and not TEST_TYPES & kinds["train"]
    assert kinds["test_seeds"] == kinds["train"] and not seeds[False] & seeds[True]


def test_the_task_id_alone_seeds_the_page(benchmarks):
    with benchmarks.lease("miniwob") as env:
        assert env.reset(LOGIN.task, 0) == env.reset(LOGIN.task, 7) != env.reset("login-user/2")


def test_it_conforms(benchmarks):
    with benchmarks.lease("miniwob") as env:
        found = conform(env, LOGIN.task)
        assert found.solution_wins and not found.idle_wins and not found.problems


@pytest.mark.parametrize("kind", SCRIPTS)
def test_a_script_wins_with_admissible_actions(benchmarks, kind):
    with benchmarks.lease("miniwob") as env:
        env.reset(f"{kind}/3")
        for action in env.solution():
            assert action in env.admissible() and not env.evaluate().success
            env.step(action)
        assert env.evaluate().success


def test_a_stage_fills_half_a_form_and_a_contract_hides_and_blocks_its_button(benchmarks):
    username, password, click = solution(benchmarks, LOGIN)
    stack = LOGIN.wrap(Stage(actions=[username]), Contract(source=NO_BUTTON))
    field = re.search(r"\d+", str(password))[0]
    keyboard = [do("press", field, "Tab"), do("keyboard_press", "Enter")]

    won = play(stack, [password, click, *keyboard], benchmarks)
    assert "textbox '', value='vina'" in won.start.shown.text
    assert "button 'Login'" in won.start.made.text and "button" not in won.start.shown.text
    assert [step.blocked for step in won.steps] == [None, "Use the keyboard.", None, None]
    assert (won.outcome, won.metrics) == ("won", [{"raw_reward": 1.0}])
    assert wins_bare(won, benchmarks)

    lost = play(stack, [do("fill", field, "wrong"), *keyboard], benchmarks)
    assert (lost.outcome, lost.metrics) == ("lost", [{"raw_reward": -1.0}])


def test_a_bid_can_end_its_line(benchmarks):
    with Benchmarks(BenchmarkSettings(name="miniwob", options={"bid_last": True})) as other:
        won = play(LOGIN, solution(benchmarks, LOGIN), other)
    assert won.outcome == "won"
    assert won.steps[0].shown.text.splitlines()[2:4] == [
        "\tStaticText 'Username'",
        "\ttextbox '', value='vina', focused [19]",
    ]


def test_part_of_the_reward_is_no_win(benchmarks):
    stack = Stack(benchmark="miniwob", task="click-checkboxes/3")
    episode = play(stack, solution(benchmarks, stack)[1:], benchmarks)
    assert episode.outcome == "lost" and 0 < episode.score < 1


def test_a_bad_action_is_refused_and_explained(benchmarks):
    actions = [do("click", "999"), do("click", '1"], *'), do("go_back"), do("press", "19", "Nope")]
    episode = play(LOGIN, actions, benchmarks)
    assert [step.refused for step in episode.steps] == [True] * 4
    assert "Error: There is no element '999'" in episode.steps[0].shown.text
    assert episode.steps[0].shown.text.endswith(episode.start.shown.text.partition("\n")[2])


@pytest.mark.timeout(120)
def test_a_blocked_target_is_not_waited_for_while_the_clock_stands_still(benchmarks, monkeypatch):
    monkeypatch.setattr("envlab.adapters.browser.chromium.ACTION_MS", 0)  # it would wait for ever
    with closing(MiniWob()) as env:
        env.reset("click-test/0", 0)
        env.browser.page.locator("body").evaluate(ADD_BLOCKED_BUTTONS)
        shown = env.step(do("noop")).observation.text
        for button in env.browser.page.locator(".blocked").all():
            clicked = env.step(do("click", button.get_attribute("bid")))
            assert "Timed out" in clicked.observation.text
        assert len(env.actions) == 1 + 3
        assert env.step(do("click", bid(shown, "button 'Click Me!'"))).terminated


def test_an_option_that_a_list_lacks_is_named(benchmarks):
    stack = Stack(benchmark="miniwob", task="choose-list/0")
    lacking = do("select_option", "14", "Atlantis")
    episode = play(stack, [lacking, *solution(benchmarks, stack)], benchmarks)
    assert "Error: The element has no option 'Atlantis'." in episode.steps[0].shown.text
    assert episode.outcome == "won"


def test_a_field_that_is_read_only_is_named(benchmarks):
    stack = Stack(benchmark="miniwob", task="choose-date/0")
    actions = [do("fill", "18", "02/09/2016"), do("clear", "18"), do("click", "18")]
    *written, clicked = play(stack, actions, benchmarks).steps
    assert all("Error: The field is read-only." in step.shown.text for step in written)
    assert not clicked.refused


def test_a_click_on_an_element_that_the_tree_leaves_out_gets_a_note_once(benchmarks):
    stack = Stack(benchmark="miniwob", task="click-test/0")
    unseen, waited = play(stack, [do("click", "12"), do("noop")], benchmarks).steps
    assert "the tree shows no element 12" in unseen.shown.text and not unseen.refused
    assert "[12]" not in unseen.shown.text and "Note" not in waited.shown.text


def test_a_page_keeps_time_by_actions_and_never_times_out(benchmarks):
    with benchmarks.lease("miniwob") as env:
        first = env.reset("stock-market/1000").text
        later = [env.step(do("noop", 200)).observation.text for _ in range(2)]
        assert len({first, *later}) > 1 and env.admissible() is None
        assert env.reset("stock-market/1000").text == first
        assert [env.step(do("noop", 200)).observation.text for _ in range(2)] == later
        env.reset(LOGIN.task)
        assert not any(env.step(do("noop", 10_000)).terminated for _ in range(2))


def test_a_drag_moves_an_item(benchmarks):
    with benchmarks.lease("miniwob") as env:
        text = env.reset("drag-box/1").text
        small, large = re.findall(r"\[(\d+)\] generic '[sL]'", text)
        env.step(do("drag_and_drop", small, large))
        env.step(do("click", bid(text, "button")))
        assert env.evaluate().success


@pytest.mark.parametrize("part", ["browser", "renderer"])
def test_a_crash_is_an_error_and_the_next_episode_is_clean(benchmarks, part, monkeypatch):
    lease = benchmarks.lease  # known steps would otherwise never reach the browser
    monkeypatch.setattr(benchmarks, "lease", lambda name, fresh=True: lease(name, fresh=True))
    actions = solution(benchmarks, LOGIN)
    episode = Episode(LOGIN, 0)
    with blamed(episode), begin(episode, benchmarks) as game:
        game.step(actions[0])
        below = psutil.Process(game.top.active.env.process.pid).children(recursive=True)
        commands = {process: " ".join(process.cmdline()) for process in below}
        for process, command in commands.items():
            browser = "--remote-debugging-pipe" in command and "--type=" not in command
            if browser if part == "browser" else "--type=renderer" in command:
                process.kill()
        game.step(actions[1])
    assert (episode.outcome, episode.error_source) == ("error", "benchmark")

    again = play(LOGIN, actions, benchmarks)
    assert again.outcome == "won" and again.start == episode.start
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(below, 1)[1])


def test_a_missing_browser_is_named_before_a_run(benchmarks, tmp_path):
    with pytest.raises(InputError, match=r"no browser .*absent.*option `chromium`"):
        MiniWob(chromium=str(tmp_path / "absent")).require([LOGIN.task])


def test_a_program_that_is_no_browser_is_named(benchmarks):
    wrong = BenchmarkSettings(name="miniwob", options={"chromium": "false"})
    with Benchmarks(wrong) as source, pytest.raises(InputError, match="does not start as Chromium"):
        play(LOGIN, [], source)


def test_the_bench_plays_and_measures(benchmarks):
    figures = bench.run(None, print, episodes=4)
    assert figures["wins"] == 4 and figures["step_s"] > 0 and figures["memory_late_mb"] > 50


def test_a_fingerprint_follows_the_page_and_not_its_folder(tmp_path):
    need_module("miniwob")
    installed = MiniWob()
    copied = MiniWob()
    copied.pages = shutil.copytree(installed.pages.parent, tmp_path / "html") / "miniwob"
    (copied.pages / "click-tab.html").write_text("<p>Another page.</p>")
    assert copied.fingerprint("login-user/1") == installed.fingerprint("login-user/1")
    assert copied.fingerprint("click-tab/1") != installed.fingerprint("click-tab/1")
