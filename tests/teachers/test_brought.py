"""Teachers that a user already has: logs, a function, and a model on a server."""

import json
from pathlib import Path

import pytest

import envlab
from envlab import Action, InputError, Session, store
from envlab.cli.teacher import with_teacher
from tests import support
from tests.mock_servers import http_server
from tests.own_task import NO_MODEL, calls_of, desk, desk_recipe, idler, restarter, say
from tests.support import lake_session, query

AGENT = "from tests.own_task import idler, restarter"


def taught(who, path="s.duckdb"):
    """The teacher's episodes by task, for a policy that does nothing."""
    with Session(path, desk_recipe(*with_teacher([], who)), policy=idler) as session:
        session.run()
        own = "SELECT id FROM episodes WHERE policy = 'teacher' AND NOT outdated"
        episodes = [store.episodes.load(session.db, number) for number in session.db.values(own)]
    return {episode.stack.task: episode.sent for episode in episodes}


def called(*actions):
    functions = [{"name": one.name, "arguments": json.dumps(one.kwargs)} for one in actions]
    calls = [{"id": "1", "type": "function", "function": function} for function in functions]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def log(task, actions, /, **more):
    *calls, last = actions
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": task["prompt"]}]
    for call in calls:
        messages += [called(call), {"role": "tool", "content": "Whatever it said then."}]
    messages.append({"role": "assistant", "content": [{"type": "text", **last.kwargs}]})
    return json.dumps({"messages": messages, **more})


def test_only_logs_that_the_verifier_passes_teach_and_without_their_refused_calls():
    a, b, c, *_, held_out = desk()
    lines = [
        log(a, [Action("restart", {"device": "none"}), *calls_of(a)[:-1], say("All well.")]),
        log(b, calls_of(b)[:2] + calls_of(b)[3:]),
        log(c | {"prompt": "In other words."}, calls_of(c), task=c["id"]),
        log(held_out, calls_of(held_out)),
    ]
    Path("logs.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    assert taught("logs.jsonl") == {
        a["id"]: [*calls_of(a)[:-1], say("All well.")],
        c["id"]: calls_of(c),
    }
    Path("logs.jsonl").write_text(lines[1])
    with pytest.warns(UserWarning) as warned:
        assert taught("logs.jsonl") == {}
    assert "on 0 of 16 tasks" in str(warned[-1].message)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "does not exist"),
        ("\n", "holds no chat"),
        ('{"turns": []}', "line 1: the key messages"),
    ],
)
def test_logs_that_cannot_be_read_are_refused_by_line(text, said):
    desk()
    if text:
        Path("logs.jsonl").write_text(text)
    with pytest.raises(InputError, match=said):
        taught("logs.jsonl")


def test_our_own_chat_export_teaches_as_the_function_that_played_it():
    tasks = desk()
    Path("agent.py").write_text(AGENT)
    envlab.score("a.duckdb", desk_recipe(), policy=restarter)
    envlab.export("a.duckdb", "wins.jsonl", "chat")
    last = json.loads(Path("wins.jsonl").read_text().splitlines()[0])["messages"][-1]
    assert last == {"role": "assistant", "content": "Done."}
    by_logs = taught("wins.jsonl")
    assert set(by_logs) == {task["id"] for task in tasks[:16] if task["kind"] == "frozen"}
    assert by_logs and taught("agent.py:restarter", "f.duckdb") == by_logs


def test_an_export_of_listed_actions_teaches_too():
    envlab.score("a.duckdb", support.lake_recipe("tasks.seeds=30"), policy=support.skater)
    assert envlab.export("a.duckdb", "wins.jsonl", "chat")
    changes = "designer.kind=teacher", "designer.ways-", *with_teacher([], "wins.jsonl")
    with lake_session(*changes, policy=lambda turn: turn.admissible[0]) as session:
        assert session.run()["approved"]


def test_a_model_on_a_server_teaches_with_one_flag():
    def answer(body):
        usage = {"prompt_tokens": len(json.dumps(body)) // 4}
        task = by_prompt.get(body["messages"][min(1, len(body["messages"]) - 1)]["content"])
        if task is None:
            return {"choices": [{"message": {"content": ""}}], "usage": usage}
        assert body["tool_choice"] == "auto" and len(body["tools"]) == 5
        action = calls_of(task)[len(body["messages"]) // 2 - 1]
        message = {"content": "Fixed."} if action.name == "reply" else called(action)
        return {"choices": [{"message": message}], "usage": usage}

    by_prompt = {task["prompt"]: task for task in desk(6)}
    Path("agent.py").write_text(
        "import envlab\nact = lambda turn: envlab.Action('reply', {'text': ''})"
    )
    routes = {"/v1/models": {"data": [{"id": "large"}]}, "/v1/chat/completions": answer}
    with http_server(routes) as server:
        flags = [f"--set={change}" for change in NO_MODEL]
        flags += ["--policy", "agent.py:act", "--db", "s.duckdb", "--approve", "auto", "--json"]
        assert (
            support.envlab("run", "recipe.toml", "--teacher", server.url, *flags)["approved"] == 2
        )
        routes["/v1/models"]["data"].append({"id": "larger"})
        with pytest.raises(InputError, match=r"MODEL@.* lists: large, larger"):
            with_teacher([], server.url)
        assert 'teacher.model="larger"' in with_teacher([], f"larger@{server.url}")
    assert len(query("s.duckdb", "FROM labels WHERE action = 'reply Fixed.'")) == 2


def test_a_known_solution_keeps_the_look_ups_that_show_its_arguments():
    [task, *_] = desk(5)
    Path("desk.py").write_text(
        Path("desk.py").read_text()
        + f"from envlab import Action\nDesk.solution = lambda self: {calls_of(task)}"
    )
    with Session("s.duckdb", desk_recipe("rigger.use_solutions=true"), policy=idler) as session:
        session.run()
    [first] = query("s.duckdb", "SELECT DISTINCT action FROM labels WHERE n = 1")
    assert first["action"].startswith("find_devices")
