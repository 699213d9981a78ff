"""Mining, retrieving and showing skills."""

import json
from dataclasses import replace

import duckdb
import numpy as np
import pytest

from envlab import InputError, store
from envlab.harness.game import play
from envlab.learners.skills.examples import from_win
from envlab.llm import files
from envlab.llm.models import Models
from envlab.llm.reply import Reply
from envlab.loop import skill_editing as editing
from envlab.rollout import prompt
from envlab.rollout.bank import Bank
from envlab.rollout.job import Job
from envlab.rollout.turn import Turn
from envlab.store import Arm
from envlab.store.knowledge import Knowledge, SkillSettings
from envlab.store.skills import Origin, Skill
from tests.learning import Words, evolve, learning_session
from tests.needs import need_model, need_module
from tests.support import CROSSING, LAKE, Scripted, do, envlab, one_row, stage

FETCH = "Your task: {0}\n> go to bed 1\nYou see a {1} 1.\n> take {1} 1\nOK.\n> go to {2} 1\nDone."


def note(applies, text="Do it."):
    return Skill("note", "", applies, text)


def bank(*skills, embed=Words().embed, **settings):  # noqa: B008
    return Bank(Knowledge(skills=skills, settings=SkillSettings(**settings)), embed, len, 10**6)


def fetching(goal, thing, place):
    return Skill("example", "", goal, FETCH.format(goal, thing, place))


def test_an_example_is_the_win_without_its_detours(benchmarks):
    wandering = do("up", "right", "left") + CROSSING[:2] + do("up") + CROSSING[2:]
    cut = from_win(play(LAKE, wandering, benchmarks), benchmarks)
    assert cut == from_win(play(LAKE, CROSSING, benchmarks), benchmarks)
    assert cut.text.count("\n> ") == 6 and cut.text.endswith("You reach the goal.")


def test_an_example_from_a_stage_shows_the_whole_task(benchmarks):
    staged = play(LAKE.wrap(stage(*CROSSING[:4])), CROSSING[4:], benchmarks)
    whole = play(LAKE, CROSSING, benchmarks)
    assert from_win(staged, benchmarks) == from_win(whole, benchmarks)


def test_cosine_takes_the_nearest_and_mmr_passes_over_its_twin():
    skills = note("wash the red cup"), note("wash the red cup now"), note("dry a cup"), note("run")
    goal = "wash and dry the red cup"
    assert bank(*skills, retrieval="cosine", top=2).retrieve(goal) == skills[:2]
    assert bank(*skills, retrieval="mmr", top=2).retrieve(goal) == (skills[0], skills[2])


def test_retrieval_keeps_to_its_budget():
    skills = note("a b c", "x" * 30), note("a b", "y" * 30), note("a", "z" * 10)
    found = bank(*skills, retrieval="cosine", tokens=45).retrieve("a b c")
    assert found == (skills[0], skills[2])
    assert len(bank(*skills, tokens=20).retrieve("a b c")[0].text) <= 20


def test_an_example_is_found_by_what_is_done_and_retold_with_the_tasks_words():
    skills = (
        fetching("put a hot mug in desk.", "mug", "desk"),
        fetching("put a pen in safe.", "pen", "safe"),
    )
    [told] = bank(*skills, top=1, adapt=True).retrieve(goal := "put a hot pen in safe.")
    assert told.text == FETCH.format(goal, "pen", "safe") and told.applies == skills[0].applies
    assert bank(*skills, top=1).retrieve(goal) == skills[1:]
    assert bank(skills[1], adapt=True).retrieve("put a b c d in e.") == skills[1:]


def test_the_prompt_shows_notes_and_keeps_the_best_example_longest():
    skills = (
        Skill("example", "", "a", "BEST " * 20),
        note("a"),
        Skill("example", "", "a", "NEXT " * 20),
    )
    turn = Turn("b", "t", "Go.", "Here.", [], [], do("up"), 0, skills=skills)
    wide, narrow = (prompt.build(turn, ("OWN",), "transcript", n, len).prompt for n in (999, 300))
    assert wide.index("- Do it.") < wide.index("OWN") < wide.index("NEXT") < wide.index("BEST")
    assert "BEST" in narrow and "NEXT" not in narrow


def test_a_skill_leads_back_to_its_episode_component_and_weakness():
    with learning_session() as session:
        evolve(session)
        db = session.db
        skill = one_row(db, "FROM skills WHERE arm = 'harnessed' AND candidate IS NOT NULL")
        source = one_row(db, "FROM episodes WHERE id = ?", *skill["episodes"])
        candidate = one_row(db, "FROM candidates WHERE id = ?", skill["candidate"])
        diagnosis = one_row(db, "FROM diagnoses WHERE iteration = ?", candidate["iteration"])
        given = db.rows("SELECT arm, skills FROM scores s JOIN episodes e ON e.id = s.episode")
        arms = {row["id"]: row["arm"] for row in db.rows("FROM skills")}
    assert (source["outcome"], source["stack"]) == ("won", candidate["stack"])
    assert (candidate["decision"], skill["weakness"]) == ("approved", diagnosis["weakness"])
    assert all(arms[number] == row["arm"] for row in given for number in row["skills"])
    assert {row["arm"] for row in given if row["skills"]} == set(arms.values())


