"""The arms on held-out tasks, with a scripted policy and learner."""

import pytest

from envlab import InputError, store
from envlab.core.errors import Cancelled
from envlab.scoring.results import disagreements
from tests.learning import evolve, gap, learning_session, lessons_of, planted, pupil
from tests.support import LAKE, do, envlab, hook, one_row


def test_a_planted_effect_is_found_on_equal_budgets_tasks_and_seeds():
    with learning_session("eval.limit=30", "eval.seeds=3", *planted("harnessed")) as session:
        found = evolve(session)
        rows = session.db.rows(
            """SELECT DISTINCT list((e.task, e.seed) ORDER BY e.task, e.seed)
               FROM scores JOIN episodes e ON e.id = episode GROUP BY arm"""
        )
        stacks = session.db.rows("SELECT DISTINCT stack FROM episodes WHERE held_out")
        rigged = one_row(session.db, "SELECT count(*) AS n FROM episodes WHERE iteration > 0")["n"]
        bodies = session.db.rows(
            "FROM stacks WHERE list_contains(?, hash)", [s["stack"] for s in stacks]
        )
    effect = gap(found, "harnessed", "original")
    assert effect.finding == "better" and effect.success_low > 0.1
    assert gap(found, "original", "none").success == 0
    assert len(rows) == 1
    assert len(bodies) == 30 and not any(row["body"]["components"] for row in bodies)
    arms = found.arms
    assert (arms["harnessed"].rigging, arms["original"].rigging) == (rigged, 0)
    assert arms["harnessed"].training + rigged == arms["original"].training == rigged + 12
    lessons = {lesson.arm: lesson for lesson in lessons_of(session)}
    assert all(sum(lesson.quotas) == lesson.budget for lesson in lessons_of(session))
    assert not any(stack.components for stack in lessons["original"].stacks)
    helped = {stack.task for stack in lessons["harnessed"].stacks if "(solution)" in str(stack)}
    assert {stack.task for stack in lessons["solutions"].stacks} == helped != set()


def test_without_known_solutions_there_is_no_arm_for_them():
    with learning_session("rigger.use_solutions=false") as session:
        assert list(evolve(session).arms) == ["none", "original", "harnessed"]


def test_a_stopped_comparison_goes_on_and_plays_nothing_twice():
    turns = 0

    def tiring(turn):
        nonlocal turns
        turns += turn.task.startswith("test")
        if turns == 40:
            raise KeyboardInterrupt
        return pupil(turn)

    tiring.__qualname__ = "pupil"
    with learning_session(policy=tiring) as session, pytest.raises((KeyboardInterrupt, Cancelled)):
        evolve(session)
    with learning_session() as session:
        assert not session.db.rows("FROM scores")  # half a comparison is never shown
        resumed = evolve(session)
        count = session.summary()["episodes"]
        assert evolve(session) == resumed and session.summary()["episodes"] == count
    with learning_session(path="whole.duckdb") as session:
        assert evolve(session) == resumed and session.summary()["episodes"] == count


def test_other_settings_are_scored_without_rigging_again():
    with learning_session() as session:
        evolve(session)
        rigged = session.db.rows("FROM candidates ORDER BY id")
    with learning_session("skills.top=2", "eval.limit=4") as session:
        assert evolve(session).arms["harnessed"].tasks == 4
        assert session.db.rows("FROM candidates ORDER BY id") == rigged


def test_held_out_tasks_can_have_a_step_limit_of_their_own():
    for limit in (2, 3):
        with learning_session("tasks.limit=1", f"eval.max_steps={limit}") as session:
            evolve(session)
            assert session.db.values("SELECT max(length) FROM scores") == [limit]
            assert session.db.values("SELECT max(length) FROM episodes") == [6]


