"""The search among commands on a screen, and the wins that it makes no lesson of."""

import random
import re

import pytest

from envlab import Action, Stack
from envlab.core.environment import Replayed
from envlab.core.records import About, Evaluation, Observation, Parameter, Task, Tool, Transition
from envlab.rollout.job import Job
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from envlab.teachers.search.commands.screen import lines_of
from envlab.teachers.search.commands.signatures import signatures_of
from envlab.teachers.search.searcher import Quest, Searcher
from tests.adapters.browser.support import need_browser
from tests.needs import need_module
from tests.teachers.test_search import Blindfolded

RUN = Tool("run", "Use tap(ref), wave(ref), write(ref, words), pan(x, y).", (Parameter("text"),))
WORDS = ["otter", "birch", "quartz", "maple", "heron", "flint", "cedar", "raven", "slate", "finch"]
SORTS = ["form", "drawers", "lottery"]


class Kiosk(Replayed):
    """A form to fill in, a key in one of three drawers, and a draw that nothing gives away."""

    about = About("", max_steps=10, deterministic=True, markov=True, goal="Do: ")

    def tasks(self):
        return [Task(f"{sort}/{n}", "train", False, sort) for n in range(12) for sort in SORTS]

    def tools(self):
        return [RUN]

    def start(self, task, seed):
        self.sort, number = task.split("/")
        self.words = random.Random(task).sample(WORDS, 5)
        self.place = int(number) % 3
        self.fields = {"f1": "", "f2": ""}
        self.open = None
        self.won = False
        return self._screen()

    def act(self, action):
        verb, ref, words = re.fullmatch(r"(\w+)\('(\w+)'(?:, '(.*)')?\)", text_of(action)).groups()
        if f"[{ref}]" not in self.current.text or (verb == "write" and ref not in self.fields):
            return Transition(self._screen(), refused=True)
        if verb == "write":
            self.fields[ref] = words
        elif verb == "tap" and ref.startswith("d"):
            self.open = int(ref[1])
        elif verb == "tap" and ref.startswith("k"):
            filled = list(self.fields.values()) == self.words[:2]
            self.won = filled if self.sort == "form" else ref == f"k{self.place}"
            return Transition(self._screen(), terminated=True)
        return Transition(self._screen())

    def evaluate(self):
        return Evaluation(self.won, float(self.won))

    def get_env_state(self):
        return {}

    def _screen(self):
        if self.sort == "form":
            lines = [f'Do: give name "{self.words[0]}" and town "{self.words[1]}", then Send']
            lines += [f"[{ref}] slot '' '{words}'" for ref, words in self.fields.items()]
            lines += ["[k9] key 'Send'"]
        elif self.sort == "drawers":
            lines = [f'Do: find the key "{self.words[self.place]}" in the drawers']
            lines += [f"[d{n}] drawer '{n}'" + " open" * (n == self.open) for n in range(3)]
            if self.open is not None:
                lines += [f"  [k{self.open}] key '{self.words[self.open]}'"]
        else:
            lines = ["Do: draw the lucky ball", *(f"[k{n}] ball ''" for n in range(3))]
        return Observation("\n".join(lines))


def text_of(action):
    return action.kwargs["text"]


def run(*texts):
    return [Action("run", {"text": text}) for text in texts]


@pytest.fixture(scope="module")
def kiosk():
    searcher = Searcher(Blindfolded(Kiosk), 400, None)
    quests = {task.id: Quest(Stack(benchmark="kiosk", task=task.id)) for task in Kiosk().tasks()}
    searcher.search(list(quests.values()), 1, Job())
    return searcher, quests


def filled(task):
    name, town = random.Random(task).sample(WORDS, 5)[:2]
    return run(f"write('f1', '{name}')", f"write('f2', '{town}')", "tap('k9')")


def test_commands_are_read_from_the_description_if_they_act_on_one_thing():
    found = [(own.verb, own.takes_text) for own in signatures_of([RUN])]
    assert found == [("tap", False), ("wave", False), ("write", True)]
    assert signatures_of([Tool("sql", "A query, such as count(rows).", RUN.parameters)]) == []


def test_a_form_is_filled_from_the_goal_and_later_forms_take_no_wrong_try(kiosk):
    _, quests = kiosk
    for number in range(12):
        assert quests[f"form/{number}"].lesson == filled(f"form/{number}")
    assert len(quests["form/11"].states) == 1 + 3


def test_the_lesson_opens_the_drawers_in_order(kiosk):
    _, quests = kiosk
    assert quests["drawers/11"].lesson == run("tap('d0')", "tap('d1')", "tap('d2')", "tap('k2')")


def test_a_win_by_a_guess_is_no_lesson(kiosk):
    draws = [quest for task, quest in kiosk[1].items() if task.startswith("lottery")]
    assert all(quest.win for quest in draws)
    assert not any(quest.lesson for quest in draws)


def test_it_goes_on_from_a_stray_step_but_not_from_a_lost_episode(kiosk):
    searcher, quests = kiosk
    lesson = filled("form/3")
    strayed = [lesson[0], *run("write('k9', 'x')", "wave('f2')")]
    assert searcher.way_on(quests["form/3"], strayed) == lesson[1:]
    assert searcher.way_on(quests["form/3"], run("tap('k9')")) is None


def test_a_resumed_search_has_the_experience_of_the_stored_one(kiosk):
    searcher = Searcher(Blindfolded(Kiosk), 400, None)
    for task, quest in kiosk[1].items():
        if task != "form/11":
            searcher.recall(Quest(quest.task, list(quest.states), win=quest.win))
    fresh = Quest(Stack(benchmark="kiosk", task="form/11"))
    searcher.search([fresh], 2, Job())
    assert (fresh.lesson, len(fresh.states)) == (filled("form/11"), 1 + 3)


def test_a_handle_may_begin_or_end_its_line():
    first = lines_of("  [7-2] slot 'see [3]', open\nnote 'as in [4]'", "a goal")
    assert lines_of("  slot 'see [3]', open [7-2]\nnote 'as in [4]'", "a goal") == first
    assert [(line.handle, line.label) for line in first] == [("7-2", "see [3]"), ("", "as in [4]")]


@pytest.mark.parametrize("bid_last", [False, True])
def test_it_wins_a_form_in_a_real_browser_with_no_list_of_actions(bid_last):
    need_browser()
    need_module("miniwob")
    options = {"list_actions": False, "bid_last": bid_last}
    settings = BenchmarkSettings(name="miniwob", options=options)
    quests = [Quest(Stack(benchmark="miniwob", task=f"enter-text/{seed}")) for seed in range(2)]
    with Benchmarks(settings) as benchmarks:
        Searcher(benchmarks, 100, None).search(quests, 1, Job())
    assert list(map(str, quests[0].win)) == ["fill('16', 'Agustina')", "click('17')"]
    assert not quests[0].states[0].listed
