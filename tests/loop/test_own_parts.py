"""A user's own proposer, criterion, teacher and learner, named in a recipe."""

import random
import shutil
from pathlib import Path

import pytest

from envlab import InputError, Session, load_recipe, store
from envlab.harness.game import play
from tests.learning import Words
from tests.support import LAKE, ROOT, envlab, hook, skater

EXAMPLES = ROOT / "docs/examples/parts"


@pytest.fixture(autouse=True)
def examples():
    shutil.copytree(EXAMPLES, "mine")
    Path("mine/words.gguf").write_bytes(b"GGUF")


def opened(*changes, folder="mine"):
    small = f"skills.embedder={folder}/words.gguf", "eval.limit=2", "tasks.max_steps=14"
    recipe = load_recipe(f"{folder}/recipe.toml", [*small, *changes])
    session = Session(f"{folder}/s.duckdb", recipe, policy=skater)
    session.models.provide_embedder(recipe.skills.embedder, Words())
    return session


def edit(name, old, new):
    source = Path("mine", name).read_text()
    assert old in source
    Path("mine", name).write_text(source.replace(old, new))


def test_each_example_is_under_40_lines():
    lengths = {file.stem: len(file.read_text().splitlines()) for file in EXAMPLES.glob("*.py")}
    assert set(lengths) == {"proposer", "criterion", "teacher", "learner"}
    assert max(lengths.values()) < 40


def test_a_proposer_a_criterion_and_a_learner_make_a_whole_round():
    with opened() as session:
        found = session.evaluate()
        approved = store.candidates.approved(session.db)
        taught = store.arms.of_round(session.db, 1)
        given = session.db.values("SELECT count(DISTINCT policy) FROM episodes WHERE held_out")
    assert approved
    for candidate in approved:
        assert (candidate.author, candidate.rollouts) == ("SecondChance", 6)
        assert candidate.detail == f"Won {candidate.wins} of 6." and 0 < candidate.wins < 6
    notes = {arm.name: [skill.text for skill in arm.knowledge.skills] for arm in taught}
    assert not notes["none"] and all("do not answer" in note for note in notes["harnessed"])
    assert notes["harnessed"] and given == [3]
    arms = found["arms"]
    spent = arms["harnessed"]["rigging"] + arms["harnessed"]["training"]
    assert spent == arms["original"]["training"] and arms["original"]["learner"] == "Warnings"


def test_a_teacher_labels_the_policys_states_and_wins_from_its_mistakes():
    def careless(turn):
        return random.Random(turn.seed).choice(turn.admissible)

    with Session("t.duckdb", load_recipe("mine/teaching.toml"), policy=careless) as session:
        assert session.run()["approved"] == 3
        for candidate in store.candidates.approved(session.db):
            proof = candidate.report.proof.actions
            assert play(candidate.body, proof, session.benchmarks).outcome == "won"
        assert len(session.db.values("SELECT DISTINCT episode FROM labels")) == 6


def test_the_criterion_teacher_judges_any_proposer():
    changes = "rigger.objective=teacher", "rigger.options-", "rigger.use_solutions=true"
    with opened(*changes) as session:
        session.run()
        approved = store.candidates.approved(session.db)
    assert approved and all(c.report.proof and not c.rollouts for c in approved)


