"""What a `_Rules` class gets as it does upstream, and what any Contract may do to the menu."""

import json
from pathlib import Path

import pytest

from envlab import Contract, InputError, load_recipe, roll_out
from envlab.exchange import checkpoint, corpus, importing
from envlab.harness.game import play
from envlab.loop.checks import check
from tests.exchange.test_upstream import LINE, NO_DIVISION, SKILL, imported, lines, saved
from tests.needs import need_data, need_module
from tests.support import CROSSING, HAND, LAKE, WIN, combine, do, hook, stage

MENU = "observation.data['admissible_commands']"


def showing(expression, before="pass"):
    return f"""class _Rules(Rules):
    def filter_observation(self, obs, env_state):
        {before}
        return Observation(text=str({expression}), data=obs.data)"""


def menu(expression):
    body = f"{MENU} = {expression}\nreturn observation"
    return hook("filter_observation", body)


def offered(stack):
    menus = []
    roll_out(stack, policy=lambda turn: menus.append(turn.admissible) or turn.admissible[0])
    return list(map(str, menus[0]))


def test_a_contract_narrows_and_orders_the_menu_but_cannot_add_to_it():
    inner = menu("['jump', 'up', 'down', 'left']")
    assert offered(LAKE.wrap(inner)) == ["up", "down", "left"]
    assert offered(LAKE.wrap(inner, menu(f"{MENU}[1:] + ['right']"))) == ["down", "left"]


def test_a_narrowed_menu_is_an_effect_and_a_win_outside_it_is_no_proof(benchmarks):
    kept, lost = (
        check(LAKE.wrap(menu(f"[c for c in {MENU} if c != {word!r}]")), benchmarks, wins=[CROSSING])
        for word in ("up", "down")
    )
    assert kept.problems == lost.problems == () and kept.proof and not lost.proof


def test_a_menu_that_is_no_list_of_texts_is_an_error(benchmarks):
    assert play(LAKE.wrap(menu("'up'")), [], benchmarks).error_code == "return_type"


def test_classes_share_their_extras_within_an_episode(benchmarks):
    counting = showing("obs.text", "env_state.extras['n'] = env_state.extras.get('n', 0) + 1")
    stack = checkpoint.read(saved(counting, showing("env_state.extras")))
    for _ in range(2):
        episode = play(stack, WIN[:1], benchmarks)
        assert [episode.start.shown.text, episode.steps[0].shown.text] == ["{'n': 1}", "{'n': 2}"]


def test_a_field_that_a_rule_adds_to_the_state_lasts(benchmarks):
    code = showing("env_state.n", "env_state.n = getattr(env_state, 'n', 0) + 1")
    assert play(checkpoint.read(saved(code)), WIN, benchmarks).steps[1].shown.text == "3"


def test_alfworlds_counts_are_upstreams():
    need_module("alfworld")
    recipe = load_recipe("alfworld-small", [f"benchmark.data={need_data('alfworld')}"])
    counts = showing("[env_state.step_count, env_state.repetition_count]")
    own = hook("filter_observation", "return Observation(str(env_state.step_count))")
    with recipe.benchmarks() as pool:
        game = recipe.bare(recipe.training_tasks(pool)[0]).wrap(stage(*do("inventory")))
        steps = play(game.wrap(Contract(source=counts)), do("x", "x", "look"), pool).steps
        assert [step.shown.text for step in steps] == ["[1, 1]", "[2, 2]", "[3, 1]"]
        assert play(game.wrap(own), [], pool).start.shown.text == "1"


def test_an_idle_setup_action_is_a_warning_upstream_and_an_error_of_ours(benchmarks):
    actions = [combine(9, 9, "mul"), WIN[0]]
    theirs = checkpoint.read(saved(actions=actions))
    report = check(theirs, benchmarks)
    assert report.problems == () and "action 1" in report.warnings[0].message
    assert play(theirs, WIN[1:], benchmarks).outcome == "won"
    assert check(HAND.wrap(stage(*actions)), benchmarks).problems[0].code == "stage_refused"


def test_a_retired_method_is_a_warning_upstream_and_an_error_of_ours(benchmarks):
    code = f"{NO_DIVISION}\n    def setup_initial_state(self, state): self.inner.reset()"
    report = check(checkpoint.read(saved(code)), benchmarks)
    assert report.problems == () and "setup_initial_state" in report.warnings[0].message
    assert check(HAND.wrap(Contract(source=code)), benchmarks).problems


def test_an_older_corpus_line_keeps_its_rule():
    old = NO_DIVISION.replace("_Rules(Rules)", "_Mutation(MutationLayer)")
    line = {key: value for key, value in LINE.items() if key != "rules_code"}
    assert corpus.read({**line, "mutation_code": old}) == corpus.read(LINE)


@pytest.mark.parametrize(
    ("moved", "said"),
    [
        ({"rules_code": "", "rule": NO_DIVISION}, "under 'rule'"),
        ({"in_env_actions": [], "setup": LINE["in_env_actions"]}, "under 'setup'"),
        ({"mutation_code": "x = 1"}, "both"),
    ],
)
def test_no_rule_is_dropped_in_silence(moved, said):
    with pytest.raises(InputError, match=said):
        corpus.read(LINE | moved)


def test_a_folder_comes_in_whole_or_not_at_all():
    Path("all").mkdir()
    with pytest.raises(InputError, match=r"no \.json"):
        importing.read(Path("all"))
    Path("all/a.JSON").write_text(json.dumps(saved(NO_DIVISION), indent=1))
    Path("all/notes.txt").write_text("mine")
    lines(SKILL, {"hello": 1}, name="all/b.jsonl")
    with pytest.raises(InputError, match=r"b\.jsonl, line 2"):
        imported(Path("all"))
    lines(SKILL, name="all/b.jsonl")
    result = imported(Path("all"))
    assert (result["stacks"], result["skills"], result["known"]) == (1, 1, 0)
