import runpy
import warnings
from functools import partial

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import envlab
from envlab import Chain, InputError, contract, make_env
from tests.support import HAND, LAKE, ROOT, WIN, hook, lake_session, stage

ACCENTED = hook("filter_observation", 'return Observation(observation.text + "\\n雪 é 🙂")')


def test_the_guides_example_runs(capsys):
    runpy.run_path(str(ROOT / "docs/examples/api.py"))
    lines = capsys.readouterr().out.splitlines()
    approved = envlab.read_session("mine.duckdb", "FROM candidates WHERE decision = 'approved'")
    assert (lines[0], lines[2]) == ("won", f"{len(approved)} approved") and len(approved)


def test_every_export_exists_and_is_documented():
    page = (ROOT / "docs/python.md").read_text()
    for name in envlab.__all__:
        assert getattr(envlab, name) and f"`{name}" in page


@pytest.mark.parametrize(
    "stack", [HAND, LAKE.wrap(contract("flaky_tools"), ACCENTED, Chain(next=HAND))]
)
def test_a_stack_file_passes_check_env(stack):
    stack.save("stack.json")
    with make_env("stack.json") as env, warnings.catch_warnings(action="error"):
        check_env(env, skip_render_check=True)
        assert env.reset()[0] == env.render() and env.step("up")[0] == env.render()


def test_the_reward_is_the_verifiers_and_the_limit_truncates():
    with make_env(HAND.wrap(stage(*WIN[:3]))) as env:
        env.reset()
        assert env.step("stop")[1:4] == (1.0, True, False)
        env.reset()
        assert [env.step("nonsense")[1:4] for _ in range(10)][-2:] == [
            (0, False, False),
            (0, False, True),
        ]
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step("stop")


@pytest.mark.parametrize(
    "vector",
    [
        gymnasium.vector.SyncVectorEnv,
        partial(gymnasium.vector.AsyncVectorEnv, shared_memory=False, context="spawn"),
    ],
)
def test_vector_environments_carry_unicode(vector):
    envs = vector([lambda: make_env(HAND.wrap(stage(*WIN[:3]), ACCENTED))] * 2)
    observations, _ = envs.reset(seed=1)
    assert all(text.endswith("雪 é 🙂") for text in observations)
    assert list(envs.step(("stop", "reset"))[1]) == [1, 0]
    assert "[24]" in envs.step(("stop", "stop"))[0][0]  # it has reset itself
    envs.close()


def test_a_sessions_approved_stacks_are_drawn_from():
    with lake_session() as session:
        session.run(None)
    with pytest.raises(InputError, match="no approved stack"):
        make_env("lake.duckdb")
    with lake_session() as session:
        session.run()
    approved = envlab.read_session("lake.duckdb", "FROM candidates WHERE decision = 'approved'")
    with make_env("lake.duckdb") as env:
        assert {env.reset(seed=n)[1]["stack"] for n in range(20)} == set(approved["stack"])
        for task, key in zip(approved["task"], approved["stack"], strict=True):
            assert env.reset(options={"task": task})[1]["stack"] == key
            assert env.reset(options={"stack": key})[1]["task"] == task
        for wrong, said in [({"task": "none"}, "No stack"), ({"tsak": 1}, "no option 'tsak'")]:
            with pytest.raises(InputError, match=said):
                env.reset(options=wrong)
