"""Any order of running, deciding, undoing, killing and resuming leaves a sound record."""

import multiprocessing
import os
import signal
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from envlab import InputError, store
from tests.learning import evolve, learning_session
from tests.support import hook

LOUD = hook("filter_observation", "return Observation(observation.text + '!')")
APPROVED = "(SELECT stack FROM candidates WHERE decision = 'approved')"
WRAPPED = "(SELECT hash FROM stacks WHERE json_array_length(body->'components') > 0)"
WITHDRAWN = "(SELECT id FROM iterations WHERE closed = 'its base was withdrawn')"
NEVER = {
    "an episode lacks steps": """FROM episodes
        WHERE length <> (SELECT count(DISTINCT n) FROM steps WHERE episode = id)""",
    "a step lacks its episode": "FROM steps WHERE episode NOT IN (SELECT id FROM episodes)",
    "an episode lacks its stack": "FROM episodes WHERE stack NOT IN (SELECT hash FROM stacks)",
    "an id is used twice": "SELECT id FROM episodes GROUP BY id HAVING count(*) > 1",
    "a rollout is played twice": """SELECT stack, policy, seed FROM episodes
        GROUP BY ALL HAVING count(*) > 1""",
    "a decision precedes its verdict": """FROM candidates
        WHERE decision = 'approved' AND verdict IS NULL""",
    "a withdrawn iteration has an approval": f"""FROM candidates
        WHERE decision = 'approved' AND iteration IN {WITHDRAWN}""",
    "work rests on an unapproved stack": f"""FROM iterations
        WHERE id NOT IN {WITHDRAWN} AND base IN {WRAPPED} AND base NOT IN {APPROVED}""",
    "a skill rests on an unapproved stack": f"""FROM skill
        WHERE NOT stale AND stack IN {WRAPPED} AND stack NOT IN {APPROVED}""",
    "an arm rests on an unapproved stack": f"""
        FROM (SELECT unnest(stacks::VARCHAR[]) AS stack FROM arms)
        WHERE stack IN {WRAPPED} AND stack NOT IN {APPROVED}""",
    "a round is scored in part": "SELECT arm, round FROM scores GROUP BY ALL HAVING count(*) <> 2",
}
KEPT = [
    "SELECT id, stack, seed, outcome FROM episodes ORDER BY id",
    "SELECT id, candidate, decision FROM decisions ORDER BY id",
]
NAMES, SEEN = count(), set()


def opened(path, depth):
    changes = "tasks.limit=2", "eval.limit=2", "learn.rollouts=2", f"rigger.rounds={depth}"
    return learning_session(*changes, path=path)


def work(session):
    evolve(session, 2) if session.recipe.rigger.rounds == 1 else session.run()


def die(folder, path, depth, writes):
    """Works on the session, and is killed just before it would commit once more."""
    os.chdir(folder)
    with opened(path, depth) as session:
        transaction, left = session.db.transaction, count(writes, -1)

        @contextmanager
        def fatal():
            with transaction():
                yield
                if next(left) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)

        session.db.transaction = fatal
        work(session)


