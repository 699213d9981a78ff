"""The test of aim, chance, and components that do not give themselves away."""

import random
from pathlib import Path

import pytest

from envlab import Contract, InputError, Session, Stack, Stage, contract, judge, play, store
from envlab.criteria.aimed.rule import AimRule
from envlab.exchange.rules import rules_code
from envlab.harness.game import Episode, begin
from envlab.loop.checks import check
from envlab.loop.hints import hints
from envlab.rollout.job import Job
from envlab.scoring.weaknesses import WEAKNESSES
from envlab.session import judging
from envlab.store import Arm, Diagnosis, Pairs, Verdict
from envlab.store.candidates import Proposal
from envlab.views.formatting import card_text, causes
from tests.planted import ANTIDOTE, DICE, HAND, JAMMED, STAGED, deaf, fickle, quitter, recipe
from tests.support import ROOT, WIN, do, envlab

RULE = AimRule(24)
ROOM = Stack(benchmark="fetch", task="train-0")


def judged(stack, policy=quitter, antidote=ANTIDOTE, *changes):
    return judging.judge(stack, recipe(*changes), policy, antidote, None)


@pytest.mark.parametrize(
    ("stack", "policy", "verdict", "rollouts"),
    [
        (JAMMED, quitter, "accept", 10),
        (HAND.wrap(DICE), quitter, "off_target", 14),
        (STAGED, quitter, "too_easy", 14),
        (JAMMED, deaf, "aim_not_shown", 14),
    ],
)
def test_verdicts(stack, policy, verdict, rollouts):
    found = judge(stack, policy=policy, recipe=recipe(), antidote=ANTIDOTE)
    assert (found.verdict, found.rollouts) == (verdict, rollouts)


def test_the_band_calls_the_aimed_stack_too_hard_and_accepts_the_noise():
    band = recipe("rigger.objective=band")
    verdicts = [judge(s, policy=quitter, recipe=band).verdict for s in (JAMMED, HAND.wrap(DICE))]
    assert verdicts == ["too_hard", "accept"]


def test_a_policy_that_any_hint_only_reshuffles_is_seldom_called_aimed():
    verdicts = [judged(STAGED, fickle, ANTIDOTE, f"seed={n}")[0].verdict for n in range(8)]
    assert verdicts.count("accept") <= 1 and "off_target" in verdicts


def test_the_exact_odds_are_those_of_a_simulation_and_meet_the_targets():
    def simulated(placebo, antidote, rng):
        outcomes = []
        while not (verdict := outcomes and RULE.judge(Pairs.of(outcomes))):
            more = RULE.needed(Pairs.of(outcomes))
            outcomes += [(rng.random() < placebo, rng.random() < antidote) for _ in range(more)]
        return verdict is Verdict.ACCEPT, 2 * len(outcomes)

    rng = random.Random(0)
    accepted, spent = zip(*(simulated(0.2, 0.5, rng) for _ in range(600)), strict=True)
    assert RULE.odds(0.2, 0.5) == pytest.approx((sum(accepted) / 600, sum(spent) / 600), rel=0.08)
    assert max(RULE.odds(n / 10, n / 10)[0] for n in range(11)) < 0.05 < 0.9 < RULE.odds(0.5, 1)[0]


@pytest.mark.parametrize(
    "antidote",
    [*sorted({weakness.antidote for weakness in WEAKNESSES.values()}), "Retry it.", "Look. " * 40],
)
def test_the_placebo_is_as_long_as_the_antidote(antidote):
    made = hints(antidote)
    assert abs(len(made.placebo) - len(made.antidote)) <= 3


def test_the_card_tells_chance_under_every_objective_and_aim_where_it_was_tested():
    aimed = causes(judged(JAMMED)[1])
    assert aimed["Aim"].startswith("Shown") and aimed["Chance"].endswith("none.")
    card = judged(HAND.wrap(DICE), quitter, None, "rigger.objective=band")[1]
    lost = card.rollouts - card.wins
    assert f"Of {lost} losses, a Contract's random choices decided {lost}." in card_text(card)
    assert "Aim:" not in card_text(card)
    flaky = HAND.wrap(contract("flaky_tools", rate=0.2))  # whoever tries again mostly wins
    chance = judged(flaky, quitter, None, "rigger.objective=band")[1].report.chance
    assert chance.least < chance.most == chance.losses


def test_an_antidote_that_spells_the_solution_is_pointed_out():
    card = judged(JAMMED, quitter, f"Try {WIN[0]} again.")[1]
    assert [warning.code for warning in card.report.warnings] == ["hint"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"placebo": "Be calm."}, "needs an antidote"),
        ({"antidote": " "}, "1 to 300"),
        ({"antidote": "Go.", "placebo": "Go."}, "the same"),
    ],
)
def test_bad_hints_are_refused(given, said):
    with pytest.raises(InputError, match=said):
        judge(JAMMED, policy=quitter, **given)


def test_temperature_0_and_held_out_tasks_are_refused():
    with pytest.raises(InputError, match="temperature 0"):
        judge(JAMMED, recipe=recipe("policy.temperature=0"), antidote=ANTIDOTE)
    with pytest.raises(InputError, match="held out"):
        judge(Stack(benchmark="frozenlake", task="test-0"), policy=quitter)


