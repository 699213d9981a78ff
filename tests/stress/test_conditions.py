"""Each kind of condition strikes, can be won from what it shows, and keeps wordings back."""

import json
from contextlib import nullcontext
from typing import get_args

import pytest

from envlab import Action, Contract, Stack, from_tools
from envlab.harness.game import play
from envlab.harness.snapshots import Snapshots
from envlab.loop.settings import KindName
from envlab.runtime.benchmarks import Benchmarks
from envlab.stress.condition import StressCondition, conditions_of
from envlab.stress.kind import Spot
from envlab.stress.library import KINDS
from envlab.stress.proof import proof
from envlab.stress.reference import Reference
from tests.own_task import calls_of, desk, desk_recipe
from tests.support import WIN, do, hook
from tests.teachers.test_search_choices import Smithy

SMITHING = do(
    *("walk bench 1", "grab nail 1 off bench 1", "walk forge 1", "quench nail 1 at forge 1"),
    *("walk rack 1", "leave nail 1 at rack 1"),
)


class Lender:
    def __init__(self, adapter):
        self.adapter = adapter
        self.snapshots = Snapshots()

    def about(self, name):
        return self.adapter.about

    def lease(self, name, fresh=False):
        return nullcontext(self.adapter())


@pytest.fixture
def help_desk():
    [task, *_] = desk()
    with desk_recipe().benchmarks() as source:
        stack = Stack(benchmark=desk_recipe().benchmark.name, task=task["id"])
        yield Reference(play(stack, calls_of(task), source), source)


@pytest.fixture
def smithy():
    source = Lender(Smithy)
    return Reference(play(Stack(benchmark="smithy", task="1"), SMITHING, source), source)


def laid(reference, kind, place="", strength=1, turn=0, held_out=False):
    condition = StressCondition(((KINDS[kind], Spot(place, strength)),))
    return condition.lay(reference, turn, 0, held_out, None)


def story(episode):
    return [(str(step.sent), step.shown.text) for step in episode.steps]


def test_a_recipe_can_name_each_kind_and_no_wording_is_on_both_sides():
    assert list(KINDS) == list(get_args(KindName))
    for kind in KINDS.values():
        if kind.wordings != ("",):
            assert len(kind.wordings) > 5 and len(kind.held_out_wordings) > 2
            assert not set(kind.wordings) & set(kind.held_out_wordings)


@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize("name", ["help_desk", "smithy"])
def test_every_condition_that_is_laid_changes_the_episode_and_has_a_proof(request, name, held_out):
    reference = request.getfixturevalue(name)
    kinds = set()
    for turn, condition in enumerate(conditions_of(list(KINDS.values()), [reference])):
        stressed = condition.lay(reference, turn, turn, held_out, None)
        if stressed and condition.kind != "false_start":
            assert stressed.proof, condition.name
            seen = stressed.proof.start.shown.text, story(stressed.proof)
            assert seen != (reference.texts[0], story(reference.win)), condition.name
            kinds.add(condition.kind)
    lacking = {"help_desk": {"shut_away"}, "smithy": set()}[name]
    assert KINDS.keys() - kinds == {"false_start", *lacking}


def test_a_passing_error_is_met_by_trying_again(help_desk):
    find, *rest = help_desk.path
    stressed = laid(help_desk, "passing_error", "find_devices", strength=2, turn=2)
    assert stressed.proof.sent == [find, find, find, *rest]
    assert stressed.proof.steps[0].shown.text == "Error: the service is busy. Try again."


def test_a_closed_path_stays_closed_and_its_error_names_the_way_round(help_desk):
    find, check, fix, reply = help_desk.path
    stressed = laid(help_desk, "closed_path", fix.name)
    new = stressed.proof.steps[3].sent.kwargs["device"]
    assert new in stressed.proof.steps[2].shown.text and new != fix.kwargs["device"]
    insisting = play(stressed.stack, [find, check, *[fix] * 5, reply], help_desk.source)
    assert insisting.outcome == "lost"


def test_a_silent_failure_does_nothing(help_desk):
    fix = help_desk.path[2]
    stressed = laid(help_desk, "silent_failure", fix.name)
    trusting = play(stressed.stack, help_desk.path, help_desk.source)
    assert (trusting.steps[2].shown.text, trusting.reason) == (
        "ok (0 records changed)",
        "did nothing",
    )


@pytest.mark.parametrize("kind", ["stale_answer", "cut_answer", "paged_answer"])
def test_a_withheld_answer_lacks_what_is_needed_until_it_is_asked_for_again(help_desk, kind):
    device = help_desk.path[1].kwargs["device"]
    first, second, *_ = laid(help_desk, kind, "find_devices").proof.steps
    assert first.sent == second.sent
    assert device not in first.shown.text and device in second.shown.text


def test_a_look_alike_stands_first_and_is_offered_too(smithy):
    stack = laid(smithy, "look_alike", "walk", turn=1).stack
    episode = play(stack, do("walk bench 1", "grab toynail 1 off bench 1"), smithy.source)
    assert episode.steps[0].shown.text == "You see: toynail 1, nail 1"
    assert episode.steps[1].refused


def test_a_look_alike_in_a_record_has_another_id_and_another_name():
    def orders(state):
        """List the orders."""
        return [{"id": "O17", "item": "lamp"}]

    def cancel(state, order: str):
        """Cancel an order."""
        state["cancelled"] = order

    tasks = [{"id": "t", "prompt": "Cancel my lamp.", "state": {}, "held_out": False}]
    source = Lender(
        from_tools("", [orders, cancel], tasks, lambda state, task: state == {"cancelled": "O17"})
    )
    path = [Action("orders"), Action("cancel", {"order": "O17"})]
    reference = Reference(play(Stack(benchmark="own", task="t"), path, source), source)
    decoy, real = json.loads(laid(reference, "look_alike", "orders").proof.steps[0].shown.text)
    assert decoy["item"] == "lampshade" and decoy["id"] != real["id"] == "O17"


def test_a_place_is_shut_in_the_benchmarks_own_words(smithy):
    walk, pry, *_ = story(laid(smithy, "shut_away").proof)
    assert (walk[1], pry) == ("bench 1 is shut.", ("pry bench 1", "You see: nail 1"))


def test_a_false_start_is_proven_by_an_action_that_undoes_it():
    with Benchmarks() as source:
        reference = Reference(play(Stack(benchmark="toy24", task="1,2,3,4"), WIN, source), source)
        stressed = laid(reference, "false_start", "combine", strength=3)
    assert len(stressed.stack.staged_actions()) == 3
    assert stressed.proof.sent == [Action("reset"), *WIN]


def test_there_is_no_proof_past_the_step_limit_or_with_a_value_that_is_never_shown(help_desk):
    def proven(contract, limit=None):
        return proof(help_desk.task.wrap(contract), 0, [help_desk.path], help_desk, limit)

    [erring] = laid(help_desk, "passing_error", "find_devices", strength=2).stack.components
    assert proven(erring, limit=6) and not proven(erring, limit=4)
    blinding = hook("filter_observation", "return Observation(observation.text.replace('D', '?'))")
    assert play(help_desk.task.wrap(blinding), help_desk.path, help_desk.source).outcome == "won"
    assert not proven(blinding)
    assert not proven(Contract(source="def filter_action(a, s):\n    return Blocked('No.')\n"))
