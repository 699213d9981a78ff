"""The search among listed actions, and the orderly lessons that it makes of its wins."""

import random

import pytest

from envlab import Session, Stack
from envlab.core.environment import Replayed
from envlab.core.records import About, Evaluation, Observation, Parameter, Task, Tool, Transition
from envlab.harness.game import play
from envlab.recipe.loading import load_recipe
from envlab.rollout.job import Job
from envlab.runtime.benchmarks import Benchmarks
from envlab.runtime.settings import BenchmarkSettings
from envlab.teachers.search.searcher import Quest, Searcher
from tests.needs import need_data, need_module
from tests.support import do, query
from tests.teachers.test_search import Blindfolded

SPOTS = ["bench 2", "bench 1", "crate 3", "crate 2", "crate 1", "forge 1", "rack 1"]
METALS = ["bolt", "nail", "hinge", "chain"]
HIDING = ["bench 2", "bench 1", "bench 1", "bench 2", "crate 3", "crate 2", "crate 1"]


class Smithy(Replayed):
    """Find a part, harden it and hang it up. A hand holds one thing, and crates are shut."""

    about = About("", max_steps=30, deterministic=True, goal="Job: ")

    def tasks(self):
        return [Task(str(n), "train", False) for n in range(40)]

    def tools(self):
        return [Tool("do", "", (Parameter("text"),))]

    def start(self, task, seed):
        self.wanted = f"{METALS[int(task) % 4]} 1"
        self.lies = {self.wanted: HIDING[int(task) % 7], "rag 1": "bench 2"}
        self.shut = {spot for spot in SPOTS if "crate" in spot}
        self.at = self.held = None
        self.hard = set()
        return Observation(f"Here are {', '.join(SPOTS)}.\nJob: a tough {self.wanted[:-2]} on rack")

    def admissible(self):
        commands = [f"walk {spot}" for spot in SPOTS if spot != self.at] + ["whistle"]
        if self.at in self.shut:
            return do(*commands, f"pry {self.at}")
        if self.held:
            commands.append(f"leave {self.held} at {self.at}")
            commands += [f"{how} {self.held} at forge 1" for how in self._treatments()]
        else:
            commands += [f"grab {thing} off {self.at}" for thing in self._here()]
        return do(*commands)

    def act(self, action):
        if action not in self.admissible():
            return Transition(Observation("No."), refused=True)
        verb, *rest = str(action).split()
        name = " ".join(rest[:2])
        if verb == "walk":
            self.at = name
        elif verb == "pry":
            self.shut.remove(name)
        elif verb == "grab":
            self.held = name
            del self.lies[name]
        elif verb == "leave":
            self.held = None
            self.lies[name] = self.at
        elif verb != "whistle":
            self.hard = self.hard | {name} if verb == "quench" else self.hard - {name}
        seen = (
            f"{self.at} is shut." if self.at in self.shut else f"You see: {', '.join(self._here())}"
        )
        return Transition(Observation(seen), terminated=self.evaluate().success)

    def evaluate(self):
        won = self.lies.get(self.wanted) == "rack 1" and self.wanted in self.hard
        return Evaluation(won, float(won))

    def get_env_state(self):
        return {}

    def _here(self):
        return [thing for thing, spot in self.lies.items() if spot == self.at]

    def _treatments(self):
        return ["anneal", "quench"] if self.at == "forge 1" else []


def searched(source, benchmark, tasks, budget=2000):
    searcher = Searcher(source, budget, None)
    quests = [Quest(Stack(benchmark=benchmark, task=str(task))) for task in tasks]
    searcher.search(quests, 1, Job())
    return searcher, quests


@pytest.fixture(scope="module")
def smithy():
    return searched(Blindfolded(Smithy), "smithy", range(14))


def texts(actions):
    return "; ".join(map(str, actions))


def way_on(smithy, task, done):
    searcher, quests = smithy
    return texts(searcher.way_on(quests[task], do(*done.split("; "))))


def finish(thing):
    return f"walk forge 1; quench {thing} at forge 1; walk rack 1; leave {thing} at rack 1"


def test_the_shortest_win_goes_straight_there_and_the_lesson_looks_in_order(smithy):
    quest = smithy[1][5]
    end = f"walk crate 2; pry crate 2; grab nail 1 off crate 2; {finish('nail 1')}"
    assert texts(quest.win) == end
    assert texts(quest.lesson) == f"walk bench 2; walk bench 1; walk crate 3; pry crate 3; {end}"


