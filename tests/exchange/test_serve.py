"""`envlab serve`, through OpenEnv's own client."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Barrier

import pytest
import requests

from envlab import Stack, Stage, contract, play
from envlab.loop.probes import solution_of
from envlab.loop.strengths import of_stack
from tests.needs import need_model, need_module, needed
from tests.serving import running, serving
from tests.support import ROOT, do, envlab, lake_session, until

GenericEnvClient = needed("openenv.core").GenericEnvClient
CLIENTS = 8
VANISHING = """
import sys, time
from websockets.sync.client import connect
socket = connect(sys.argv[1].replace("http", "ws") + "/ws")
socket.send('{"type": "reset"}')
assert "admissible" in socket.recv()
print('{"url": null}', flush=True)
time.sleep(600)
"""


def client(url):
    return GenericEnvClient(url, connect_timeout_s=120).sync()


def finish(env, actions):
    return [env.step({"text": str(action)}) for action in actions][-1]


@pytest.fixture(scope="module")
def taxis(benchmarks):
    """Each stack starts two steps into its solution and behind a Contract, with the steps left."""
    found = {}
    for task in list(benchmarks.tasks("taxi").values())[:CLIENTS]:
        path = solution_of(bare := Stack(benchmark="taxi", task=task.id), benchmarks)
        stage = Stage(actions=path[:2], origin="solution")
        found[task.id] = bare.wrap(stage, contract("redact_words")), path[2:]
    return found


@pytest.fixture(scope="module")
def url(taxis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    for stack, _ in taxis.values():
        stack.save(folder / f"{stack.hash}.json")
    with serving(folder, "--clients", CLIENTS) as server:
        yield server.url


def test_a_harnessed_taxi_is_played_to_a_win(url, taxis):
    assert url.startswith("http://127.0.0.1:")
    with client(url) as env:
        first = env.reset(seed=3).observation
        stack, path = taxis[first["task"]]
        direct = play(stack, path, seed=3)
        assert (first["text"], first["stack"]) == (direct.start.shown.text, stack.hash)
        assert str(path[0]) in first["admissible"]
        results = [env.step({"text": str(action)}) for action in path]
        assert [one.observation["text"] for one in results] == [s.shown.text for s in direct.steps]
        assert [(one.reward, one.done) for one in results[-2:]] == [(0, False), (1, True)]
        assert results[-1].observation["outcome"] == "won"
        assert env.state()["step_count"] == len(path)
        assert env.reset(seed=3).observation == first
        assert len({env.reset(seed=seed).observation["task"] for seed in range(40)}) == CLIENTS


def test_eight_clients_at_once_see_their_own_episodes_and_a_ninth_is_refused(url, taxis):
    turns = Barrier(CLIENTS, timeout=120)
    steps = min(len(path) for _, path in taxis.values())

    def drive(env, task):
        seen = [env.reset(task=task, seed=0).observation["text"]]
        for action in taxis[task][1][:steps]:
            turns.wait()
            seen.append(env.step({"text": str(action)}).observation["text"])
        return seen

    with ExitStack() as held, ThreadPoolExecutor(CLIENTS) as pool:
        seen = list(pool.map(drive, [held.enter_context(free(url)) for _ in taxis], taxis))
        with client(url) as ninth, pytest.raises(RuntimeError, match="CAPACITY_REACHED"):
            ninth.reset()
    direct = [play(stack, path[:steps]) for stack, path in taxis.values()]
    assert seen == [[s.shown.text for s in (one.start, *one.steps)] for one in direct]


def free(url):
    """A client that the server has made room for."""

    def attempt():
        env = client(url)
        with suppress(RuntimeError):
            env.reset()
            return env
        env.close()

    return until(attempt)


def test_a_client_that_is_killed_frees_its_environment(url):
    with ExitStack() as held:
        for _ in range(CLIENTS - 1):
            held.enter_context(free(url))
        with running([sys.executable, "-c", VANISHING, url]) as last:
            with client(url) as refused, pytest.raises(RuntimeError, match="CAPACITY_REACHED"):
                refused.reset()
            last.kill()
        assert held.enter_context(free(url)).reset().observation["admissible"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tsk": "x"}, "Did you mean task"),
        ({"task": "nowhere"}, "No stack"),
        ({"stack": "0" * 12}, "No stack"),
        ({"seed": "one"}, "seed"),
        ({"index": 99}, "has 8 stacks"),
    ],
)
def test_a_bad_reset_is_explained_and_the_episode_goes_on(url, options, said):
    with free(url) as env:
        with pytest.raises(RuntimeError, match=said):
            env.reset(**options)
        assert env.step({"text": "fly"}).observation["refused"]


def test_an_episode_ends_at_its_limit_and_takes_no_more_steps(url):
    steps = requests.post(f"{url}/envlab/task", json={"split": "train", "index": 0}).json()
    with free(url) as env:
        last = finish(env, do("pickup") * steps["task"]["max_steps"])
        assert (last.done, last.reward, last.observation["truncated"]) == (True, 0, True)
        with pytest.raises(RuntimeError, match="Call reset"):
            env.step({"text": "pickup"})


def test_a_step_over_plain_http_is_told_where_episodes_are_played(url):
    answer = requests.post(f"{url}/step", json={"action": {"text": "north"}})
    assert answer.status_code == 400 and "/ws" in answer.json()["detail"]


def test_a_sessions_stage_shortens_as_it_is_won_and_grows_as_it_is_lost(benchmarks):
    with lake_session("tasks.limit=1", "train.group=2") as session:
        assert session.run()["approved"] == 1
    with serving(session.path, "--adaptive") as server, client(server.url) as env:
        first = env.reset().observation
        path = solution_of(Stack(benchmark="frozenlake", task=first["task"]), benchmarks)

        def win(**options):
            """Returns the steps that it took, found by trying each suffix of the solution."""
            key = env.reset(**options).observation["stack"]
            bare = Stack(benchmark="frozenlake", task=first["task"])
            stages = {
                bare.wrap(Stage(actions=path[:n], origin="solution")).hash: n
                for n in range(1, len(path))
            }
            rest = path[stages.get(key, 0) :]
            assert finish(env, rest).reward == 1
            return len(rest)

        began = win()
        assert [win(), win(stack=first["stack"]), win()] == [began, began, began + 1]
        assert [win(), win()] == [began + 1, began + 2]
        for _ in range(3):  # one loss evens out the last win, and two more make it easier
            env.reset()
            while not env.step({"text": "fly"}).done:
                pass
        assert win() == began + 1


def test_a_stack_file_has_the_strengths_of_its_outermost_component():
    bare = Stack(benchmark="taxi", task="t")
    flaky = bare.wrap(contract("flaky_tools"))
    assert flaky in of_stack(flaky) and len(of_stack(flaky)) == 6
    solved = bare.wrap(Stage(actions=do("a", "b", "c"), origin="solution"))
    lengths = [sum(len(c.actions) for c in one.components) for one in of_stack(solved)]
    assert lengths == [3, 2, 1, 0]
    assert of_stack(manual := bare.wrap(Stage(actions=do("a", "b")))) == [manual]


def test_bad_input_is_explained(taxis):
    next(iter(taxis.values()))[0].save("taxi.json")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = envlab("serve", "taxi.json", "--port", taken.getsockname()[1], code=2)
    assert "Address already in use" in said
    assert "32 episodes" in envlab("serve", "taxi.json", "--port", 0, "--clients", 99, code=2)
    assert "Contract alone" in envlab("serve", ROOT / "components/flaky_tools.py", code=2)


def test_the_trl_example_takes_a_step_with_a_gradient(benchmarks):
    need_module("trl")
    from safetensors.torch import load_file

    from envlab.llm import pull

    model = pull.unquantised(need_model("smollm2-135m"), lambda *_: None).folder
    path = solution_of(bare := Stack(benchmark="frozenlake", task="train-0"), benchmarks)
    bare.wrap(Stage(actions=path[:-1])).save("lake.json")
    with serving("lake.json", "--set", "tasks.max_steps=2") as server:
        script = ROOT / "docs/examples/trl_grpo.py"
        subprocess.run([sys.executable, script, server.url, model, "1"], check=True)
    weights = load_file(Path("trl-lora/adapter_model.safetensors"))
    assert any(weight.abs().sum() > 0 for name, weight in weights.items() if "lora_B" in name)
