"""The model designer, with a scripted model. UPDATE_GOLDEN=1 rewrites the golden prompts."""

from pathlib import Path

import pytest

from envlab import Action, Chain, Contract, Decision, Stage, contract, store
from envlab.store.iterations import NewIteration
from tests.loop.test_rigger import perfect
from tests.support import HAND, Scripted, assert_golden, do, hook, one_row, scripted_session

ONE = "tasks.limit=1"
BLOCKING = (
    "```python\n"
    + hook(
        "filter_action", "import random\nreturn Blocked('no') if random.random() < 0.1 else action"
    ).source
)


def written(session):
    rows = session.db.rows("FROM candidates ORDER BY id")
    return [(row, store.stacks.load(session.db, row["stack"]).components) for row in rows]


def transcript(session):
    """Each conversation at its longest: every earlier prompt is the start of a later one."""
    calls = [
        f"{c['prompt']}\n[assistant]\n{c['reply']}"
        for c in session.db.rows("FROM calls ORDER BY id")
    ]
    return "\n\n=====\n\n".join(
        c for c in calls if not any(o != c and o.startswith(c) for o in calls)
    )


def test_it_names_a_weakness_with_steps_that_exist_and_writes_a_stage():
    model = Scripted("The agent wanders off. And then")
    with scripted_session(model, ONE) as session:
        session.run(
            lambda card: Decision(reason="Start further back.") if card["attempt"] == 1 else None
        )
        [diagnosis] = session.db.rows("FROM diagnoses")
        assert diagnosis["text"] == "The agent wanders off."
        for episode, step in diagnosis["cites"]:
            assert session.db.rows("FROM steps WHERE episode = ? AND n = ?", episode, step)
        assert isinstance(written(session)[0][1][0], Stage)
        assert "The user rejected it: Start further back." in transcript(session)
        assert_golden("prefix.txt", transcript(session))


def test_free_python_is_repaired_from_the_checkers_message():
    model = Scripted(
        "```python\ndef filter_actoin(action, env_state):\n    return action", BLOCKING
    )
    with scripted_session(
        model, ONE, 'designer.ways=["python"]', "rigger.attempts=1", policy=perfect
    ) as session:
        session.run(None)
        [(row, [rule])] = written(session)
        assert "Blocked" in rule.source and row["rollouts"] > 0
        assert_golden("python.txt", transcript(session))


def test_a_reply_that_cannot_be_read_is_never_an_acceptance():
    model = Scripted(*["```python\nREJECT, I would say ACCEPT"] * 3)
    with scripted_session(
        model, ONE, 'designer.ways=["python"]', "rigger.attempts=1", policy=perfect
    ) as session:
        assert session.run()["accepted"] == 0
        assert [(row["verdict"], row["rollouts"]) for row, _ in written(session)] == [("syntax", 0)]


def test_a_library_contract_is_tuned_by_search_and_can_be_reused():
    model = Scripted("flaky_tools", '{"rate": 0.85}', "reuse")
    changes = (
        'tasks.ids=["train-0", "train-3"]',
        'designer.ways=["library", "reuse"]',
        "tasks.max_steps=10",
        "designer.avoid_chance=false",
    )

    def patient(turn):
        return (
            perfect(turn)
            if turn.task == "train-0"
            else do(
                "right"
                if ("right: ice" in turn.observation and "Row 3" in turn.observation)
                or "right: goal" in turn.observation
                else "down"
            )[0]
        )

    with scripted_session(model, *changes, policy=patient) as session:
        session.run()
        (row, [rule]), (second, components) = written(session)[:2]
        assert (row["verdict"], row["attempt"], rule.name) == ("accept", 1, "flaky_tools")
        assert len(row["trials"]) > 1 and rule.params["rate"] < 0.85
        assert (second["way"], components[-1].name) == ("reuse", "flaky_tools")
        assert_golden("library.txt", transcript(session))


def test_random_contracts_are_offered_only_after_another_has_been_tried():
    changes = 'designer.ways=["library"]', "rigger.attempts=2"
    with scripted_session(model := Scripted(), ONE, *changes, policy=perfect) as session:
        session.run()
    first, second = (r.choices for r in model.requests if "block_action" in r.choices)
    assert "flaky_tools" not in first and "flaky_tools" in second


