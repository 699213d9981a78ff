"""Each family's own marks for a thought, a reply and a call, from its real template."""

import json
from contextlib import closing
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from envlab import Action, Parameter, Tool, Turn
from envlab.llm.calls import Calls
from envlab.llm.chat_format import ChatFormat
from envlab.llm.decoding import Decoding
from envlab.llm.engine import Engine
from envlab.llm.messages import as_json, exchange, message
from envlab.llm.model import ModelSettings, Request
from envlab.llm.models import Models
from envlab.llm.template import Template, TemplateSource
from envlab.llm.truncation import NO_TRUNCATION, Truncation
from envlab.rollout.policy import ModelPolicy, PolicySettings
from tests import tiny
from tests.needs import need_model

HELLO = [message("user", "Hello")]
RUN = Tool(
    "run",
    "Run a command.",
    (
        Parameter("command"),
        Parameter("tries", "integer"),
        Parameter("shell", choices=("sh", 'ba"sh')),
        Parameter("quiet", "boolean", required=False),
        Parameter("seconds", "number", required=False),
    ),
)
TOOLS = (RUN, Tool("stop", "Stop."))
LS = Action("run", {"command": "ls", "tries": 2, "shell": "sh"})
JSON_LS = '{"command": "ls", "tries": 2, "shell": "sh"}'
XML = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in LS.kwargs.items())
# What each writes: before and after a thought, before a text, at a text's end, and for a call.
WRITES = {
    "qwen3": (
        *("<think>\n", "</think>\n\n", "", "<|im_end|>"),
        f'<tool_call>\n{{"name": "run", "arguments": {JSON_LS}}}\n</tool_call>',
    ),
    "qwen3.6": (
        *("", "</think>\n\n", "", "<|im_end|>"),
        f"<tool_call>\n<function=run>\n{XML}</function>\n</tool_call>",
    ),
    "gemma": (
        *("<|channel>thought\n", "<channel|>", "", "<turn|>"),
        '<|tool_call>call:run{command:<|"|>ls<|"|>,shell:<|"|>sh<|"|>,tries:2}<tool_call|>',
    ),
    "gpt-oss": (
        *("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        *("<|channel|>final<|message|>", "<|return|>"),
        f" to=functions.run<|channel|>commentary json<|message|>{JSON_LS}",
    ),
}


def template_of(source):
    return Template(TemplateSource("test", source), {"bos_token": "<s>", "eos_token": "</s>"})


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def engine(family):
    with closing(Engine(ModelSettings(model=str(tiny.gguf(family)), threads=1))) as loaded:
        yield loaded


def test_a_thought_and_a_reply_stand_between_the_familys_marks(family, engine):
    opening, closing, lead, end, _ = WRITES[family]
    reply = engine.complete(Request(HELLO, ("yes", "no"), think=4, traced=True))
    assert reply.raw.startswith(opening) and reply.raw.endswith(closing + lead + reply.text)
    assert reply.thought and reply.thought in reply.raw
    assert engine.vocabulary.text(reply.trace.tokens[-1:]) == end
    assert engine.complete(Request(HELLO, ("yes",))).raw == lead + "yes"


def test_a_thought_that_the_model_ends_is_closed_once(family, engine):
    opening, closing, lead, *_ = WRITES[family]
    vocabulary = engine.vocabulary
    decoding = Decoding(vocabulary, Request(HELLO, ("yes",), think=9, temperature=0), 999)
    next(decoder := decoding.run())
    with pytest.raises(StopIteration):
        for text in ("Well", vocabulary.format.thinking.stop):
            [token] = vocabulary.following(text, True)
            decoder.send(np.eye(1, vocabulary.size, token, np.float32)[0])
    assert (decoding.thought, decoding.raw) == ("Well", f"{opening}Well{closing}{lead}yes")


def test_the_start_of_a_call_ends_a_thought():
    with closing(Engine(ModelSettings(model=str(tiny.gguf("qwen3"))))) as qwen:
        asked = Request(HELLO, (as_json(LS),), tools=TOOLS, think=9, temperature=0)
        next(decoder := (decoding := Decoding(qwen.vocabulary, asked, 999)).run())
        [token] = qwen.vocabulary.following("<tool_call>")
        with pytest.raises(StopIteration):
            decoder.send(np.eye(1, qwen.vocabulary.size, token, np.float32)[0])
    assert decoding.raw == "<think>\n\n</think>\n\n" + WRITES["qwen3"][-1]


def test_a_listed_action_is_written_as_the_familys_call(family, engine):
    reply = engine.complete(Request(HELLO, (as_json(LS),), tools=TOOLS))
    assert (reply.raw, reply.text) == (WRITES[family][-1], as_json(LS))
    assert "Run a command." in reply.prompt


def test_a_free_call_always_parses_even_when_the_tokens_run_out(engine):
    names = set()
    free = Request(HELLO, tools=TOOLS, max_tokens=30, temperature=3, truncation=NO_TRUNCATION)
    for seed in range(12):
        asked = replace(free, seed=seed)
        action = Action(**json.loads(engine.complete(asked).text))
        [tool] = (tool for tool in TOOLS if tool.name == action.name)
        given = [p for p in tool.parameters if p.required or p.name in action.kwargs]
        assert list(action.kwargs) == [p.name for p in given]
        assert all(p.accepts(action.kwargs[p.name]) for p in given)
        names.add(action.name)
    assert names == {"run", "stop"}


@pytest.mark.parametrize("text", ["", 'a "b" \\n', "if a < b:\n    print('雪')\n", "}</x>"])
def test_the_grammar_takes_any_text_and_reads_it_back(engine, text):
    from llguidance import LLMatcher

    vocabulary, calls = engine.vocabulary, engine.vocabulary.calls(TOOLS)
    kwargs = {"command": text, "tries": -3, "shell": 'ba"sh', "quiet": False, "seconds": 0.5}
    tokens = list(vocabulary.call(action := Action("run", kwargs)))
    matcher = LLMatcher(vocabulary.grammar_tokenizer, calls.grammar)
    assert matcher.consume_tokens(tokens) and matcher.is_accepting()
    assert calls.read(vocabulary.text(tokens)) == action


def test_outside_text_spells_none_of_the_familys_marks(family, engine):
    def marks(prompt):
        tokens = engine.vocabulary.encode(prompt, TOOLS)[1]
        return [token for token in tokens if token in engine.vocabulary.marks]

    def chat(text):
        return [message("user", text), *exchange(0, Action("run", {"command": text}), text, text)]

    source = tiny.template(tiny.FAMILIES[family].template)
    own = (*tiny.FAMILIES[family].control, *tiny.FAMILIES[family].defined)
    sly = "".join(mark for mark in own if mark in source)
    assert marks(chat(sly)) == marks(chat("plain")) and marks(sly) == marks("plain")


def test_the_ggufs_own_truncation_holds_unless_the_recipe_or_an_old_session_says_otherwise():
    def kinds(**settings):
        role = PolicySettings(model=str(tiny.gguf("qwen3")), threads=1, temperature=5, **settings)
        words = [f"{a}{b}" for a in "abcdefghilmnoprst" for b in "aeiou"]
        turn = Turn("b", "t", "", "Go.", [], [], [Action("do", {"text": w}) for w in words], 0)
        with closing(Models(role)) as models:
            policy = ModelPolicy(role, models, lambda *task: (), traced=True)
            traces = (policy.act(replace(turn, seed=n), Event())[1].trace for n in range(150))
            return len({trace.choices[0].token for trace in traces})

    assert kinds(top_k=3) == 3 and 3 < kinds() <= 20
    assert kinds(top_k=0, top_p=1) > 40


@pytest.mark.parametrize(
    ("truncation", "kept"),
    [
        (Truncation(top_k=2), [0, 1, 1, 0, 0]),
        (Truncation(top_p=0.8), [0, 1, 1, 1, 0]),
        (Truncation(top_k=3, top_p=0.8), [0, 1, 1, 0, 0]),
        (Truncation(min_p=0.1), [1, 1, 1, 1, 0]),
        (Truncation(top_p=0.01, min_p=1), [0, 0, 1, 0, 0]),
    ],
)
def test_truncation(truncation, kept):
    assert truncation.kept(np.array([0.15, 0.5, 1, 0.3, 0], np.float32)).tolist() == kept


@pytest.mark.parametrize(
    ("name", "end", "call"),
    [
        ("google-gemma-2-2b-it", "<end_of_turn>", None),
        (
            "meta-llama-Llama-3.2-3B-Instruct",
            "<|eot_id|>",
            f'{{"name": "run", "parameters": {JSON_LS}}}',
        ),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "</s>", f"[TOOL_CALLS]run[ARGS]{JSON_LS}"),
    ],
)
def test_other_templates(name, end, call):
    form = ChatFormat(template_of(tiny.template(name)), [end, "<eos>"])
    assert (form.end, form.calls_tools) == (end, bool(call))
    if call:
        assert form.call(LS) == call and Calls(TOOLS, form.call, list).read(call) == LS
        assert call in form.render([*HELLO, *exchange(0, LS, "Done.")], TOOLS)


