import itertools
import threading
from pathlib import Path

import duckdb
import pytest

from envlab import Decision, InputError, Session, Stack, contract, store
from envlab.core.errors import ComponentError
from envlab.core.records import Task
from envlab.harness.game import play
from envlab.loop import validation
from envlab.loop.review import auto
from envlab.rollout.job import Job
from envlab.scoring.weaknesses import findings
from envlab.session.jobs import RiggerJobs
from envlab.store import Links, Purpose, Rollout, Verdict
from envlab.store.iterations import NewIteration
from tests.support import CROSSING, LAKE, do, hook, lake_session, one_row, skater


def column(session, sql):
    return [next(iter(row.values())) for row in session.db.rows(sql)]


def test_findings_cite_the_steps_that_show_them(benchmarks):
    played = [CROSSING, do("right", "up", "up", "up"), do("jump", "hop", "down")]
    episodes = {n: play(LAKE, actions, benchmarks) for n, actions in enumerate(played, 1)}
    assert {finding.weakness: finding.cites for finding in findings(episodes)} == {
        "loops": ((2, 4),),
        "no_effect": ((2, 2), (3, 1)),
        "no_recovery": ((3, 2),),
        "stops_early": ((3, 3),),
        "out_of_steps": ((2, 4),),
        "wrong_turn": ((2, 2), (3, 1)),
        "unchallenged": ((1, 6),),
    }


def test_an_iteration_can_stop_and_go_on_at_every_phase():
    phases = []
    for _ in range(4):
        with lake_session("tasks.limit=1") as session:
            session.jobs.advance(1)
            phases += column(session, "SELECT phase FROM iterations")
    assert phases == ["diagnose", "write", "validate", "review"]
    with lake_session("tasks.limit=1") as session:
        summary = session.run()
        stepped = session.db.rows("SELECT seed, stack, outcome FROM episodes ORDER BY ALL")
    with lake_session("tasks.limit=1", path="whole.duckdb") as session:
        session.run()
        assert session.db.rows("SELECT seed, stack, outcome FROM episodes ORDER BY ALL") == stepped
    assert (summary["approved"], summary["done"]) == (1, 1)


def test_validation_uses_fresh_rollouts_and_records_the_solution_as_such():
    with lake_session() as session:
        session.run()
        seeds = column(session, "SELECT seed FROM episodes")
        assert len(seeds) == len(set(seeds))
        assert set(column(session, "SELECT purpose FROM episodes")) == {"baseline", "validation"}
        on_bare = "SELECT id FROM episodes WHERE stack IN (SELECT base FROM iterations)"
        assert column(session, f"{on_bare} AND purpose = 'validation'") == []
        origins = "SELECT DISTINCT body->>'$.components[0].origin' FROM stacks"
        assert "solution" in column(session, origins)
    with lake_session("rigger.use_solutions=false", path="own.duckdb") as session:
        session.run()
        assert "solution" not in column(session, origins)
        assert "the designer has nothing to try" in column(session, "SELECT closed FROM iterations")


def test_hopeless_candidates_are_rejected_and_revisions_end_at_five():
    with lake_session(
        "designer.kind=random", "tasks.limit=1", "rigger.attempts=5", policy=lambda t: do("up")[0]
    ) as s:
        summary = s.run()
        assert column(s, "SELECT attempt FROM candidates ORDER BY id") == [1, 2, 3, 4, 5]
        assert "too_hard" in column(s, "SELECT verdict FROM candidates")
    assert (summary["accepted"], summary["done"]) == (0, 1)


def perfect(turn):
    return do("down" if "column 3" in turn.observation else "right")[0]


def test_an_easy_task_is_made_harder_and_a_trivial_stack_is_not_accepted():
    with lake_session(
        "designer.kind=random",
        "tasks.limit=1",
        "seed=3",
        "rigger.attempts=5",
        "tasks.max_steps=20",
        policy=perfect,
    ) as session:
        session.run()
        trials = [t for row in session.db.rows("FROM candidates") for t in row["trials"]]
        assert column(session, "SELECT baseline FROM iterations") == ["too_easy"]
    accepted = [t for t in trials if t["verdict"] == "accept"]
    always_won = [t for t in trials if t["n"] and t["wins"] == t["n"]]
    assert accepted and all(0 < t["wins"] < t["n"] for t in accepted)
    assert always_won and {t["verdict"] for t in always_won} == {"too_easy"}


def test_a_task_that_meets_the_objective_is_skipped():
    turns = itertools.count()

    def every_other(turn):
        return do("down")[0] if not turn.history and next(turns) % 2 else perfect(turn)

    with lake_session("tasks.limit=1", policy=every_other) as session:
        assert session.run()["candidates"] == 0
        assert column(session, "SELECT closed FROM iterations") == ["meets the objective as it is"]


