import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import pytest

from envlab import Action, Chain, InputError, Parameter, Tool, Turn, read_session, roll_out
from envlab.rollout import prompt
from envlab.rollout.examples import Examples
from envlab.rollout.turn import Earlier
from tests.needs import need_model
from tests.support import HAND, LAKE, assert_golden, do, lake_recipe

SHELL = Tool("bash", "Run a command.", (Parameter("command"),))
TURN = Turn(
    "b",
    "t",
    "Do the task.",
    "The task.",
    [(do("left")[0], "A wall.")],
    [SHELL],
    do("left", "right"),
    0,
)


def built(turn, room=400, form="transcript", examples=()):
    return prompt.build(turn, examples, form, room, lambda text: len(text) // 4)


def build(*args, **kwargs):
    return built(*args, **kwargs).prompt


def test_the_prompts_of_both_styles():
    free = replace(TURN, admissible=None, history=[(Action("bash", {"command": "ls"}), "a.txt")])
    example = ("Another task.\n> right\nDone.",)
    chats = [
        "\n".join(f"[{m['role']}]\n{m['content']}" for m in build(t, 400, "chat", example))
        for t in (TURN, free)
    ]
    assert_golden(
        "policy.txt", "\n\n=====\n\n".join([build(TURN, examples=example), build(free), *chats])
    )


def test_a_long_history_keeps_the_task_and_the_last_steps_and_is_cut_seldom():
    history = [(do("left")[0], f"Observation {n}. " + "x" * 40) for n in range(60)]
    prompts = [build(replace(TURN, history=history[:n])) for n in range(1, 61)]
    for n, text in enumerate(prompts):
        assert "The task." in text and f"Observation {n}." in text and len(text) // 4 <= 400
    assert sum(not b.startswith(a) for a, b in pairwise(prompts)) <= 60 / 3


def walk(steps, seen="x" * 200):
    menus = [do(f"go {n}", "look") for n in range(steps + 1)]
    history = [(menus[n][0], f"Room {n}. {seen}") for n in range(steps)]
    earlier = tuple(Earlier(menu, f"Thought {n}.") for n, menu in enumerate(menus[:-1]))
    return replace(TURN, history=history, earlier=earlier, admissible=menus[-1])


@pytest.mark.parametrize("form", ["chat", "tools"])
def test_a_chat_only_grows_until_it_is_full(form):
    chats = [built(walk(n), 4000, form) for n in range(30)]
    assert all(b.prompt[: len(a.prompt)] == a.prompt for a, b in pairwise(chats))
    assert not any(chat.trimmed for chat in chats)
    assert chats[2].prompt[-1]["content"].endswith("ctions: go 2; look")
    assert ("Thought 0." in str(chats[2].prompt)) == (form == "tools")


def test_old_menus_go_first_then_old_observations_and_then_old_actions():
    def has(room):
        one = built(walk(20), room, "chat")
        text = str(one.prompt)
        assert "Room 19." in text and "go 20; look" in text and bool(one.trimmed) == (room < 9999)
        return "go 0; look" in text, "Room 0." in text, "'go 0'" in text

    assert has(9999) == (True, True, True)
    assert has(900) == (False, False, True)
    assert has(300) == (False, False, False)
    assert "Room 0." in str(chat := build(walk(20, ""), 420, "chat")) and "go 0; l" not in str(chat)


def test_the_count_is_that_of_the_tokens_left_out():
    turn = replace(TURN, history=[(do("left")[0], "z" * 40_000)])
    assert built(turn).trimmed == pytest.approx(10_000 - len(build(turn)) // 4, abs=20)


def test_a_run_warns_of_trimmed_prompts_with_their_count():
    changes = [f"policy.model={need_model('smollm2-135m')}", "policy.context=256"]
    changes += ["tasks.limit=1", "tasks.max_steps=6", "policy.examples=0"]
    changes += ["designer.kind=backplay", "rigger.attempts=1"]
    sets = [f"--set={change}" for change in changes]
    done = subprocess.run(
        [sys.executable, "-m", "envlab", "run", "demo", "--db=s.duckdb", "--approve=auto", *sets],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    count = len(read_session("s.duckdb", "FROM trims WHERE tokens > 0"))
    assert count > 1 and f"Warning: {count} prompts had to be trimmed" in done.stderr


def test_a_huge_observation_loses_its_middle():
    text = build(
        replace(
            TURN, first="Start " + "y" * 10**6 + " goal", history=[(do("left")[0], "z" * 10**6)]
        )
    )
    assert "Start" in text and "goal" in text and len(text) // 4 <= 400


def test_after_a_handover_it_is_the_second_task_that_is_kept():
    history = [(do("left")[0], "The second task." if n == 2 else "x" * 80) for n in range(40)]
    assert "The second task." in build(replace(TURN, history=history, handover=3))


def test_examples_are_wins_on_other_training_tasks(benchmarks):
    examples = Examples(benchmarks, 2, {"train-98"})
    assert all(text.endswith("You reach the goal.") for text in examples("frozenlake", "train-99"))
    assert [task for _, task in examples._played] == ["train-97", "train-96"]


@pytest.mark.parametrize(
    ("model", "style"),
    [*(("smollm2-135m", s) for s in ("chat", "transcript", "tools")), ("granite-350m", "tools")],
)
def test_a_real_model_acts_with_the_tools_of_the_task_that_it_is_in(model, style):
    changes = (
        f"policy.model={need_model(model)}",
        f"policy.style={style}",
        "policy.examples=0",
    )
    recipe = lake_recipe(*changes, "tasks.max_steps=2", "policy.threads=1")
    [episode] = roll_out(LAKE.wrap(Chain(next=HAND, when={"steps": 1})), recipe=recipe)
    assert episode.sent[0].name == "do" and episode.sent[1].name in ("combine", "reset", "stop")
    assert not any(step.refused for step in episode.steps)


def test_instructions_that_fill_the_context_are_refused():
    with pytest.raises(InputError, match=r"policy\.context"):
        build(replace(TURN, instructions="word " * 999))
