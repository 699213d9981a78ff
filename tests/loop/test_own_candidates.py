"""A user's own stacks as candidates, deciding on many at once, and editing a Stage."""

from pathlib import Path

import pytest

from envlab import (
    Action,
    Decision,
    InputError,
    Parameter,
    Session,
    Stack,
    Stage,
    Tool,
    contract,
    make_env,
    store,
)
from envlab.loop import editing
from tests.learning import evolve, learning_session
from tests.support import (
    CROSSING,
    HAND,
    LAKE,
    ROOT,
    combine,
    do,
    envlab,
    lake_recipe,
    lake_session,
    query,
    stage,
)

NEAR, NEARER = LAKE.wrap(stage(*CROSSING[:4])), LAKE.wrap(stage(*CROSSING[:5]))
HOPELESS = LAKE.wrap(contract("action_budget", actions=1))


def folder(*stacks):
    Path("mine").mkdir(exist_ok=True)
    for n, stack in enumerate(stacks):
        stack.save(f"mine/{n}.json")
    return "mine"


def verdicts(path):
    return [
        row["verdict"] for row in query(path, "FROM candidates WHERE way = 'imported' ORDER BY id")
    ]


def test_each_stack_of_a_folder_gets_a_verdict_and_a_session_made_so_takes_a_recipe():
    refused = LAKE.wrap(stage(*do("fly")))
    command = (
        "import",
        folder(NEAR, HOPELESS, refused),
        "--db=lake.duckdb",
        "--candidates",
        "--json",
    )
    assert [envlab(*command)["candidates"] for _ in range(2)] == [3, 0]
    with lake_session("tasks.rig=false") as session:
        summary = session.run(None)
    assert verdicts("lake.duckdb") == ["accept", "too_hard", "stage_refused"]
    assert (summary["candidates"], summary["waiting"], summary["ready"]) == (3, 1, 0)
    with lake_session() as session:  # now the designer works on the recipe's tasks too
        assert session.run(None)["waiting"] == 4


def test_a_session_of_imported_stacks_takes_any_recipe():
    envlab("import", folder(NEAR), "--db=lake.duckdb")
    with lake_session("tasks.limit=2") as session:
        assert session.run()["tasks"] == 2


def test_a_stack_is_judged_even_if_its_task_needs_none():
    with lake_session("tasks.rig=false", "tasks.max_steps=16", "rigger.band=[0.01, 1]") as session:
        session.add(NEAR)
        session.run(None)
        assert query(session.path, "SELECT baseline, closed FROM iterations") == [
            {"baseline": "accept", "closed": None}
        ]
        assert verdicts(session.path) == ["accept"]


def test_a_contract_is_laid_over_every_task_at_each_strength():
    file = ROOT / "components/sticky_actions.py"
    assert "--recipe" in envlab("import", file, "--db=s.duckdb", "--candidates", code=2)
    envlab("import", file, "--db=s.duckdb", "--candidates", "--recipe=demo", "--set=tasks.limit=4")
    rows = query(
        "s.duckdb", "SELECT task, json_array_length(variants) AS strengths FROM candidates"
    )
    assert sorted(row["task"] for row in rows) == [f"train-{n}" for n in range(4)]
    assert {row["strengths"] for row in rows} == {6}


def test_last_weeks_stacks_are_judged_for_a_new_policy():
    with lake_session(path="old.duckdb") as old:
        approved = old.run()["approved"]
        envlab("import", "old.duckdb", "--db=new.duckdb", "--candidates")
    with Session("new.duckdb", policy=lambda turn: do("up")[0]) as new:
        assert new.run()["candidates"] == approved == 3
    assert set(verdicts("new.duckdb")) == {"too_hard"}


@pytest.mark.parametrize(
    ("stack", "said"),
    [
        (
            Stack(benchmark="frozenlake", task="test-0").wrap(stage(*do("up"))),
            "1.json: test-0 is held out",
        ),
        (Stack(benchmark="frozenlake", task="nowhere").wrap(stage(*do("up"))), "no task 'nowhere'"),
        (HAND.wrap(stage(combine(0, 1, "add"))), "is for toy24"),
        (LAKE, "no component"),
    ],
)
def test_one_wrong_stack_refuses_them_all(stack, said):
    with lake_session() as session, pytest.raises(InputError, match=said):
        try:
            session.add(folder(NEAR, stack))
        finally:
            assert session.summary()["candidates"] == 0