def test_lessons_differ_only_after_what_was_shown_differs(smithy):
    labels = {}
    for quest in smithy[1]:
        episode = play(quest.task, quest.lesson, Blindfolded(Smithy))
        assert episode.outcome == "won"
        history = ()
        for step in episode.steps:
            if "grab" in str(step.sent):
                break
            assert labels.setdefault(history, step.sent) == step.sent
            history += (str(step.sent),)
    assert len(labels) == 8  # one order of looking, for all tasks


def test_a_win_on_one_task_spares_the_search_of_those_worded_alike(smithy):
    first, *others = [len(quest.states) for quest in smithy[1]]
    assert max(others) < first


def test_the_way_on_skips_what_the_policy_has_searched_but_not_what_it_left_shut(smithy):
    assert way_on(smithy, 5, "walk bench 1; walk crate 3; walk bench 2") == (
        "walk crate 3; pry crate 3; walk crate 2; pry crate 2; grab nail 1 off crate 2; "
        + finish("nail 1")
    )


def test_the_way_on_goes_back_to_a_thing_that_the_policy_has_passed(smithy):
    assert way_on(smithy, 1, "walk bench 1; walk crate 1; whistle; fly") == (
        f"walk bench 1; grab nail 1 off bench 1; {finish('nail 1')}"
    )


def test_the_way_on_undoes_a_wrong_step_and_repeats_a_spoiled_one(smithy):
    assert way_on(smithy, 1, "walk bench 2; grab rag 1 off bench 2") == (
        f"leave rag 1 at bench 2; walk bench 1; grab nail 1 off bench 1; {finish('nail 1')}"
    )
    held = "walk bench 1; grab nail 1 off bench 1; walk forge 1"
    assert way_on(smithy, 1, f"{held}; leave nail 1 at forge 1; walk rack 1") == (
        "walk forge 1; grab nail 1 off forge 1; quench nail 1 at forge 1; walk rack 1; "
        "leave nail 1 at rack 1"
    )
    assert way_on(smithy, 1, f"{held}; quench nail 1 at forge 1; anneal nail 1 at forge 1") == (
        "quench nail 1 at forge 1; walk rack 1; leave nail 1 at rack 1"
    )


def test_a_place_that_the_goal_names_is_gone_to_at_once():
    with Benchmarks() as pool:
        _, quests = searched(pool, "fetch", [f"train-{n}" for n in range(24)])
        for quest in quests:
            room, *opened, _ = map(str, quest.lesson)
            assert room == str(quest.win[0])
            assert opened == ["open bag", "open box", "open chest", "open drawer"][: len(opened)]


@pytest.mark.parametrize("benchmark", ["frozenlake", "taxi"])
def test_where_an_observation_is_the_whole_state_the_way_on_is_a_shortest_one(benchmark):
    rng = random.Random(0)
    with Benchmarks() as pool:
        searcher, quests = searched(pool, benchmark, ["train-0", "train-1"])
        for quest in quests * 3:
            with pool.lease(benchmark) as env:
                env.reset(quest.task.task)
                done = [*quest.lesson[:2], rng.choice(env.admissible())]
                if not any(env.step(action).ends for action in done):
                    assert len(searcher.way_on(quest, done)) == len(env.solution_from_here())


def test_a_resumed_session_teaches_as_before_and_searches_nothing_again():
    def opener(turn):
        return turn.admissible[-1]

    changes = ["rigger.use_solutions=false", "tasks.per_round=8"]
    with Session("whole.duckdb", load_recipe("demo-teach", changes), policy=opener) as session:
        assert session.run()["approved"] > 4
    with Session("parts.duckdb", load_recipe("demo-teach", changes), policy=opener) as session:
        session.study(Job())
    with Session("parts.duckdb", load_recipe("demo-teach", changes), policy=opener) as session:
        session.run()
    for sql in ("FROM searches ORDER BY task", "SELECT sent FROM label ORDER BY ALL"):
        assert query("parts.duckdb", sql) == query("whole.duckdb", sql)


def test_alfworld_is_won_with_no_solver():
    need_module("alfworld")
    settings = BenchmarkSettings(name="alfworld", data=str(need_data("alfworld")))
    with Benchmarks(settings) as pool:
        tasks = pool.tasks("alfworld").values()
        games = [task.id for task in tasks if not task.held_out and "look_at" in task.kind][:3]
        for quest in searched(pool, "alfworld", games)[1]:
            assert play(quest.task, quest.lesson, pool).outcome == "won"
            assert str(quest.lesson[-1]).startswith("use ")
