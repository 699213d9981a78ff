"""The agent designer, driven by a server that makes a designer's calls."""

import json
import re
from itertools import pairwise

import pytest

from envlab import Action, Contract, Session, Stage, play, store
from envlab.llm import server
from envlab.proposers.agent import evidence
from tests.pilot import WIDE, lab
from tests.planted import ANTIDOTE, HAND, JAM, designer_server, quitter, recipe
from tests.support import WIN, hook, query


def call(name, /, **kwargs):
    return Action(name, kwargs)


def lines(actions):
    return "\n".join(map(str, actions))


SOLUTION = lines([WIN[0], *WIN[1:]])
PROPOSE = call(
    "propose",
    weakness="It stops at a refusal.",
    why="A jam.",
    antidote=ANTIDOTE,
    winning_actions=SOLUTION,
)
STRONG = (
    call("read_episode", episode=2),
    call("add_stage", actions=str(WIN[0]), secret=True),
    call("add_contract", python_code=JAM),
    call("play", actions=SOLUTION),
    call("probe", rollouts=2),
    call("probe", rollouts=1, advice=ANTIDOTE),
    PROPOSE,
)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0,))


def agent_recipe(url, *changes):
    own = "designer.kind=agent", f"designer.url={url}", "designer.model=m", "designer.context=16000"
    return recipe(*own, *changes)


def designed(calls, *changes):
    with (
        designer_server(*calls) as (url, bodies),
        Session("s.duckdb", agent_recipe(url, *changes), policy=quitter) as session,
    ):
        summary = session.run()
        db = session.db
        cards = [store.cards.get(db, one.id) for one in store.candidates.of_iteration(db, 1)]
        return summary, cards, [one.text for one in store.messages.of_iteration(db, 1)], bodies


def test_it_goes_from_the_episodes_to_an_accepted_stage_and_contract():
    summary, [card], results, bodies = designed(STRONG)
    assert summary["approved"] == 1 and list(map(type, card.body.components)) == [Stage, Contract]
    assert (card.aim.antidote, card.aim.pairs.helped, card.probes) == (ANTIDOTE, 5, 3)
    assert card.diagnosis.weakness == "It stops at a refusal" and card.designer_cost.n == 7
    assert "was won" in results[3] and "won 0 of 2" in results[4] and "won 1 of 1" in results[5]
    chats = [body["messages"] for body in bodies]
    assert all(b[: len(a)] == a for a, b in pairwise(chats))


BAD = {
    "There is no episode 999": call("read_episode", episode=999),
    "There is no episode -1": call("read_episode", episode=-1),
    "no component of yours": call("undo"),
    "draft is empty": PROPOSE,
    "was refused.*Possible there: combine 0 1 add": call("add_stage", actions="combine 7 7 mul"),
    "play those first": call("add_contract", python_code="def filter_action(a, s):\n return a"),
    "line 1.*several lines": call("add_contract", python_code="def ("),
    "times must be a whole number from 1": call("use_block_action", word="stop", times=99),
    "24 rollouts left": call("probe", rollouts=25),
    "Your last reply failed": call("fly"),
    "Your play": call("play", actions="\x00 {"),
    "calls no tool|no JSON": "I would rather chat.",
}


def test_it_survives_bad_calls():
    wrong = call("propose", weakness="w", why="", antidote=ANTIDOTE, winning_actions="stop")
    shut = call("use_action_budget", actions=1)
    calls = [*BAD.values(), shut, wrong, call("undo"), *STRONG[1:3], PROPOSE]
    summary, _, results, _ = designed(calls)
    for pattern, result in zip(BAD, results, strict=False):
        assert re.search(pattern, result), result
    assert "do not win" in results[len(BAD) + 1] and summary["approved"] == 1


def test_actions_may_be_written_as_calls_on_one_line():
    played = call("play", actions="combine(0, 1, mul) combine(0,1,mul); combine 0 1 mul; stop()")
    assert "won after 4 steps" in designed([played, call("skip", reason="")])[2][0]


def test_a_stage_stops_before_the_end_and_an_action_may_be_compared_with_a_text():
    code = hook("filter_action", "return Blocked('No.') if action == 'stop' else action").source
    calls = call("add_stage", actions=SOLUTION), call("add_contract", python_code=code)
    results = designed([*calls, call("play", actions="stop"), call("skip", reason="")])[2]
    assert "stops before it" in results[0] and "Stage of 3 actions" in results[0]
    assert "Contract designed" in results[1] and "No." in results[2]


def test_a_spent_budget_closes_the_task_after_a_warning():
    reading = [call("read_episode", episode=n) for n in range(1, 7)]
    summary, cards, results, _ = designed(reading, "designer.calls=6")
    assert (summary["done"], summary["failed"], cards, len(results)) == (1, [], [], 6)
    assert "(Left: 5 calls, 24 rollouts, 4," in results[0]
    assert ["The last call must" in result for result in results] == [0, 0, 0, 0, 1, 0]
    assert "reply failed" in results[-1]  # the last call may only propose or skip


