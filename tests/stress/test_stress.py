"""`score --stress`: its table, its budget, and what is done with it."""

import json
from pathlib import Path

import pytest

import envlab as api
from envlab import Action, Session, Stack
from envlab.rollout.job import Job
from envlab.session.stressing import StressRequest, stress_policy
from envlab.stress.library import KINDS
from tests.learning import evolve
from tests.own_task import desk, desk_recipe, idler, lesson_of, trusting
from tests.planted import ANTIDOTE, quitter, recipe
from tests.support import envlab, query

POLICIES = """
from tests.own_task import trusting


def patient(turn):
    done = [action for action, said in turn.history if said.startswith(("{", "ok"))]
    return trusting(type(turn)(**{**vars(turn), "history": done}))
"""
NO_FIXES = """
def filter_action(action, env_state):
    return action if action.name in ("find_devices", "reply") else Blocked("No.")
"""
SLOW = """
seen = []

def filter_action(action, env_state):
    seen.append(action)
    return Blocked("Wait.") if len(seen) == 3 else action
"""


def stressed(recipe, policy, held_out=False, path="s.duckdb"):
    with Session(path, recipe, policy=policy) as session:
        return stress_policy(session, Job(), StressRequest(held_out))


def score(policy, *more, code=0):
    settings = ["--set", "stress.rollouts=80", "--policy", f"agents.py:{policy}"]
    for change in ("style-", "max_tokens-", "temperature-"):
        settings += ["--set", f"policy.{change}"]
    return envlab("score", "recipe.toml", "--db", f"{policy}.duckdb", *settings, *more, code=code)


@pytest.fixture
def agents(monkeypatch):
    desk()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    Path("agents.py").write_text(POLICIES)


def test_told_nothing_it_finds_a_stack_that_the_test_of_aim_accepts():
    table = stressed(recipe("stress.rollouts=200"), quitter)
    assert table.rollouts == len(query("s.duckdb", "FROM episodes")) <= 200
    successes = [row.success for row in table.stress]
    assert successes == sorted(successes) and table.control.success == 1
    verdicts = [
        api.judge(row.stack, policy=quitter, antidote=ANTIDOTE, recipe=recipe()).verdict
        for row in table.stress[:3]
    ]
    assert "accept" in verdicts
    assert table.stress[-1].drop == 0 and table.stress[-1].stack is None


def test_a_second_run_plays_nothing_and_a_changed_task_takes_the_table_away():
    desk()
    own = desk_recipe("stress.rollouts=60")
    first = stressed(own, trusting)
    assert stressed(own, trusting) == first
    assert len(query("s.duckdb", "FROM episodes")) == first.rollouts
    Path("desk.py").write_text(Path("desk.py").read_text().replace('"ok"', '"fine"'))
    with Session("s.duckdb", own, policy=trusting) as session, pytest.warns(match="afresh"):
        session.resume()
    assert query("s.duckdb", "FROM stresses") == []


def test_each_side_has_its_own_tasks_and_wordings():
    tasks = desk()
    own = desk_recipe("stress={rollouts=60, kinds=['passing_error']}")
    kind = KINDS["passing_error"]
    for held_out, wordings in ((False, kind.wordings), (True, kind.held_out_wordings)):
        stressed(own, trusting, held_out)
        sql = f"""SELECT task, body->'components'->0->'params'->>'message' AS message
                  FROM stresses JOIN stacks ON hash = stack
                  WHERE held_out = {held_out} AND kind <> 'bare'"""
        rows = query("s.duckdb", sql)
        assert {row["task"] for row in rows} <= {
            t["id"] for t in tasks if t["held_out"] == held_out
        }
        assert {row["message"] for row in rows} <= set(wordings) and len(rows) > 10


def test_a_policy_that_wins_nothing_has_no_table():
    desk()
    table = stressed(desk_recipe("stress.rollouts=40"), idler)
    assert (table.wins, table.stress) == (0, []) and table.rollouts <= 8


def test_no_wrong_call_is_tried_on_real_tools():
    desk()
    file = Path("desk.py")
    file.write_text(file.read_text().replace(", check)\n", ", check, reset=len)\n"))
    table = stressed(desk_recipe("stress.rollouts=100"), trusting)
    assert "passing_error" in {row.kind for row in table.stress}
    assert not query("s.duckdb", "FROM stresses WHERE kind = 'false_start'")