def test_an_error_is_not_a_loss_and_a_failing_model_parks_the_task():
    def broken(turn):
        if not Path("mended").exists():
            raise RuntimeError("no luck")
        return skater(turn)

    with lake_session("tasks.limit=1", policy=broken) as session:
        [failed] = session.run()["failed"]
        assert "The model failed" in failed["error"] and "no luck" in failed["error"]
        assert set(column(session, "SELECT (outcome, error_source) FROM episodes")) == {
            ("error", "model")
        }
        assert store.overview.rates(session.db)[0].before.n == 0
        Path("mended").touch()
        session.retry()
        assert session.run()["approved"] == 1


def test_a_win_that_fails_the_audit_is_no_acceptance(monkeypatch):
    monkeypatch.setattr(validation, "wins_bare", lambda episode, source: False)
    with lake_session("tasks.limit=1") as session:
        assert session.run()["accepted"] == 0
        assert "audit_failed" in column(session, "SELECT verdict FROM candidates")


def test_held_out_tasks_stay_held_out(benchmarks):
    for change in ("tasks.split=test", 'tasks.ids=["test-1"]'):
        with pytest.raises(InputError, match="held out"):
            lake_session(change)
    assert not Path("lake.duckdb").exists()
    with lake_session() as session, pytest.raises(duckdb.ConstraintException):
        store.episodes.save(
            session.db, Rollout(play(LAKE, [], benchmarks)), Task("t", "test", True), "baseline"
        )


def test_the_verdict_never_decides_by_itself():
    with lake_session() as session:
        assert session.run(None)["waiting"] == 3
        assert session.run(lambda card: None)["approved"] == 0
        session.run(lambda card: Decision(reason="no") if card["id"] == 1 else None)
        assert one_row(session.db, "FROM candidates WHERE id = 1")["decision"] == "rejected"


def test_decisions_overrides_and_undo():
    with lake_session("tasks.limit=1") as session:
        session.run(None)
        review = session.review
        trivial = review.submit(
            1, LAKE.wrap(hook("filter_observation", "return Observation('x')")), "mine"
        )
        broken = review.submit(1, LAKE.wrap(hook("filter_action", "pass")), "mine")
        session.run(None)
        with pytest.raises(InputError, match="override"):
            review.approve(trivial)
        with pytest.raises(InputError, match="cannot be approved"):
            review.approve(broken, override=True)
        review.approve(trivial, override=True)
        assert column(session, "SELECT override FROM candidates ORDER BY id") == [
            False,
            True,
            False,
        ]
        assert column(session, "SELECT phase FROM iterations") == ["done"]
        review.undo(trivial)
        assert column(session, "SELECT phase FROM iterations") == ["review"]
        assert column(session, "SELECT decision FROM decisions ORDER BY id") == ["approved", None]


def test_a_later_round_builds_on_the_approved_stack():
    with lake_session("tasks.limit=1", "rigger.rounds=2") as session:
        session.run()
        [approved] = column(session, "SELECT stack FROM candidates WHERE decision = 'approved'")
        assert column(session, "SELECT base FROM iterations ORDER BY round") == [
            LAKE.hash,
            approved,
        ]


def test_a_baseline_is_reused_only_for_the_same_policy():
    with lake_session("tasks.limit=1") as session:
        session.jobs.advance(1)
        before = session.summary()["episodes"]
        session.jobs.advance(*session.review.begin(NewIteration(base=LAKE, kind="")))
        assert session.summary()["episodes"] == before > 0
        assert (
            column(session, "SELECT phase FROM iterations WHERE task = 'train-0' ORDER BY id")[-1]
            == "diagnose"
        )
    with lake_session("tasks.limit=1", policy=perfect) as session:
        with pytest.warns(UserWarning, match="the policy"):
            session.resume()
        session.jobs.advance(*session.review.begin(NewIteration(base=LAKE, kind="")))
        assert column(session, "SELECT outdated FROM episodes ORDER BY id") == (
            [True] * before + [False] * 4
        )


def test_tasks_can_be_rigged_side_by_side():
    with lake_session() as one, lake_session("rigger.parallel_tasks=3", path="b.duckdb") as three:
        one.run(), three.run()
        sql = "SELECT task, stack, verdict, wins FROM candidates ORDER BY ALL"
        assert one.db.rows(sql) == three.db.rows(sql) != []


