"""The adapter `gym` on a user's own module: what it shows, what wins, and which version it is."""

import sys
from pathlib import Path

import gymnasium
import pytest

from envlab import Action, InputError, load_recipe
from envlab.adapters.gym.adapter import Gym
from tests.needs import need_module
from tests.support import ROOT, do

FIELD = """
import gymnasium
import numpy as np
from field_rules import REWARDS

class Field(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(1)
    observation_space = gymnasium.spaces.Dict(cells=gymnasium.spaces.Box(0, 2000, (2000,), int))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = list(REWARDS)
        return {"cells": np.arange(2000)}, {}

    def step(self, action):
        return {"cells": np.arange(2000)}, self.left.pop(0), not self.left, False, {}

gymnasium.register("Field-v0", Field)
"""


@pytest.fixture
def field(monkeypatch):
    """Imports the environment afresh from a new folder."""

    def make(folder, rewards=(1,), source=FIELD, **options):
        Path(folder).mkdir()
        Path(folder, "own_field.py").write_text(source)
        Path(folder, "field_rules.py").write_text(f"REWARDS = {rewards}")
        monkeypatch.syspath_prepend(Path(folder).absolute())
        forget()
        return Gym(id="own_field:Field-v0", actions=["go"], **options)

    def forget():
        gymnasium.registry.pop("Field-v0", None)
        for name in ("own_field", "field_rules"):
            sys.modules.pop(name, None)

    yield make
    forget()


def wins(env, steps):
    env.reset("train-0")
    for _ in range(steps):
        env.step(Action("do", {"text": "go"}))
    return env.evaluate().success


def test_all_of_a_large_observation_is_shown(field):
    text = field("a").reset("train-0").text
    assert " 1000," in text and "..." not in text


def test_a_fingerprint_follows_the_source_and_its_imports_and_not_their_folder(field):
    first = field("a").fingerprint("train-0")
    assert field("moved").fingerprint("train-0") == first
    assert field("rules", rewards=(0,)).fingerprint("train-0") != first
    assert field("edited", source=FIELD.replace("pop(0)", "pop()")).fingerprint("train-0") != first


def test_a_last_reward_above_all_others_wins(field):
    assert wins(field("a", rewards=(-1, 20)), steps=2)
    assert not wins(field("b", rewards=(0.5, 0)), steps=2)


@pytest.mark.parametrize("rewards", [(0, 0.1), (1, 1)])
def test_a_partial_reward_or_one_for_every_step_needs_the_recipes_word(field, rewards):
    with pytest.raises(InputError, match=r"options\.success"):
        wins(field("a", rewards), steps=2)
    assert wins(field("b", rewards, success="terminated and reward > 0"), steps=2)


def grid(*changes):
    need_module("minigrid")
    return load_recipe(ROOT / "docs/examples/grid.toml", changes).benchmark.options


def test_a_wrapped_grid_world_is_read_as_text_and_takes_a_subset_of_its_actions():
    env = Gym(**grid())
    assert list(map(str, env.admissible())) == ["left", "right", "forward", "pickup", "toggle"]
    rows = env.reset("train-0").text.split()
    assert rows[0] == rows[-1] == "#####" and set("KDG") <= set("".join(rows))
    assert env.step(do("left")[0]).observation.text.split() != rows
    assert env.number_of("toggle") == 5


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("actions={fly=9}", "fly is 9"),
        ("wrappers=['os:system']", "no subclass of gymnasium.Wrapper"),
        ("wrappers=[{name='NoSuchWrapper'}]", "NoSuchWrapper"),
    ],
)
def test_a_wrong_action_or_wrapper_is_named(change, said):
    with pytest.raises(InputError, match=said):
        Gym(**grid(f"benchmark.options.{change}"))


def test_a_wrapper_takes_arguments():
    limit = {"name": "TimeLimit", "kwargs": {"max_episode_steps": 1}}
    options = grid()
    env = Gym(**options | {"wrappers": [*options["wrappers"], limit]})
    env.reset("train-0")
    assert env.step(do("left")[0]).truncated
