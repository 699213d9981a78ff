"""Imitation on the real 135M model, and what GRPO adds after it."""

import random
from collections import Counter
from pathlib import Path

import pytest

from envlab import Session, load_recipe, store
from envlab.core.errors import Cancelled
from envlab.core.rate import Rate
from envlab.harness.game import play
from envlab.learners.grpo.advantages import advantages
from envlab.learners.imitation import rehearsal
from envlab.learners.imitation.batches import Teachable, batches, rate_share
from envlab.learners.imitation.traces import labelled_traces
from envlab.llm import files, pull
from envlab.loop.round import learn
from envlab.loop.strengths import Strengths
from envlab.rollout import prompt
from envlab.rollout.job import Job
from envlab.rollout.turn import Turn
from envlab.scoring import general
from envlab.store import Arm
from tests.learning import evolve
from tests.needs import need_model, need_module
from tests.support import CROSSING, LAKE, do, envlab, lake_session

SMALL = "tasks.limit=3", "tasks.max_steps=4", "train.layers=4", "eval.limit=2", "policy.threads=1"
SMALL += "eval.questions=0", "eval.unconstrained=false"


@pytest.fixture
def trainable():
    need_module("peft")
    need_model("smollm2-135m")


def teaching(*changes, path="t.duckdb"):
    return Session(path, load_recipe("demo-teach", [*SMALL, *changes]))


def test_each_arm_gets_as_many_updates_and_each_score_names_its_lora(trainable):
    changes = [f"--set={change}" for change in (*SMALL, "learn.rounds=2")]
    found = envlab("eval", "demo-teach", "--db", "t.duckdb", "--json", *changes)
    updates = {(run["arm"], run["round"]): run["updates"] for run in found["imitation"]}
    trained = ("original", "harnessed", "solutions", "random")
    assert updates == {(arm, round): 3 for arm in trained for round in (1, 2)}
    spent = {name: arm["rigging"] + arm["training"] for name, arm in found["arms"].items()}
    assert spent == {"none": 0, "original": 6, "harnessed": 6, "solutions": 0, "random": 6}
    runs = {(run["arm"], run["round"]): run["run"] for run in found["imitation"]}
    for point in (point for point in found["curves"] if point["arm"] != "none"):
        assert Path("t.loras", point["lora"]).is_file()
        assert Path(point["lora"]).parent.name == runs[point["arm"], point["round"]]
    with Session("t.duckdb") as session:
        played = session.db.values("SELECT DISTINCT model FROM episodes WHERE held_out")
        loras = {files.digest(Path("t.loras", found["arms"][arm]["lora"])) for arm in trained}
        assert {model.partition("+")[2] for model in played} == {"", *loras} and len(loras) >= 3
        before = session.summary()
    assert envlab("eval", "t.duckdb", "--json") == found
    with Session("t.duckdb") as session:
        assert session.summary() == before


def test_it_learns_from_the_prompts_that_it_plays_with_and_its_loss_falls(trainable):
    from transformers import AutoTokenizer

    with teaching("tasks.limit=1", "imitation.warm_start=0", "imitation.passes=12") as session:
        session.run()
        arms = session.arms(Job())
        weights = pull.unquantised("smollm2-135m", lambda *progress: None)
        decode = AutoTokenizer.from_pretrained(weights.folder).decode
        for label, trace in zip(
            store.labels.of_episode(session.db, 1),
            labelled_traces(arms.bench.sampler, 1),
            strict=True,
        ):
            played = store.browsing.step(session.db, 1, label.n).prompt
            assert decode(list(trace.tokens)) == f"{played} {label.sent}\n"
        learn(Arm.HARNESSED, arms, budget=1)
        losses = session.db.values("SELECT loss FROM imitations ORDER BY step")
        assert len(losses) == 12 and losses[-1] < losses[0] / 2


def test_an_interrupted_run_ends_with_the_lora_of_an_unbroken_one(trainable, monkeypatch):
    from envlab.learners.imitation import fitting

    def stop(said):
        if "2 of 3 updates" in said:
            raise KeyboardInterrupt

    def taught(session, listener=None):
        return learn(Arm.SOLUTIONS, session.arms(Job(listener=listener)), budget=3)

    monkeypatch.setattr(fitting, "SAVE_SECONDS", 0)
    with teaching("imitation.warm_start=0", path="whole.duckdb") as session:
        whole = Path(taught(session).knowledge.lora).read_bytes()
    with teaching("imitation.warm_start=0") as session, pytest.raises(KeyboardInterrupt):
        taught(session, stop)
    with teaching("imitation.warm_start=0") as session:
        said = []
        assert Path(taught(session, said.append).knowledge.lora).read_bytes() == whole
        assert [text for text in said if "update" in text] == ["solutions: 2 of 3 updates (1 left)"]


def test_a_run_that_is_out_of_time_leaves_a_lora_and_a_checkpoint(trainable):
    def stop(said):
        if "1 of 3 updates" in said:
            job.cancelled.set()

    job = Job(listener=stop)
    with teaching("imitation.warm_start=0") as session:
        with pytest.raises(Cancelled):
            learn(Arm.SOLUTIONS, session.arms(job), budget=3)
        lora = store.loras.result(session.db).lora
    assert lora.name == "imitation-2.gguf" and lora.with_name("checkpoint-2").is_dir()