def test_cancelling_one_job_leaves_the_others_running():
    together, cancelled = threading.Barrier(3, timeout=60), threading.Event()
    running, reported = [], []

    def prepare(iteration, job):
        step = session.jobs.prepare(iteration, job)

        def after_the_cancel():
            if together.wait() == 0:
                running.extend(jobs.active)
                jobs.cancel(2)
                cancelled.set()
            assert cancelled.wait(60)
            step()

        return step if cancelled.is_set() else after_the_cancel

    with lake_session() as session:
        session.resume()
        jobs = RiggerJobs(session.db, session.review, prepare, width=lambda: 3)
        jobs.run(auto, lambda n: n != 2 or not cancelled.is_set(), reported.append)
        phases = column(session, "SELECT phase FROM iterations ORDER BY id")
        assert column(session, "SELECT count(*) FROM episodes WHERE iteration = 2") == [0]
    assert (running, phases) == ([1, 2, 3], ["done", "observe", "done"])
    assert {iteration.id for iteration in reported} == {1, 3}


def test_an_approver_gets_the_candidates_columns_and_its_stack():
    cards = []
    with lake_session("tasks.limit=1") as session:
        session.run(cards.append)
        [row] = session.db.query("FROM candidates")
        stack = store.stacks.load(session.db, row["stack"])
    [card] = cards
    assert set(row) <= set(card) and Stack(**card["body"]) == stack
    plain = ("id", "task", "round", "way", "verdict", "wins", "rollouts", "variants", "decision")
    assert [card[key] for key in plain] == [row[key] for key in plain]


def test_cancelling_keeps_the_finished_episodes():
    def impatient(turn):
        if session.summary()["episodes"] == 2:
            stopped.append(session.jobs.cancel())
        return skater(turn)

    stopped = []
    with lake_session(policy=impatient) as session:
        session.run(wanted=lambda iteration: not stopped)
        assert column(session, "SELECT count(*) FROM episodes") == [2]
        assert column(session, "SELECT DISTINCT phase FROM iterations") == ["observe"]


def test_the_record_is_whole(benchmarks):
    odd = hook(
        "filter_observation", "return Observation(observation.text + ' [/] \\x00 é', {'k': [1]})"
    )
    with lake_session("tasks.limit=1") as session:
        session.run(None)
        session.review.submit(1, stack := LAKE.wrap(odd), "")
        session.run(None)
        row = one_row(session.db, "FROM episodes WHERE stack = ?", stack.hash)
        stored = store.episodes.load(session.db, row["id"])
        assert stored == play(stack, stored.sent, benchmarks, seed=row["seed"], max_steps=6)
        assert store.stacks.load(session.db, row["stack"]) == stack


def test_resuming_with_another_recipe_is_refused():
    lake_session().close()
    with pytest.raises(InputError, match=r"another policy\.temperature"):
        lake_session("policy.temperature=0.5")
    lake_session("policy.threads=1").close()
    with Session("lake.duckdb") as session:
        assert session.recipe.policy.threads == 1


def test_undoing_and_approving_again_brings_the_next_round_back():
    with lake_session("tasks.limit=1", "rigger.rounds=2") as session:
        session.run(None)
        session.review.approve(1), session.review.undo(1), session.review.approve(1)
        assert column(session, "SELECT phase FROM iterations ORDER BY id") == [
            "done",
            "done",
            "observe",
        ]


def test_a_crash_in_a_rollout_is_kept_with_its_action_and_is_not_forgotten_on_resume():
    stack = LAKE.wrap(hook("filter_action", "return 1 / 0"))
    with lake_session(policy=perfect) as session:
        for judge in (lambda results: 1, lambda results: Verdict.ACCEPT):
            with pytest.raises(ComponentError, match="ZeroDivision"):
                session.sampler(Job()).sample(
                    stack, judge, Purpose.VALIDATION, Links(iteration=1, candidate=1)
                )
        assert session.db.rows("SELECT action, ran, reply FROM steps") == [
            {"action": "right", "ran": None, "reply": "right"}
        ]


def test_every_played_episode_gives_a_finding(benchmarks):
    [finding] = findings(
        {
            1: play(
                LAKE.wrap(contract("block_action", word="right", times=1)),
                do("right") + CROSSING,
                benchmarks,
            )
        }
    )
    assert finding.weakness == "recovers"


def test_a_new_policy_is_observed_before_it_is_diagnosed():
    with lake_session("tasks.limit=1") as session:
        session.jobs.advance(1)
    with lake_session("tasks.limit=1", policy=lambda turn: do("up")[0]) as session:
        assert session.run()["done"] == 1
        assert column(session, "SELECT weakness FROM diagnoses") == ["loops"]