def test_a_skill_that_is_off_edited_or_of_a_withdrawn_stack_changes_the_next_scoring():
    def known():
        evolve(session)
        row = one_row(session.db, "FROM arms WHERE name = 'harnessed'")
        return {skill["id"]: skill["text"] for skill in row["knowledge"]["skills"]}

    with learning_session("tasks.limit=5", 'eval.arms=["harnessed"]', "eval.limit=1") as session:
        off, edited, withdrawn, *rest = known()
        session.db.update("skill", off, enabled=False)
        session.db.update("skill", edited, text="Mine.")
        candidate = one_row(session.db, "FROM skills WHERE id = ?", withdrawn)["candidate"]
        session.review.undo(candidate)
        session.review.skip(
            one_row(session.db, "FROM candidates WHERE id = ?", candidate)["iteration"]
        )
        after = known()
    assert list(after) == [edited, *rest] and after[edited] == "Mine."


def test_notes_come_from_a_win_and_a_loss_and_are_kept_once():
    class Writer(Scripted):
        def complete(self, request):
            self.requests.append(request)
            said = ["Keep off the holes.", "keep off the HOLES", f"Note {'x' * len(self.requests)}"]
            notes = [{"title": "Ice", "applies": "on lakes", "advice": text} for text in said]
            return Reply(text := json.dumps({"notes": notes}), text, "")

    changes = 'skills.forms=["note"]', 'eval.arms=["harnessed"]', "designer.model=words.gguf"
    with learning_session(*changes) as session:
        writer = Writer()
        session.models.provide(session.recipe.designer, writer)
        evolve(session)
        asked = len(writer.requests)
        evolve(session)
        rows = session.db.rows("FROM skills WHERE arm = 'harnessed' ORDER BY id")
    assert [row["text"] for row in rows] == ["Keep off the holes.", "Note x", "Note xx", "Note xxx"]
    question = writer.requests[0].prompt[0]["content"]
    assert question.index("that it won:") < question.index("that it lost:")
    assert len(writer.requests) == asked


def test_nothing_is_learned_from_a_held_out_task():
    with learning_session() as session:
        evolve(session)
        db = session.db
        held = one_row(db, "FROM episodes WHERE held_out")["id"]
        with pytest.raises(InputError, match="held out"):
            store.skills.save(db, note("a"), Origin(arm="harnessed", episodes=[held]))
        with pytest.raises(duckdb.ConstraintException):
            session.sampler(Job()).practise(LAKE.model_copy(update={"task": "test-0"}), 1, 1)
        lesson = session.arms(Job()).lesson(Arm.HARNESSED, 0)
        with pytest.raises(InputError, match="held out"):
            session.parts.learners[0].learn(replace(lesson, paid=[held]), session.sampler(Job()))


def test_an_edit_reads_back_whole_or_is_refused():
    skill = Skill("note", "", "two\nlines", "## title\n> go [/]")
    assert editing.edited("note", editing.as_text(skill)) == skill
    for text in ("no headings", "## title\na\n## applies\nb\n## text\n"):
        with pytest.raises(InputError):
            editing.edited("note", text)


def test_minilm_embeds_as_transformers_does():
    need_module("transformers")
    import transformers

    models, name = Models(), need_model("minilm")
    repo = files.source("minilm").repo
    tokenizer, model = (
        kind.from_pretrained(repo, local_files_only=True)
        for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    for text in ("Put a CLEAN soapbar in the café's sinkbasin 2.", "word " * 900, "[SEP] 你好"):
        inputs = tokenizer(
            text, return_tensors="pt", truncation=True, max_length=256, split_special_tokens=True
        )
        theirs = model(**inputs).last_hidden_state[0].mean(dim=0).detach().numpy()
        assert models.embed(name, text) @ theirs / np.linalg.norm(theirs) > 0.999
    models.close()


def test_a_policy_is_not_taken_for_an_embedder():
    changes = "--set", f"skills.embedder={need_model('smollm2-135m')}"
    model = "--set", "policy.model=smollm2-135m"
    assert "not an embedding model" in envlab("eval", "demo", *changes, *model, code=2)


def test_eval_with_real_models_mines_both_forms():
    changes = [
        f"policy.model={need_model('smollm2-135m')}",
        f"skills.embedder={need_model('minilm')}",
        'skills.forms=["example", "note"]',
        *("policy.examples=0", "designer.kind=backplay", "rigger.band=[0.05, 1]", "tasks.limit=1"),
        *("tasks.max_steps=4", "learn.rollouts=0", "eval.limit=2", "eval.seeds=1"),
        'eval.arms=["none", "harnessed"]',
    ]
    found = envlab("eval", "demo", "--db", "e.duckdb", "--json", *(f"--set={c}" for c in changes))
    assert [arm["episodes"] for arm in found["arms"].values()] == [2, 2, 2]
    skills = envlab("sql", "e.duckdb", "FROM skills WHERE arm = 'harnessed'", "--json")
    assert {skill["form"] for skill in skills} == {"example", "note"}
    sql = "SELECT prompt_added FROM scores JOIN steps USING (episode) WHERE arm = 'harnessed'"
    shown = envlab("sql", "e.duckdb", f"{sql} AND n = 1", "--json")[0]["prompt_added"]
    assert sum(skill["text"] in shown for skill in skills) == 1


def test_a_smaller_budget_does_not_keep_what_a_larger_one_found():
    for rollouts in (30, 0):
        changes = f"learn.rollouts={rollouts}", 'eval.arms=["original"]', "eval.limit=1"
        with learning_session("tasks.limit=1", "rigger.attempts=1", *changes) as session:
            budget = evolve(session).arms["original"].training
            sql = "SELECT id FROM episodes WHERE purpose = 'training' ORDER BY id LIMIT ?"
            allowed = {row["id"] for row in session.db.rows(sql, budget)}
            used = session.db.rows("FROM skill WHERE NOT stale")
            assert all(set(skill["episodes"]) <= allowed for skill in used)
            assert used or session.db.rows("FROM skill WHERE stale")