def test_under_aimed_it_writes_an_antidote():
    model = Scripted("The agent wanders off.", "If you are lost, go down.")
    with scripted_session(model, ONE, "rigger.objective=aimed", "rigger.attempts=1") as session:
        session.run(None)
        assert store.candidates.get(session.db, 1).aim.antidote == "If you are lost, go down."


def test_a_stage_that_is_too_easy_is_combined_with_a_contract_that_would_bite():
    def last_step_only(turn):
        return do("down" if "down: goal" in turn.observation else "up")[0]

    model = Scripted("prefix", "library", "flaky_tools")
    with scripted_session(
        model, ONE, "designer.avoid_chance=false", policy=last_step_only
    ) as session:
        session.run()
        row, components = written(session)[1]
    assert [type(c) for c in components] == [Stage, Contract] and row["verdict"] == "accept"
    menu = next(r.choices for r in model.requests if "flaky_tools" in r.choices)
    assert "drop_observations" not in menu  # nothing is observed before the winning step


def test_an_approved_contract_is_offered_for_reuse_once():
    changes = 'tasks.ids=["train-0"]', 'designer.ways=["reuse"]', "tasks.max_steps=30"
    with scripted_session(Scripted(), *changes, policy=perfect) as session:
        session.resume()
        [other] = session.review.begin(NewIteration(base=HAND, kind=""))
        number = session.review.submit(other, HAND.wrap(contract("vague_errors")), "")
        session.db.update("candidate", number, verdict="accept")
        session.review.approve(number)
        session.run(wanted=lambda iteration: iteration == 1)
        assert [row["way"] for row, _ in written(session)] == ["manual", "reuse"]


def test_it_can_play_a_stage_in_a_scratch_copy():
    model = Scripted("right", "right", "done")
    with scripted_session(model, ONE, 'designer.ways=["explore"]', "rigger.attempts=1") as session:
        session.run(None)
        [(row, _)] = written(session)
        [stage] = store.stacks.load(session.db, row["variants"][row["first"]]).components
        assert stage == Stage(actions=do("right", "right"), origin="designer")
        assert_golden("explore.txt", transcript(session))


def test_a_stage_that_is_written_freely_cannot_use_a_tool_that_ends_the_episode():
    Path("data/transformed").mkdir(parents=True)
    Path("data/transformed/a.txt").write_text("five\n")
    Path("data/q.csv").write_text("uid,question,answer,source_files\nQ1,How many?,5,a.txt\n")
    changes = "benchmark.name=officeqa", "benchmark.data=data", 'designer.ways=["explore"]'
    model, plain = Scripted(), ("rigger.attempts=1", "rigger.use_solutions=false")
    wrong = Action("answer", {"text": "4"})
    with scripted_session(model, *changes, *plain, policy=lambda turn: wrong) as session:
        session.run(None)
    calls = next(r.schema["anyOf"] for r in model.requests if "kwargs" in str(r.schema))
    assert [call["properties"]["name"]["const"] for call in calls] == ["glob", "read", "grep"]


def test_it_can_chain_into_a_training_task_of_another_benchmark():
    changes = ONE, 'designer.ways=["chain"]', "rigger.attempts=1", 'chained=[{name = "taxi"}]'
    with scripted_session(Scripted(), *changes, policy=perfect) as session:
        session.run(None)
        [(_, [chain])] = written(session)
    assert isinstance(chain, Chain) and (chain.next.benchmark, chain.next.task[:5]) == (
        "taxi",
        "train",
    )


def test_the_users_own_weakness_reaches_the_designer():
    changes = ONE, "rigger.objective=weakness", "rigger.weakness=It ignores holes."
    with scripted_session(Scripted(), *changes) as session:
        session.run()
        assert "train this weakness: It ignores holes." in transcript(session)
        assert one_row(session.db, "FROM diagnoses")["weakness"] == "It ignores holes."


@pytest.mark.parametrize(
    ("context", "way"), [(1024, "library"), (1500, "python"), (1024, "explore")]
)
def test_every_prompt_fits_the_context(context, way):
    model = Scripted()
    changes = (
        ONE,
        "tasks.max_steps=60",
        f"designer.context={context}",
        f'designer.ways=["{way}"]',
    )
    with scripted_session(model, *changes, policy=lambda turn: do("up " * 2000)[0]) as session:
        session.run()
    assert len(model.requests) > 8
    for request in model.requests:
        assert (
            sum(model.count(m["content"]) + 8 for m in request.prompt) + request.max_tokens
            <= context
        )