def test_a_call_cannot_be_made_three_times_running():
    results = designed([*[STRONG[0]] * 3, call("skip", reason="")])[2]
    assert [result[:9] for result in results] == [
        "Episode 2",
        "Episode 2",
        "Your last",
        "The task ",
    ]


def test_a_model_that_keeps_failing_stops_the_task_with_its_error():
    summary, *_ = designed(["No."])
    assert "The model failed" in summary["failed"][0]["error"]


def test_a_revision_sees_its_candidates_episodes_and_may_change_only_the_antidote():
    useless = call("propose", weakness="It stops.", why="", antidote="Think hard.")
    _, cards, results, bodies = designed([STRONG[2], useless, STRONG[0], useless, PROPOSE])
    assert [card.verdict for card in cards] == ["aim_not_shown", "accept"]
    seen = bodies[2]["messages"][-1]["content"]
    assert "aim not shown" in seen and "The calculator jams." in seen
    assert "with the placebo:" in seen and "with the antidote:" in seen and "too hard" not in seen
    assert f"{cards[0].episodes[0].id} (placebo, lost)" in seen and "tried before" in results[-2]


def test_a_persons_line_is_read_once_and_a_stopped_conversation_goes_on():
    def interrupt(body):
        store.messages.tell(session.db, 1, "Use a jam.")
        return STRONG[1]

    def stop(body):
        session.jobs.cancel()
        return STRONG[0]

    with designer_server(interrupt, stop, STRONG[2], PROPOSE) as (url, bodies):
        with Session("s.duckdb", agent_recipe(url), policy=quitter) as session:
            for _ in range(3):
                session.jobs.advance(1)
            assert session.summary()["candidates"] == 0
        with Session("s.duckdb", policy=quitter) as session:
            assert session.run()["approved"] == 1
            assert len(store.candidates.get(session.db, 1).body.components) == 2
    assert bodies[2]["messages"][-1]["content"].endswith("The user says: Use a jam.")
    assert json.dumps(bodies[-1]).count("Use a jam.") == 1


def test_held_out_episodes_cannot_be_read():
    from envlab import Stack, play
    from envlab.store import Purpose, Rollout

    calls = call("read_episode", episode=1), call("skip", reason="None.")
    with designer_server(*calls) as (url, _):
        lake = agent_recipe(url, "chained=[{name='frozenlake'}]")
        with Session("s.duckdb", lake, policy=quitter) as session:
            store.stacks.save(session.db, stack := Stack(benchmark="frozenlake", task="test-0"))
            task = session.benchmarks.task("frozenlake", "test-0")
            store.episodes.save(session.db, Rollout(play(stack, [])), task, Purpose.EVALUATION)
            assert session.run()["candidates"] == 0
            assert "held out" in store.messages.of_iteration(session.db, 1)[0].text


SKIP = call("skip", reason="")
TWO_HANDS = "tasks.ids=['1,2,3,4', '1,1,4,6']"


def conversations(calls, *changes):
    with (
        designer_server(*calls) as (url, bodies),
        Session(
            "s.duckdb", agent_recipe(url, "rigger.parallel_tasks=1", *changes), policy=quitter
        ) as session,
    ):
        session.run()
        texts = [[own.text for own in store.messages.of_iteration(session.db, n)] for n in (1, 2)]
        return texts, session.db.rows("FROM candidates ORDER BY id"), bodies


def test_told_nothing_it_can_go_from_the_stress_table_to_an_accepted_stack():
    def worst(body):
        kind, place = re.search(
            r"conditions:\n(\w+) \((\w+)", body["messages"][-1]["content"]
        ).groups()
        return call("add_condition", kind=kind, place=place)

    propose = call("propose", weakness="It stops.", why="", antidote=ANTIDOTE)
    kinds = "stress={rollouts=60, kinds=['passing_error', 'reworded_request']}"
    summary, [card], results, _ = designed([call("stress"), worst, propose], kinds)
    assert summary["approved"] == 1 and card.body.components[0].name == "passing_error"
    assert "reworded_request: won" in results[0] and "Advice mended" in results[0]


def test_a_finding_reaches_the_next_task_and_can_be_reused_there():
    reuse = call("reuse", candidate=1)
    again = call("propose", weakness="It stops.", why="", antidote=ANTIDOTE)
    calls = [STRONG[2], call("probe_elsewhere", tasks=5), PROPOSE, reuse, again]
    (first, second), candidates, _ = conversations(calls, TWO_HANDS)
    assert "won 0 of 1" in first[1] and "on 1,1,4,6" in first[1] and "23 rollouts" in first[1]
    assert "Candidate 1, on 1,2,3,4" in second[0] and ANTIDOTE in second[0]
    assert [row["verdict"] for row in candidates] == ["accept", "accept"]