def test_options_reach_the_part_and_a_misspelt_one_is_refused():
    with opened("rigger.options.episodes=9") as session:
        session.run()
        assert {c.rollouts for c in store.candidates.approved(session.db)} == {9}
    Path("mine/s.duckdb").unlink()
    with pytest.raises(InputError, match=r"unknown key designer.options.bak. Did you mean back"):
        opened("designer.options.bak=2")
    with pytest.raises(InputError, match=r"rigger.options: episodes: .*integer"):
        opened("rigger.options.episodes=many")
    with pytest.raises(InputError, match=r"unknown key rigger.options.band"):
        load_recipe("demo", ["rigger.options.band=[0.1, 0.9]"])
    assert not Path("mine/s.duckdb").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("designer.kind=backpley", "Did you mean backplay"),
        ("designer.kind=mine/gone.py:Mine", r"gone\.py, which does not exist"),
        ("designer.kind=mine/learner.py:Warnings", "no subclass of envlab.Proposer named Warnings"),
        ("designer.kind=mine/proposer.py:Proposer", "lacks the method propose"),
        ("learn.by=skills+sgd", "'sgd' is neither built in"),
    ],
)
def test_a_part_that_cannot_be_found_is_named(change, said):
    with pytest.raises(InputError, match=said):
        opened(change)


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("criterion.py", "wins == 0", "1 / 0", r"Mixed.judge raised Zero.*criterion.py, line 20"),
        ("criterion.py", "Ruling(Verdict.ACCEPT, detail)", "True", "must return Ruling, not True"),
        ("proposer.py", "Proposal([stack],", "Proposal(stack,", "a list of at least one Stack"),
        ("proposer.py", "Proposal([stack],", "Proposal([task.base],", "must wrap train-0"),
        ("learner.py", "skills=list(notes.values())", "lora='/a.gguf'", "keep its LoRA inside"),
    ],
)
def test_a_parts_mistake_is_named_and_loses_nothing(file, old, new, said):
    edit(file, old, new)
    with opened() as session:
        with pytest.raises(InputError, match=said):
            session.evaluate()
        assert session.summary()["episodes"] >= 8


def test_a_proposer_cannot_chain_into_a_held_out_task():
    chain = "Chain(next=Stack(benchmark='frozenlake', task='test-0'))"
    edit("proposer.py", 'Stage(actions=kept, origin="episode")', chain)
    edit("proposer.py", "import Evidence,", "import Chain, Stack, Evidence,")
    with opened() as session:
        with pytest.raises(InputError, match="test-0 is held out"):
            session.run()
        assert not session.summary()["candidates"]


def test_an_edited_criterion_judges_again_also_what_a_person_has_brought():
    own = LAKE.wrap(hook("filter_observation", "return Observation('Go.')"))
    with opened() as session:
        session.add(own)
        assert session.run()["approved"]
    edit("criterion.py", 'f"Won {wins}', 'f"Now won {wins}')
    with opened() as session, pytest.warns(UserWarning, match="the criterion"):
        session.run()
        rows = session.db.rows("SELECT way, detail FROM candidates WHERE NOT outdated AND rollouts")
    assert all(row["detail"].startswith("Now won") for row in rows)
    assert {row["way"] for row in rows} == {"own", "imported"}


def test_an_edited_learner_learns_again_from_the_first_round():
    with opened() as session:
        session.evaluate(rounds=2)
    edit("learner.py", "do not answer", "never answer")
    with opened() as session, pytest.warns(UserWarning, match="the learner's code"):
        session.evaluate(rounds=2)
        arms = store.arms.of_round(session.db, 2)
    texts = [skill.text for arm in arms for skill in arm.knowledge.skills]
    assert texts and all("never answer" in text for text in texts)


def test_a_moved_folder_goes_on():
    with opened() as session:
        before = session.evaluate(), session.summary()["episodes"]
    Path("mine").rename("moved")
    with opened(folder="moved") as session:
        assert (session.evaluate(), session.summary()["episodes"]) == before


def test_someone_elses_session_is_read_without_running_its_parts():
    edit("criterion.py", "class MixedSettings", "open('ran', 'w').close()\nclass MixedSettings")
    with opened() as session:
        session.evaluate()
    Path("ran").unlink()
    shutil.rmtree("state")
    envlab("export", "mine/s.duckdb", "report.html")
    envlab("compare", "mine/s.duckdb", "mine/s.duckdb")
    refusal = pytest.raises(InputError, match=r"runs the Python file .*criterion\.py")
    with Session("mine/s.duckdb", policy=skater) as session, refusal:
        session.run()
    assert not Path("ran").exists()
