"""The search among tool calls, which has nothing but the verifier."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import pytest
import typer
from pydantic import BaseModel

from envlab import Action, Session, Stack, ToolError, from_tools
from envlab.cli.permissions import granted
from envlab.harness.snapshots import Snapshots
from envlab.rollout.job import Job
from envlab.teachers.search.searcher import Quest, Searcher
from tests.own_task import calls_of, desk, desk_recipe, idler, restarter, say
from tests.support import query


class Blindfolded:
    """Lends an adapter that fails the test if it is asked for what the policy cannot see."""

    def __init__(self, adapter):
        self.env = adapter()
        self.snapshots = Snapshots()
        for name in ("get_env_state", "solution", "solution_from_here", "save_state"):
            setattr(self.env, name, pytest.fail)

    def about(self, name):
        return self.env.about

    def lease(self, name, fresh=False):
        return nullcontext(self.env)


def searched(tools, tasks, check, budget=2000):
    tasks = [{"id": n, **task} for n, task in enumerate(tasks)]
    searcher = Searcher(Blindfolded(from_tools("Help.", tools, tasks, check)), budget, None)
    quests = [Quest(Stack(benchmark="own", task=str(task["id"]))) for task in tasks]
    searcher.search(quests, 1, Job())
    return searcher, quests


def lessons(*given):
    return [quest.lesson and list(map(str, quest.lesson)) for quest in searched(*given)[1]]


def boxes(state):
    """List the boxes."""
    return list(state["boxes"])


def peek(state, box: str):
    """See what a box holds."""
    if box not in state["boxes"]:
        raise ToolError("no such box")
    return {"holds": state["boxes"][box]}


def ship(state, box: str):
    """Send a box."""
    if box not in state["boxes"]:
        raise ToolError("no such box")
    state["shipped"].append(box)
    return "sent"


def notify(state, box: str):
    """Send a message about a box."""
    return f"told about {box}"


def shipping(thing, wanted):
    state = {"boxes": {"B1": "tea", "B2": "jam", "B3": "rice"}, "shipped": []}
    return {"prompt": f"Send the {thing}.", "state": state, "wanted": wanted}


def is_shipped(state, task):
    return state["shipped"] == task["wanted"]


BOXES = [boxes, peek, ship, notify]
SHIPPING = [shipping("rice", ["B3"]), shipping("tea", ["B1"]), shipping("jam", ["B2"])]


def test_a_lucky_call_becomes_an_orderly_search_with_no_needless_side_effect():
    rice, tea, _ = lessons(BOXES, SHIPPING, is_shipped)
    assert rice == ["boxes", "peek B1", "peek B2", "peek B3", "ship B3", "reply Done."]
    assert tea == ["boxes", "peek B1", "ship B1", "reply Done."]


def test_doing_nothing_is_taught_only_after_the_usual_look_ups():
    idle = shipping("gold", [])
    assert lessons(BOXES, [idle], is_shipped) == [None]
    *_, lesson = lessons(BOXES, [*SHIPPING, idle], is_shipped)
    assert lesson == ["boxes", "peek B1", "peek B2", "peek B3", "reply Done."]


def test_an_answer_in_words_is_found_among_what_was_shown():
    tasks = [
        shipping("", []) | {"prompt": f"What does {box} hold?", "answer": thing}
        for box, thing in (("B2", "jam"), ("B3", "rice"))
    ]
    found = lessons([peek], tasks, lambda state, task, reply: reply == task["answer"])
    assert found == [["peek B2", "reply jam"], ["peek B3", "reply rice"]]


class Guest(BaseModel):
    name: str
    nights: int


def log_in(state, pin: int):
    """Log in."""
    if pin != state["pin"]:
        raise ToolError("wrong pin")
    state["in"] = True


def book(state, guest: Guest, rooms: list[str], board: Literal["none", "half", "full"]):
    """Book rooms."""
    if not state.get("in"):
        raise ToolError("log in first")
    state["booked"] = [guest.name, guest.nights, rooms, board]


def test_calls_are_built_from_nested_schemas_and_after_a_precondition():
    def booking(name, nights, rooms, pin):
        prompt = (
            f"Book rooms {' and '.join(rooms)} for {name}, {nights} nights, half board. PIN {pin}."
        )
        return {"prompt": prompt, "state": {"pin": pin}, "wanted": [name, nights, rooms, "half"]}

    tasks = [booking("Ada", 2, ["R1"], 4711), booking("Bo Lind", 3, ["R7", "R2"], 1234)]
    _, quests = searched(
        [log_in, book], tasks, lambda state, task: state.get("booked") == task["wanted"], 20_000
    )
    arguments = {"guest": {"name": "Bo Lind", "nights": 3}, "rooms": ["R7", "R2"], "board": "half"}
    assert quests[1].lesson == [Action("log_in", {"pin": 1234}), Action("book", arguments), say()]


def test_the_budget_holds_and_a_later_search_repeats_no_try():
    searcher, [quest] = searched(BOXES, [shipping("all", ["B3", "B1"])], is_shipped, 10)
    assert quest.lesson is None and len(quest.states) <= 11
    searcher.budget = 5000
    searcher.search([quest], 2, Job())
    tried = [(state.parent, state.action.key) for state in quest.states[1:]]
    assert quest.lesson and len(tried) == len(set(tried))


def test_the_way_on_keeps_the_look_ups_and_knows_a_dead_end():
    searcher, [_, tea, _] = searched(BOXES, SHIPPING, is_shipped)
    wrong = Action("peek", {"box": "B9"})
    assert searcher.way_on(tea, [wrong]) == tea.lesson
    assert searcher.way_on(tea, [Action("ship", {"box": "B1"})]) == [say()]
    assert searcher.way_on(tea, [Action("ship", {"box": "B2"})]) is None


def test_it_is_the_default_teacher_and_leaves_held_out_tasks_alone():
    tasks = desk()
    with Session("s.duckdb", desk_recipe(), policy=restarter) as session:
        session.run()
    found = query("s.duckdb", "FROM searches")
    assert {row["task"]: [Action(**step) for step in row["lesson"]] for row in found} == {
        task["id"]: calls_of(task) for task in tasks[:16]
    }
    weaknesses = query("s.duckdb", "SELECT weakness FROM diagnoses")
    lost = sum(task["kind"] != "frozen" for task in tasks[:16])
    assert weaknesses == [{"weakness": "dead_end (restart)"}] * lost


def test_a_resumed_session_searches_nothing_again_and_survives_tools_that_raise():
    desk()
    file = Path("desk.py")
    file.write_text(file.read_text().replace('envlab.ToolError(f"there is no d', 'KeyError(f"no d'))
    with Session("s.duckdb", desk_recipe(), policy=idler) as session:
        session.study(Job())
    before = query("s.duckdb", "FROM searches ORDER BY task")
    with Session("s.duckdb", desk_recipe(), policy=idler) as session:
        assert session.run()["approved"] == 16
    assert query("s.duckdb", "FROM searches ORDER BY task") == before


def test_real_tools_are_tried_only_when_the_user_asks():
    desk(6)
    file = Path("desk.py")
    file.write_text(file.read_text().replace(", check)\n", ", check, reset=len)\n"))
    with (
        Session("s.duckdb", desk_recipe(), policy=idler) as session,
        pytest.warns(UserWarning, match="teacher.explore=true"),
    ):
        assert session.run()["approved"] == 0
    assert query("s.duckdb", "FROM searches") == []
    with Session("t.duckdb", desk_recipe("teacher.explore=true"), policy=idler) as session:
        assert session.run()["approved"] == 2


@pytest.mark.parametrize("agrees", [True, False])
def test_a_person_at_a_terminal_is_asked_before_real_tools_are_tried(monkeypatch, agrees):
    desk(6)
    asked = []
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "confirm", lambda question, err: asked.append(question) or agrees)
    assert (granted(desk_recipe()), asked) == ([], [])
    file = Path("desk.py")
    file.write_text(file.read_text().replace(", check)\n", ", check, reset=len)\n"))
    assert granted(desk_recipe()) == ["teacher.explore=true"] * agrees
    assert "touch real things" in asked[0]