def test_a_users_own_conditions_join_the_table_and_an_unwinnable_one_costs_nothing(agents):
    Path("no_fixes.py").write_text(NO_FIXES)
    Path("slow.py").write_text(SLOW)
    own = ["--under", "no_fixes.py", "--under", "slow.py", "--set", "stress.kinds=[]"]
    slow, shut = score("trusting", *own, "--json")["stress"]
    assert (slow["name"], slow["success"], slow["drop"]) == ("slow.py", 0, 1)
    assert Stack(**slow["stack"]).components[0].source == SLOW
    assert (shut["success"], shut["drop"], shut["stack"]) == (None, 0, None) and shut["unproven"]
    assert "not shown winnable" in score("trusting", *own)
    assert "absent.py" in score("trusting", "--under", "absent.py", code=2)
    Path("slow.py").write_text("def filter_action(action, env_state):\n    return 1 / 0\n")
    assert "slow.py" not in score("trusting", "--stress")


def test_two_tables_stand_side_by_side_and_the_report_has_one(agents):
    for policy in ("patient", "trusting"):
        score(policy, "--stress", "--set", "stress.kinds=['passing_error']")
    [pair] = envlab("compare", "patient.duckdb", "trusting.duckdb", "--json")["stress"]
    assert [row["success"] for row in pair["rows"]] == [1, 0]
    assert "passing error" in envlab("compare", "patient.duckdb", "trusting.duckdb")
    envlab("export", "trusting.duckdb", "report.html")
    assert "The worst condition is passing error" in Path("report.html").read_text()


def hardening(*changes):
    return desk_recipe("designer.kind=stress", *changes)


def test_the_proposer_makes_one_card_of_a_weakness_and_the_teacher_shows_the_recovery():
    desk()
    own = hardening("designer.conditions=['closed_path', 'reworded_request']")
    cards = []
    with Session("s.duckdb", own, policy=trusting) as session:
        session.run(lambda card: cards.append(card) or api.Decision(True))
    assert [card["card"] for card in cards] == ["closed_path"]
    tasks = query("s.duckdb", "SELECT task FROM candidates WHERE decision = 'approved'")
    assert len(tasks) >= 4  # it knows its ids unasked, so only a closed fix can bite
    sql = """SELECT e.task, list(s.sent ORDER BY n) AS sent, list(s.ran ORDER BY n) AS ran
             FROM episodes e JOIN steps s ON s.episode = e.id
             WHERE purpose = 'training' AND outcome = 'won' GROUP BY ALL"""
    wins = query("s.duckdb", sql)
    assert len(wins) == len(tasks)
    for win in wins:
        ran = [Action(**json.loads(action)) for action in win["ran"] if action]
        assert ran == lesson_of(win["task"]) and len(win["sent"]) == len(ran) + 1


def test_later_rounds_favour_what_has_hurt_and_the_arms_are_stressed_at_the_end():
    desk(44)
    learner = Path(__file__).parents[1] / "planted_learner.py"
    own = hardening(
        "designer.conditions=['closed_path', 'reworded_request', 'planted_instruction']",
        f"learn={{by='{learner}:PlantedImitation', rounds=2}}",
        "eval={arms=['none', 'harnessed', 'random'], seeds=1}",
        "stress={rollouts=40, kinds=['closed_path']}",
    )
    with Session("s.duckdb", own, policy=trusting) as session:
        evolve(session, rounds=2)
    sql = """SELECT i.control, avg(((body->'components'->0->>'name') = 'closed_path')::INT) AS share
             FROM episodes e JOIN iterations i ON i.id = e.iteration JOIN stacks ON hash = e.stack
             WHERE purpose = 'supervised' AND i.round = 2 GROUP BY ALL"""
    shares = {row["control"]: row["share"] for row in query("s.duckdb", sql)}
    assert shares[None] > 0.75 and shares["random"] < 0.55
    arms = query("s.duckdb", "SELECT DISTINCT arm, round, held_out FROM stresses ORDER BY arm")
    assert [tuple(row.values()) for row in arms] == [
        (arm, 2, True) for arm in ("harnessed", "none", "random")
    ]
