"""`envlab export`: what each format holds, what it says it cannot, and what it leaves alone."""

import json
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from pydantic import create_model

from envlab import Chain, Contract, InputError, Stack, Stage, contract
from envlab.exchange import checkpoint, exporting, importing
from envlab.exchange.rules import rules_code
from envlab.exchange.toy24 import deal
from envlab.harness.game import play
from envlab.harness.library import library
from envlab.service.channel import serving
from envlab.service.client import Client
from envlab.service.scheduler import Scheduler
from envlab.service.service import SessionService
from tests.exchange.test_upstream import GAME, SKILL, TRACE, imported, lines
from tests.support import CROSSING, HAND, LAKE, WIN, do, envlab, hook, lake_session, stage

SESSION = Path("s.duckdb")
HOUSE = Stack(benchmark="alfworld", task=GAME)
FLAKY = contract("flaky_tools", rate=0.5)


def export(out, format):
    return exporting.export(Client(SESSION).read, SESSION, Path(out), format)


def holding(*stacks):
    imported(lines(*(stack.model_dump() for stack in stacks)))


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def as_upstream_loads(code):
    """Our own library's code, in plain Python, with records that take keywords only."""
    names = {
        "Rules": object,
        "Action": create_model("Action", name=str, kwargs=(dict, {})),
        "Blocked": create_model("Blocked", reason=str),
        "Observation": create_model("Observation", text=str, data=(dict, {})),
        "EnvResponse": create_model(
            "EnvResponse", observation=object, reward=float, terminated=bool, truncated=bool
        ),
    }
    exec(code, names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize("name", library())
def test_a_library_contract_plays_the_same_after_a_round_trip(benchmarks, name):
    stack = LAKE.wrap(stage(*do("right")), contract(name).model_copy(update={"name": "rules"}))
    again = checkpoint.read(json.loads(json.dumps(checkpoint.write(stack))))
    actions = do("jump", "up", "up", "up") + CROSSING[1:]
    ours, theirs = (play(s, actions, benchmarks, seed=3) for s in (stack, again))
    assert (ours.error, ours.steps) == (None, theirs.steps)


def test_exported_code_runs_with_upstreams_records():
    code = as_upstream_loads(rules_code(contract("block_action", word="up", times=1)))
    layer, up = code._Rules(), code.Action(name="do", kwargs={"text": "up"})
    for _ in range(2):  # upstream keeps the layer, and gives each episode new extras
        state = SimpleNamespace(extras={})
        assert [type(layer.filter_action(up, state)) for _ in "12"] == [code.Blocked, code.Action]
    code = as_upstream_loads(rules_code(contract("vague_errors")))
    response = SimpleNamespace(observation=None, info={"effective": False})
    assert code._Rules().modify_transition(up, response, state).observation.text == "Error."
    short = hook("modify_transition", "return EnvResponse(Observation('x'))")
    assert as_upstream_loads(rules_code(short))._Rules().modify_transition(0, 0, state).reward == 0


@pytest.mark.parametrize(
    "base",
    [
        deal([8, 3, 8, 3]),
        HOUSE,
        Stack(benchmark="officeqa", task="UID1"),
        Stack(benchmark="webarena", task="7"),
        Stack(benchmark="taxi", task="train-1", seed=4),
    ],
    ids=lambda base: base.benchmark,
)
def test_a_checkpoint_keeps_its_task(base):
    stack = base.wrap(Stage(actions=WIN[:1], origin="upstream"))
    assert checkpoint.read(json.loads(json.dumps(checkpoint.write(stack)))) == stack


def test_exported_globals_last_one_episode_upstream():
    counting = """n = 0
def filter_observation(observation, env_state):
    global n
    n += 1
    return Observation(str(n))"""
    layer = as_upstream_loads(rules_code(Contract(source=counting)))._Rules()
    states = [SimpleNamespace(extras={}) for _ in range(2)]
    assert [layer.filter_observation(0, s).text for s in states for _ in "12"] == list("1212")


def test_the_skill_bank_comes_back_as_it_went():
    imported(lines(SKILL))
    assert export("bank.jsonl", "skills").count == 1
    [line] = rows("bank.jsonl")
    assert all(line[key] == SKILL[key] for key in ("title", "description", "content"))
    assert imported(Path("bank.jsonl"), "other.duckdb")["skills"] == 1


def test_checkpoints_say_what_they_cannot_hold():
    starred = hook("filter_action", "return Action(*['stop'])")
    holding(HAND.wrap(FLAKY), LAKE, chained := HAND.wrap(Chain(next=LAKE)), HAND.wrap(starred))
    result = envlab("export", SESSION, "my folder", "--format", "checkpoints", "--json")
    assert result["count"] == len(list(Path("my folder").iterdir())) == 2
    chain, star, lake = result["notes"]
    assert chained.hash in chain and "Chain" in chain and "`*`" in star and "frozenlake" in lake


def test_a_corpus_holds_the_newest_stack_of_each_game():
    look, wait = do("look", "wait")
    holding(
        HOUSE.wrap(stage(look)),
        HOUSE.wrap(stage(look), stage(wait), FLAKY),
        HOUSE.wrap(FLAKY, stage(look)),
        HOUSE.wrap(Chain(next=HOUSE)),
        HAND,
    )
    notes = export("c.jsonl", "corpus").notes
    for note, said in zip(notes, ["outermost", "Chain", "only ALFWorld", "is newer"], strict=True):
        assert said in note
    assert rows("c.jsonl") == [
        {
            "game_file": f"json_2.1.1/{GAME}/game.tw-pddl",
            "rules_code": rules_code(FLAKY),
            "in_env_actions": [vars(look), vars(wait)],
        }
    ]
    assert importing.read_stack(Path("c.jsonl")).task == GAME


def test_a_held_session_gives_its_approved_stacks_and_never_a_controls():
    with (
        lake_session("tasks.limit=2", path=SESSION) as session,
        serving(SESSION, SessionService(Scheduler(session))),
    ):
        session.run()
        control, kept = session.db.rows("FROM candidates WHERE decision = 'approved' ORDER BY id")
        session.db.update("iteration", control["iteration"], control="random")
        Path("out").mkdir()
        Path("out/mine.txt").write_text("mine")
        envlab("export", SESSION, "out", "--format", "stacks")
        assert envlab("export", SESSION, "e.JSONL", "--json")["format"] == "jsonl"
    assert {path.name for path in Path("out").iterdir()} == {"mine.txt", f"{kept['stack']}.json"}
    assert Stack.load(f"out/{kept['stack']}.json").hash == kept["stack"]
    candidates = {row["candidate"] for row in rows("e.JSONL")}
    assert {None, kept["id"]} <= candidates and control["id"] not in candidates


def test_jsonl_and_parquet_hold_the_same_episodes_page_after_page(monkeypatch):
    monkeypatch.setattr("envlab.store.exports.PAGE", 2)
    text = "größer \u2028 '\"\x00 =1+1"
    step = {**TRACE["steps"][0], "filtered_observation": {"text": text}}
    imported(lines(*({**TRACE, "steps": [step] * n} for n in range(3))))
    assert export("e.jsonl", "jsonl").count == export("it's [a].parquet", "parquet").count == 3
    shown = [[step["shown"] for step in row["steps"]] for row in rows("e.jsonl")]
    Path("it's [a].parquet").rename("e.parquet")
    sql = "SELECT [s.shown FOR s IN steps], metrics->>'$[0].kind' FROM 'e.parquet' ORDER BY id"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        assert db.sql(sql).fetchall() == [(texts, "baseline") for texts in shown]
    assert shown == [[], [text], [text, text]]


def test_a_failure_or_an_empty_result_leaves_the_old_file(monkeypatch):
    def failing(read, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    holding(HAND.wrap(Contract(source="x = 1")))
    Path("old.jsonl").write_text("old")
    monkeypatch.setitem(exporting.FORMATS, "jsonl", failing)
    with pytest.raises(InputError, match="No space left"):
        export("old.jsonl", "jsonl")
    assert "No stack" in envlab("export", SESSION, "old.jsonl", "--format", "corpus", code=1)
    assert export("none.parquet", "parquet").count == 0
    with pytest.raises(InputError, match="Cannot write"):
        export("old.jsonl", "stacks")
    assert Path("old.jsonl").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"in.jsonl", "old.jsonl", SESSION.name}


@pytest.mark.parametrize("out", ["s.duckdb", "s.duckdb.wal", "link.jsonl"])
def test_the_session_is_never_overwritten(out):
    imported(lines(TRACE))
    Path("link.jsonl").symlink_to(SESSION)
    with pytest.raises(InputError, match="the session itself"):
        export(out, "jsonl")


def test_an_unclear_format_is_asked_for():
    assert "Give --format stacks|" in envlab("export", SESSION, "out.json", code=2)
    assert "no session file" in envlab("export", SESSION, "out.jsonl", code=2)
