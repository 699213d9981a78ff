"""Calls with whole schemas, answers in words, and replies with no constraint, in each family."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from llguidance import LLMatcher

from envlab import Action, Parameter, Tool
from envlab.core.records import reply
from envlab.harness.arguments import refusal
from envlab.llm.decoding import Decoding
from envlab.llm.engine import Engine
from envlab.llm.messages import as_json, exchange, message
from envlab.llm.model import ModelSettings, Request
from tests import tiny
from tests.needs import need_model

LINE = {"type": "object", "properties": {"code": {"type": "string"}, "gift": {"type": "boolean"}}}
ORDER = Tool(
    "order",
    "Order things.",
    (
        Parameter("count", "integer", description="How many.", schema={"minimum": 2, "maximum": 7}),
        Parameter("lines", "array", schema={"items": LINE, "uniqueItems": True}),
    ),
)
LINES = [{"code": "a, [b]: {c", "gift": True}, {"code": "2"}]
CALL = Action("order", {"count": 3, "lines": LINES})
ASKED = Request([message("user", "Hello")], tools=(ORDER,), words=True, temperature=0)


@pytest.fixture(scope="module", params=[*tiny.FAMILIES, "smollm2-135m"])
def engine(request):
    name = request.param
    model = str(tiny.gguf(name)) if name in tiny.FAMILIES else need_model(name)
    with closing(Engine(ModelSettings(model=model, threads=1, context=1024))) as loaded:
        yield loaded


def label(engine, action):
    return engine.complete(replace(ASKED, dictated=as_json(action), traced=True)).trace


def parroted(engine, request, tokens):
    """The reply of a model that wants to write these tokens after the prompt."""
    decoder = Decoding(engine.vocabulary, request, engine.context).run()
    try:
        ask = next(decoder)
        while True:
            row = np.eye(1, engine.vocabulary.size, tokens[len(ask.tokens)], np.float32)[0]
            ask = decoder.send(row if ask.among is None else row[list(ask.among)])
    except StopIteration as ended:
        return Action(**json.loads(ended.value))


@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.parametrize("action", [CALL, reply("It is on its way.")], ids=["call", "words"])
def test_a_label_ends_its_turn_and_is_read_back_as_its_action(engine, action, constrained):
    trace = label(engine, action)
    vocabulary = engine.vocabulary
    assert trace.choices[-1].token in (vocabulary.end_of_turn, vocabulary.end_of_call)
    assert [choice.position for choice in trace.choices][-1] == len(trace.tokens) - 1
    assert parroted(engine, replace(ASKED, constrained=constrained), trace.tokens) == action


def test_the_grammar_holds_a_number_to_its_bounds(engine):
    grammar = engine.vocabulary.calls((ORDER,)).grammar

    def takes(count):
        tokens = engine.vocabulary.call(Action("order", CALL.kwargs | {"count": count}))
        matcher = LLMatcher(engine.vocabulary.grammar_tokenizer, grammar, log_level=0)
        return matcher.consume_tokens(list(tokens)) and matcher.is_accepting()

    assert [takes(count) for count in (1, 2, 7, 8)] == [False, True, True, False]


def test_a_model_without_tool_calls_gets_envlabs_form_and_keeps_its_plain_chat():
    with closing(Engine(ModelSettings(model=need_model("smollm2-135m"), threads=1))) as model:
        assert model.takes_tools and not model.calls_tools
        vocabulary = model.vocabulary
        chat = [message("system", "Sell."), *ASKED.prompt]
        assert vocabulary.format.render(chat) == vocabulary.own_format.render(chat)
        text = vocabulary.format.render([*chat, *exchange(0, CALL, "Sent.")], [ORDER])
        sampled = replace(ASKED, words=False, max_tokens=20)
        assert refusal(Action(**json.loads(model.complete(sampled).text)), [ORDER]) is None
    for part in ("order(count, lines): Order things.", '"maximum": 7', "user\nResult: Sent."):
        assert part in text
    assert json.dumps({"name": "order", "arguments": CALL.kwargs}) + "<|im_end|>" in text