def test_a_refused_import_leaves_no_session_file():
    envlab("import", folder(LAKE), "--db=s.duckdb", "--candidates", code=2)
    assert not list(Path().glob("s.duckdb*"))


def test_every_arm_gets_the_task_of_an_approved_stack():
    with learning_session('tasks.ids=["train-1"]') as session:
        session.add(NEAR)
        evolve(session)
        stacks = {row["name"]: row["stacks"] for row in session.db.rows("FROM arms")}
    assert NEAR.hash in stacks["harnessed"] and LAKE.hash in stacks["original"]


def test_two_approved_candidates_of_one_task_are_both_learned_from():
    with learning_session("tasks.limit=1") as session:
        session.run(None)
        mine = session.review.submit(1, HOPELESS, "Mine.")
        session.run(None)
        session.review.decide_all([1, mine], Decision(True), override=True)
        evolve(session)
        [stacks] = session.db.values("SELECT stacks FROM arms WHERE name = 'harnessed'")
    assert len(stacks) == 2 and HOPELESS.hash in stacks


def test_a_card_says_what_a_stage_gives_away_and_how_a_random_policy_does():
    with lake_session("tasks.rig=false") as session:
        session.add([NEAR, NEARER, LAKE.wrap(stage(*do("right", "left", "right"))), HOPELESS])
        session.run(None)
        reports = [store.cards.get(session.db, n).report for n in (1, 2, 3, 4)]
    assert [report.given for report in reports] == [(4, 6), (5, 6), (1, 6), None]
    assert reports[3].random.wins == 0 < reports[0].random.wins < reports[1].random.wins
    card = envlab("review", "lake.duckdb", "id:2", "--cards")
    assert (
        "Gives away: 5 of the solution's 6 steps" in card and "Starts at: Row 2, column 3" in card
    )


def test_review_filters_sorts_and_decides_in_bulk_with_one_undo():
    with lake_session() as session:
        session.add(HOPELESS)
        session.run(None)

    def review(*words, code=0):
        return envlab("review", "lake.duckdb", *words, "--json", code=code)

    given = [row["given"] for row in review("state:waiting", "--sort=given")]
    assert len(given) == 3 and given == sorted(given, reverse=True)
    assert [row["id"] for row in review("verdict:too_hard", "action_budget")] == [1]
    assert "state:" in review("stat:waiting", code=2)
    assert review("id:1", "--approve", code=1) == {"approved": []}
    assert review("id:1", "--approve", "--override") == {"approved": [1]}
    assert review("--approve") == {"approved": [2, 3, 4]}
    assert review("--undo") == {"undone": [2, 3, 4]}
    assert [row["id"] for row in review("state:approved")] == [1]


def test_a_bulk_decision_is_all_or_nothing():
    with lake_session() as session:
        session.add(HOPELESS)
        session.run(None)
        with pytest.raises(InputError, match="override"):
            session.review.decide_all([2, 1, 3], Decision(True), override=False)
        assert session.summary()["approved"] == 0


def test_a_stage_is_edited_as_lines_and_an_awkward_action_survives():
    tools = [Tool("do", "", (Parameter("text"),))]
    plain, awkward = do("go to shelf 1"), do("two\nlines", "# no comment", " padded", "do it", "")
    stack = LAKE.wrap(Stage(actions=(*plain, *awkward, Action("gone")), recap=False))
    suffix, text = editing.as_text(stack.components[0], tools)
    assert (suffix, text.split("\n")[1]) == (".txt", "go to shelf 1")
    assert editing.edited(stack, text, tools) == stack
    assert editing.edited(stack, "\n look \n\n# why\nopen it\n", tools).components[
        0
    ].actions == tuple(do("look", "open it"))
    with pytest.raises(InputError, match=r"Line 2 is no action\. There is no tool 'jump'"):
        editing.edited(stack, 'look\n{"name": "jump"}', tools)


def test_make_env_takes_a_list_or_a_folder():
    for source in (folder(NEAR, NEARER), [NEAR, "mine/1.json"]):
        with make_env(source, recipe=lake_recipe()) as env:
            assert {env.reset(seed=n)[1]["stack"] for n in range(12)} == {NEAR.hash, NEARER.hash}
    with pytest.raises(InputError, match="No stack"):
        make_env([])