def test_calls_are_spelled_out_for_a_template_that_asks_for_them_but_cannot_write_them():
    source = "{{ tools }} in <tool_call>.{% for m in messages %}{{ m.content }}.{% endfor %}"
    form = ChatFormat(template_of(source), [])
    assert form.calls_tools and form.call(LS) == WRITES["qwen3"][-1]
    text = form.render([*HELLO, *exchange(0, LS, "Done")], TOOLS)
    assert text.endswith(f"Hello.{form.call(LS)}.Done.")


def test_a_template_may_use_the_generation_tag():
    source = "a {%- generation %}{{ add_generation_prompt }}{% endgeneration -%} b"
    assert template_of(source).render(HELLO) == "aTrueb"


def test_granite_reads_what_transformers_would_give_it_and_calls_the_right_tool():
    from transformers import AutoTokenizer

    from envlab.llm import hub
    from envlab.llm.messages import declaration

    tools = (Tool("weather", "The weather in a city.", (Parameter("city"),)), *TOOLS)
    chat = [message("user", "List the files."), *exchange(0, LS, "a.txt")]
    chat += [
        message("assistant", "There is a.txt."),
        message("user", "How is the weather in Oslo?"),
    ]
    with closing(Engine(ModelSettings(model=need_model("granite-350m"), threads=1))) as granite:
        reply = granite.complete(Request(chat, tools=tools, temperature=0, traced=True))
    tokenizer = AutoTokenizer.from_pretrained(hub.cached_folder("ibm-granite/granite-4.0-350m"))
    theirs = tokenizer.apply_chat_template(
        chat, tools=list(map(declaration, tools)), add_generation_prompt=True
    )["input_ids"]
    assert list(reply.trace.tokens[: reply.prompt_tokens]) == theirs
    assert json.loads(reply.text) == {"name": "weather", "kwargs": {"city": "Oslo"}}