def test_a_control_is_rigged_beside_the_designer_and_never_approved():
    with learning_session('eval.arms=["harnessed", "random", "original"]') as session:
        arms = evolve(session).arms
        controls = session.db.rows("FROM candidates WHERE control IS NOT NULL")
        assert controls and {row["author"] for row in controls} == {"random"}
        assert not any(row["decision"] for row in controls) and not session.summary()["waiting"]
        with pytest.raises(InputError, match="random control"):
            session.review.approve(controls[0]["id"], override=True)
    spent = {name: arm.rigging + arm.training for name, arm in arms.items()}
    assert spent["harnessed"] == spent["original"] >= spent["random"] > 0


def test_disagreements_lead_to_a_win_and_a_loss_of_one_seed():
    with learning_session(*planted("harnessed")) as session:
        evolve(session)
        [first, *_] = disagreements(session.db, "harnessed", "none")
        win, loss = (one_row(session.db, "FROM episodes WHERE id = ?", n) for n in first.episodes)
    assert first.wins[0] > first.wins[1]
    assert win["outcome"] == "won" != loss["outcome"] and win["seed"] == loss["seed"]


def test_evolve_diagnoses_the_improved_policy_and_retires_what_it_has_mastered():
    with learning_session("tasks.limit=6", "learn.chains=2", *planted("harnessed")) as session:
        found = evolve(session, 3)
        rows = session.db.rows("FROM iterations ORDER BY id")
        assert (
            evolve(session, 3) == found and session.db.rows("FROM iterations ORDER BY id") == rows
        )
    assert [c.round for c in found.curves if c.arm == "harnessed"] == [1, 2, 3]
    policies = [{r["policy"] for r in rows if r["round"] == n and r["policy"]} for n in (1, 2)]
    assert policies[0].isdisjoint(policies[1])
    mastered = [row for row in rows if row["closed"] == "mastered" and row["round"] == 2]
    taught = {one.round: one for one in lessons_of(session) if one.arm == "harnessed"}
    assert mastered and not {r["base"] for r in mastered} & {s.hash for s in taught[2].stacks}
    assert {r["task"] for r in rows if r["round"] == 3} == {r["task"] for r in rows}
    assert taught[2].before.skills and not taught[1].before.skills
    assert any(len(list(stack.walk())) == 2 for stack in taught[1].stacks)
    assert len(set(taught[1].weights)) > 1 and max(taught[1].weights) <= 0.25


def test_a_stack_that_is_not_mastered_is_built_on():
    with learning_session(*planted()) as session:
        evolve(session, 2)
        sql = "FROM iterations WHERE round = 2 AND base IN (SELECT stack FROM candidates"
        assert session.db.rows(f"{sql} WHERE decision = 'approved') AND closed <> 'mastered'")


@pytest.mark.parametrize(
    ("change", "rounds", "said"),
    [
        ("eval.split=train", 1, "is for training"),
        ("eval.split=nowhere", 1, "has no split"),
        ("rigger.rounds=2", 2, "makes its own rounds"),
        ('eval.arms=["none"]', 2, "needs harnessed"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_rollout(change, rounds, said):
    def unasked(turn):
        pytest.fail("the policy has played")

    with pytest.raises(InputError, match=said), learning_session(change, policy=unasked) as session:
        evolve(session, rounds)


def test_eval_approves_nothing_that_was_left_for_a_person():
    with learning_session() as session:
        session.run(None)
    assert "wait for your review (3)" in envlab("eval", "lake.duckdb", code=2)


def test_an_arm_that_has_learned_nothing_still_plays_its_whole_budget_each_round():
    def hopeless(turn):
        return do("up")[0]

    with learning_session("tasks.limit=1", "eval.limit=1", policy=hopeless) as session:
        spent = evolve(session, 2).arms["original"].training
        assert len(session.db.rows("FROM episodes WHERE purpose = 'training'")) == spent


def test_a_contract_that_fails_in_training_costs_its_stack_and_no_more():
    failing = hook("filter_action", "return 1 / 0")
    with learning_session("tasks.limit=2", "eval.limit=1") as session:
        session.run()
        session.db.update("candidate", 1, stack=store.stacks.save(session.db, LAKE.wrap(failing)))
        assert evolve(session, 2).arms["harnessed"].skills
