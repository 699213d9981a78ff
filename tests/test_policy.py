from dataclasses import replace
from itertools import pairwise

import pytest

from envlab import Action, Chain, InputError, Parameter, Tool, Turn, roll_out
from envlab.rollout import prompt
from envlab.rollout.examples import Examples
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


def build(turn, room=400, chat=False, examples=()):
    return prompt.build(turn, examples, chat=chat, room=room, count=lambda text: len(text) // 4)


def test_the_prompts_of_both_styles():
    free = replace(TURN, admissible=None, history=[(Action("bash", {"command": "ls"}), "a.txt")])
    example = ("Another task.\n> right\nDone.",)
    chats = [
        "\n".join(f"[{m['role']}]\n{m['content']}" for m in build(t, 400, True, example))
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
    assert sum(not b.startswith(a) for a, b in pairwise(prompts)) <= 60 / prompt.BLOCK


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


@pytest.mark.parametrize("style", ["chat", "transcript"])
def test_a_real_model_acts_with_the_tools_of_the_task_that_it_is_in(style):
    changes = (
        f"policy.model={need_model('smollm2-135m')}",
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