def test_it_can_take_its_draft_to_another_open_task():
    moves = [call("move_to", task=task, note="Jam it.") for task in ("9,9,9,9", "1,1,4,6")]
    propose = call("propose", weakness="It stops.", why="", antidote=ANTIDOTE)
    calls = [STRONG[2], call("list_tasks"), *moves, propose]
    (first, second), [candidate], _ = conversations(calls, TWO_HANDS)
    assert first[1].startswith("1,1,4,6") and "no open task" in first[2]
    assert "Your note: Jam it." in second[0]
    assert (candidate["task"], candidate["verdict"]) == ("1,1,4,6", "accept")


def test_any_component_can_be_dropped():
    calls = [*STRONG[1:3], call("undo", component=3), call("undo", component=1), SKIP]
    results = designed(calls)[2]
    assert "numbers 1 to 2" in results[2]
    assert results[3].startswith("The draft is now: Contract designed().")


def test_a_replys_text_and_all_of_its_calls_are_kept():
    reply = ("I will jam it and look.", STRONG[2], STRONG[4])
    _, [card], results, bodies = designed([reply, PROPOSE])
    assert len(results) == 3 and "won 0 of 2" in results[1]
    assert bodies[1]["messages"][2]["content"] == "I will jam it and look."
    cited = [episode for episode, _ in card.diagnosis.cites]
    assert len(cited) == 2 and all(f"{episode} (lost" in results[1] for episode in cited)


def test_a_card_cites_no_bare_win_as_the_weakness():
    _, [card], _, _ = designed([STRONG[2], PROPOSE])
    assert (card.diagnosis.cites, card.diagnosis.fact) == ((), "")


def test_the_sessions_tokens_end_the_work_and_more_of_them_let_it_go_on():
    with designer_server(STRONG[2], PROPOSE) as (url, _):
        with Session(
            "s.duckdb", agent_recipe(url, "designer.tokens=10"), policy=quitter
        ) as session:
            assert "designer.tokens" in session.run()["failed"][0]["error"]
        with Session("s.duckdb", agent_recipe(url), policy=quitter) as session:
            assert session.run()["approved"] == 1


def test_a_server_that_states_no_context_gets_a_large_one_and_a_cut_is_told():
    own = ["designer.kind=agent", "designer.model=m"]
    long = [call("play", actions="\n".join(f"combine {n} 7 mul " + "x" * 900 for n in range(8)))]
    with designer_server(*long, STRONG[0], *long, STRONG[0], SKIP) as (url, _):
        own.append(f"designer.url={url}")
        assert recipe(*own).designer.context > 100_000
        with Session("s.duckdb", recipe(*own, "designer.context=4096"), policy=quitter) as session:
            session.run()
            assert "context of 4,096 tokens" in store.overview.warnings(session.db)[-1]
        with Session("s.duckdb", recipe(*own), policy=quitter) as session:
            assert store.overview.warnings(session.db) == []


def test_evidence_folds_repeats_and_names_like_episodes_together():
    looping = play(HAND, [WIN[0], *[WIN[0], Action("reset"), WIN[0]] * 3][:10])
    shown = evidence.transcript(looping, "It")
    assert shown.count("> reset") == 1 and "[2 more times: the last 3 steps]" in shown
    won = play(HAND, WIN)
    assert evidence.listing({1: won, 2: looping, 3: won}) == "1, 3 (won, all alike); 2 (truncated)"


def test_more_rollouts_and_then_quitting_leaves_the_verdict():
    with (
        designer_server(STRONG[2], PROPOSE) as (url, _),
        Session("s.duckdb", agent_recipe(url), policy=quitter) as session,
    ):
        session.run(None)
        session.review.more(1)
    assert query("s.duckdb", "SELECT verdict FROM candidates") == [{"verdict": "accept"}]


async def test_the_lab_shows_the_conversation_and_takes_a_line():
    with designer_server(STRONG[2], PROPOSE) as (url, bodies):
        session = Session("s.duckdb", agent_recipe(url), policy=quitter)
        async with lab(session, WIDE) as user:
            await user.press("m", "What should the designer know?")
            await user.types("Use a [b]jam[/].", "Use a [b]jam[/]. (not read yet)")
            await user.press("n", "waits for your decision")
            await user.sees("Thought Now propose."), await user.sees("why: A jam.")
            await user.press("enter", "Aim Shown. Only the antidote won 5")
    assert "The user says: Use a [b]jam[/]." in bodies[0]["messages"][-1]["content"]