def test_updates_go_to_mistakes_and_to_known_tasks_beside_them():
    def dealt(mistakes):
        stacks = [Teachable([[n]], 1.0, is_known=n >= mistakes) for n in range(100)]
        episodes = [n for batch in batches(stacks, 100, 1, 4, random.Random(0)) for n in batch]
        wrong = sum(n < mistakes for n in episodes)
        return wrong, len(episodes) - wrong

    assert [dealt(n) for n in (100, 70, 30, 5, 0)] == [
        (100, 0),
        (70, 30),
        (40, 60),
        (10, 15),
        (0, 0),
    ]


def test_a_round_with_few_mistakes_gets_a_lower_rate():
    def share(mistakes):
        stacks = [Teachable([[n]], 1.0, is_known=n >= mistakes) for n in range(80)]
        return rate_share(len(batches(stacks, 80, 2, 4, random.Random(0))), 80, 2, 4)

    assert [share(mistakes) for mistakes in (80, 16, 4)] == [1, 1, 0.5]


def test_each_mistake_is_set_against_the_likest_task_in_which_that_action_is_right():
    def stack(number):
        asked, right = [
            ("refund", "refund"),
            ("refund", "escalate"),
            ("cancel", "cancel"),
            ("cancel", "escalate"),
        ][number % 4]
        is_known = right != "refund"
        return Teachable(
            [[number]],
            1.0,
            verbs=frozenset([right]),
            mistaken=frozenset([] if is_known else ["escalate"]),
            words=frozenset(["please", asked]),
            is_known=is_known,
        )

    dealt = batches([stack(number) for number in range(100)], 100, 1, 4, random.Random(0))
    counts = Counter(number % 4 for batch in dealt for number in batch)
    assert counts[0] == 40 and 40 <= counts[1] <= 45
    assert counts[2] >= 5 and counts[3] >= 5


def test_each_update_has_each_way_of_acting_in_its_share():
    stacks = [Teachable([[n]], 1.0, verbs=frozenset("aabc"[n % 4])) for n in range(40)]
    for batch in batches(stacks, 40, 1, 4, random.Random(0)):
        assert sorted("aabc"[n % 4] for n in batch) == list("aabc")


def test_the_general_questions_are_not_rehearsed_and_hold_no_answer():
    asked = general.questions()
    assert len(asked) == general.QUESTIONS and not set(asked) & set(rehearsal.prompts())
    assert not [question for question in asked if general.is_right(question, question)]
    assert general.is_right("What is 2 + 3?", "It is 5.")
    assert not general.is_right("What is 2 + 3?", "It is 15.")


def test_grpo_goes_on_from_imitation_with_bare_starts(trainable):
    grpo = "learn.by=imitation+grpo", "learn.rollouts=3", "train.group=3", "train.groups=1"
    changes = "learn.adaptive=true", "learn.bare=0.25", 'eval.arms=["harnessed"]'
    with teaching(*grpo, *changes) as session:
        found = evolve(session)
        assert ([run.updates for run in found.imitation], len(found.training)) == ([3], 3)
        assert found.arms["harnessed"].lora == f"{found.training[-1].run}/step-3.gguf"
        lesson = session.arms(Job()).lesson(Arm.HARNESSED, 12)
        weights = zip(lesson.stacks, lesson.weights, strict=True)
        bare = sum(weight for stack, weight in weights if not stack.components)
        assert bare / sum(lesson.weights) == pytest.approx(0.25)


def test_a_stage_shrinks_as_it_is_won_until_the_task_starts_bare():
    with lake_session("tasks.limit=1", "learn.adaptive=true") as session:
        session.run()
        lesson = session.arms(Job()).lesson(Arm.HARNESSED, 8)
    [stack], strengths = lesson.stacks, Strengths(lesson.variants)

    def length_after(wins):
        strengths.follow(stack, Rate(wins, 8))
        return sum(len(one.actions) for one in strengths.current(stack).components)

    first = len(stack.components[0].actions)
    assert [length_after(wins) for wins in (4, 8, 0)] == [first, first - 1, first]
    assert [length_after(8) for _ in range(6)][-1] == 0


def test_a_step_is_set_against_those_from_the_same_state(benchmarks):
    straight = play(LAKE, CROSSING, benchmarks)
    detour = play(LAKE, [*do("right", "left"), *CROSSING], benchmarks)
    assert (straight.outcome, detour.outcome) == ("won", "won")
    assert not any(map(any, advantages([straight, detour], by_step=False)))
    direct, longer = advantages([straight, detour], by_step=True)
    assert longer[1] < 0 < direct[1] and direct[-1] == longer[-1] == 0


def test_a_compact_prompt_begins_at_the_goal():
    first = "You are in a large room.\nYour task is to: find a pen."
    turn = Turn(
        "b", "t", "Play.", first, [(do("look")[0], "A desk.")], [], do("x"), 0, 0, "find a pen."
    )
    built = prompt.build(prompt.compact(turn), (), "transcript", room=999, count=len)
    assert built.prompt == "Play.\n\nfind a pen.\n> look\nA desk.\n>"