class Lab(RuleBasedStateMachine):
    session = None

    @initialize(depth=st.sampled_from([1, 2]))
    def begin(self, depth):
        self.path, self.depth = f"{next(NAMES)}.duckdb", depth
        self.session, self.kept = opened(self.path, depth), [[] for _ in KEPT]
        self.session.run(None)

    def teardown(self):
        if self.session:
            self.session.close()

    def decisions(self):
        return {row["id"]: row["decision"] for row in self.session.db.rows("FROM candidates")}

    def pick(self, choice, decided):
        fitting = sorted(n for n, made in self.decisions().items() if bool(made) == decided)
        return fitting[choice % len(fitting)]

    @rule()
    def do_one_phase(self):
        for iteration in store.iterations.ready(self.session.db)[:1]:
            self.session.jobs.advance(iteration.id)

    @rule()
    def run_to_the_end(self):
        work(self.session)
        summary = self.session.summary()
        assert (summary["waiting"], summary["failed"]) == (0, [])

    @precondition(lambda self: None in self.decisions().values())
    @rule(choice=st.integers(0, 9), approve=st.booleans())
    def decide(self, choice, approve):
        number, review = self.pick(choice, decided=False), self.session.review
        expected = self.decisions()
        with suppress(InputError):  # it is not judged, not accepted or withdrawn
            review.approve(number) if approve else review.reject(number)
            expected[number] = "approved" if approve else "rejected"
            SEEN.add(expected[number])
        assert self.decisions() == expected

    @precondition(lambda self: any(self.decisions().values()))
    @rule(choice=st.integers(0, 9))
    def undo(self, choice):
        number, before = self.pick(choice, decided=True), self.decisions()
        arms = len(self.session.db.rows("FROM arms"))
        try:
            self.session.review.undo(number)
        except InputError:
            assert self.decisions() == before
            return
        changed = {n: made for n, made in self.decisions().items() if made != before[n]}
        assert min(changed) == number and set(changed.values()) == {None}
        SEEN.add("later approvals undone" if len(changed) > 1 else "undone")
        if len(self.session.db.rows("FROM arms")) < arms:
            SEEN.add("scores undone")

    @rule(choice=st.integers(0, 9))
    def approve_a_candidate_of_ones_own(self, choice):
        db, review = self.session.db, self.session.review
        own = (every := store.iterations.every(db))[choice % len(every)]
        with suppress(InputError):  # it is withdrawn
            number = review.submit(own.id, store.stacks.load(db, own.base).wrap(LOUD), "Mine.")
            self.session.run(None)
            review.approve(number, override=True)

    @rule(writes=st.integers(0, 150))
    def kill_and_resume(self, writes):
        decided = {n: made for n, made in self.decisions().items() if made}
        self.session.close()
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "envlab.adapters.frozenlake.adapter"])
        process = context.Process(target=die, args=(Path.cwd(), self.path, self.depth, writes))
        process.start()
        process.join()
        self.session = opened(self.path, self.depth)
        assert process.exitcode in (0, -signal.SIGKILL)
        assert decided.items() <= self.decisions().items()
        SEEN.add("killed" if process.exitcode else "finished")

    @invariant()
    def the_record_is_sound(self):
        assert [fault for fault, sql in NEVER.items() if self.session.db.rows(sql)] == []

    @invariant()
    def nothing_is_lost(self):
        before, self.kept = self.kept, list(map(self.session.db.rows, KEPT))
        assert [now[: len(old)] for now, old in zip(self.kept, before, strict=True)] == before


@pytest.mark.filterwarnings("ignore::hypothesis.errors.HypothesisWarning")
def test_the_record_is_sound_after_any_steps():
    SEEN.clear()
    short = settings(max_examples=6, stateful_step_count=8, suppress_health_check=HealthCheck)
    run_state_machine_as_test(Lab, settings=short)
    assert "killed" in SEEN


@pytest.mark.parametrize(("depth", "undone"), [(1, "scores undone"), (2, "later approvals undone")])
def test_the_record_is_sound_after_the_steps_that_chance_seldom_takes(depth, undone):
    SEEN.clear()
    lab = Lab()
    lab.begin(depth)
    for step in (
        lambda: lab.kill_and_resume(writes=3),
        lab.run_to_the_end,
        lambda: lab.approve_a_candidate_of_ones_own(choice=2),
        lambda: lab.undo(choice=0),
        lambda: lab.decide(choice=0, approve=False),
        lambda: lab.kill_and_resume(writes=2),
        lab.run_to_the_end,
        lambda: lab.undo(choice=0),
        lambda: lab.decide(choice=0, approve=True),
        lab.run_to_the_end,
    ):
        step()
        lab.the_record_is_sound()
        lab.nothing_is_lost()
    lab.teardown()
    assert {"killed", "approved", "rejected", undone} <= SEEN