def test_the_command():
    JAMMED.save("s.json")
    Path("p.py").write_text(
        f"import sys\nsys.path.insert(0, {str(ROOT)!r})\nfrom tests.planted import *"
    )
    found = envlab("judge", "s.json", "--policy=p.py:quitter", f"--antidote={ANTIDOTE}", "--json")
    assert (found["verdict"], found["aim"]["pairs"]["helped"]) == ("accept", 5)
    envlab("judge", "s.json", "--policy=p.py:deaf", f"--antidote={ANTIDOTE}", code=1)
    assert "no function x" in envlab("judge", "s.json", "--policy=p.py:x", code=2)


def validated(session, variants, weakness="unchallenged"):
    session.jobs.advance(1)
    store.designer.save_diagnosis(session.db, 1, Diagnosis(weakness, "", "", (), ANTIDOTE))
    number = store.candidates.propose(session.db, 1, 1, "test", Proposal(variants, ""))
    session.jobs.advance(1)
    return store.candidates.get(session.db, number)


@pytest.mark.parametrize(
    ("weakness", "verdict"), [("stops_early", "accept"), ("loops", "off_target")]
)
def test_the_losses_must_show_the_diagnosed_fact(weakness, verdict):
    with Session("s.duckdb", recipe("designer.kind=backplay"), policy=quitter) as session:
        assert validated(session, [JAMMED], weakness).verdict == verdict


def test_the_band_tunes_the_strength_and_does_not_veto():
    rates = [HAND.wrap(contract("flaky_tools", rate=rate)) for rate in (0.1, 0.2, 0.5)]
    changes = "designer.kind=backplay", "tasks.max_steps=30"
    with Session(
        "s.duckdb", recipe(*changes, "rigger.band=[0.01, 0.02]"), policy=quitter
    ) as session:
        found = validated(session, rates)
    assert found.accepted and len(found.trials) > 1 and found.body == rates[2]


def test_a_win_with_the_antidote_is_a_proof_and_a_lesson_without_the_hint():
    changes = "designer.kind=backplay", "rigger.use_solutions=false"
    with Session("s.duckdb", recipe(*changes), policy=quitter) as session:
        found = validated(session, [JAMMED])
        session.review.approve(found.id)
        lesson = session.arms(Job()).lesson(Arm.HARNESSED, 18)
        wins = store.episodes.distinct_wins(session.db, lesson.paid)
        assert found.report.proof and (found.wins, found.rollouts) == (0, 5)
        assert [win.purpose for win in wins] == ["antidote"] and lesson.rigging == 8 + 10
        session.review.undo(found.id), session.review.more(found.id), session.jobs.advance(1)
        assert store.candidates.get(session.db, found.id).aim.pairs.helped == 13
        assert session.db.rows("SELECT DISTINCT skills FROM episodes") == [{"skills": []}]


def test_a_stage_can_go_without_its_recap_and_stored_hashes_hold(benchmarks):
    with begin(Episode(ROOM, 0), benchmarks) as game:
        first, action = game.episode.start.shown.text, game.admissible()[0]
    told, untold = (ROOM.wrap(Stage(actions=[action], recap=recap)) for recap in (True, False))
    assert play(untold, []).start.shown.text == first != play(told, []).start.shown.text
    untold.save("s.json")
    assert Stack.load("s.json") == untold and "recap" not in told.model_dump_json()


def refusing(arguments):
    return Contract(
        source=f"def filter_action(action, env_state):\n    return Blocked({arguments})\n"
    )


def test_a_block_can_look_like_the_benchmarks_own_refusal():
    [bare], [blocked] = (
        play(stack, do("fly")).steps for stack in (ROOM, ROOM.wrap(refusing("as_refusal=True")))
    )
    assert blocked.shown.text == bare.shown.text and blocked.ran is None and blocked.blocked
    assert play(HAND.wrap(refusing("'No.', True")), WIN[:1]).steps[0].shown.text == "No."
    assert "no one refusal" in play(HAND.wrap(refusing("as_refusal=True")), WIN[:1]).error
    with pytest.raises(InputError, match="no as_refusal"):
        rules_code(refusing("as_refusal=True"))


def offering(expression):
    return Contract(
        source=f"def filter_admissible(commands, env_state):\n    return {expression}\n"
    )


def test_a_contract_can_remove_and_add_offered_actions(benchmarks):
    with begin(Episode(ROOM, 0), benchmarks) as game:
        own = game.admissible()
    with begin(Episode(ROOM.wrap(offering("commands[1:] + ['lift lid']")), 0), benchmarks) as game:
        assert game.admissible() == own[1:] + do("lift lid")
    for wrong in ("[]", "None", "[1]"):
        assert "a list of one or more texts" in play(ROOM.wrap(offering(wrong)), []).error
    with pytest.raises(InputError, match="no filter_admissible"):
        rules_code(offering("commands"))


def test_a_helper_of_the_same_name_is_no_hook():
    source = "def filter_admissible(x):\n    return x\n\n"
    source += "def filter_action(action, env_state):\n    return filter_admissible(action)\n"
    assert play(HAND.wrap(Contract(source=source)), WIN).outcome == "won"


def test_a_contract_that_only_the_designers_actions_reach_is_sound(benchmarks):
    source = "def filter_action(action, env_state):\n"
    source += "    return Blocked('No.') if command(action) == 'say xyzzy' else action\n"
    stack = ROOM.wrap(Contract(source=source))
    assert [problem.code for problem in check(stack, benchmarks).problems] == ["no_effect"]
    assert not check(stack, benchmarks, paths=[do("say xyzzy")]).problems
