"""A chat template is rendered as in transformers, loses nothing, and can be replaced."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from llguidance import LLMatcher

from envlab import Action, InputError, Parameter, Session, Tool, export, load_recipe, score, store
from envlab.llm.chat_format import ChatFormat
from envlab.llm.decoding import Decoding
from envlab.llm.messages import declaration, exchange, message
from envlab.llm.model import ModelSettings, Request
from envlab.llm.models import Models
from envlab.llm.template import Template, TemplateSource
from envlab.llm.vocabulary import Vocabulary
from tests import tiny
from tests.needs import need_model, need_module
from tests.project import write_project
from tests.support import envlab

SAY = Tool("say", "Say something.", (Parameter("words"), Parameter("times", "integer")))
HI = Action("say", {"words": "hi", "times": 2})
START = [message("system", "Rules"), message("user", "Hall")]
CHAT = [*START, message("assistant", "north"), message("user", "Cellar")]
CALLED = [*START, *exchange(0, HI, "Echo")]
TURNS = "{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
TOOLS = "{% for t in tools or [] %}({{ t.function.name }}){% endfor %}"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def chat_format(default, tool_use=None):
    return ChatFormat(Template(TemplateSource("own.jinja", default, tool_use), TOKENS), ["</s>"])


def with_calls(call):
    """A template that writes the call `c` in this way."""
    return (
        TOOLS + "{% for m in messages %}[{{ m.role }}:{{ m.content }}"
        "{% for c in m.tool_calls or [] %}" + call + "{% endfor %}</s>{% endfor %}"
        "{% if add_generation_prompt %}[assistant:{% endif %}"
    )


@pytest.fixture(scope="module")
def engine():
    role = ModelSettings(model=need_model("smollm2-135m"), context=512, threads=1)
    with closing(Models(role)) as models:
        yield models.get(role)


@pytest.mark.parametrize("tools", [(), (SAY,)])
@pytest.mark.parametrize(
    "source",
    [
        "{{ tools is defined }} {{ tools is none }} {{ documents is none }} {{ other is defined }}",
        "{{ {'b': '<é>', 'a': [1]} | tojson }} {{ {'b': 1, 'a': 2} | tojson(false, 1) }}",
        "{{ {'b': 1, 'a': 2} | tojson(sort_keys=true, separators=(',', ':')) }}",
        "{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}",
        "{{ '{% generation %}' }} {{ bos_token }} {{ pad_token is defined }}",
        "  {% for n in range(5) %}\n{% if n == 2 %}{% break %}{% endif %}\n{{ n }}\n{% endfor %}\n",
        "{{ strftime_now('%z|%C') }} {{ dict(a=1) }} {{ namespace(a=2).a }}",
    ],
)
def test_a_template_gives_what_it_gives_in_transformers(source, tools):
    need_module("transformers")
    from transformers.utils.chat_template_utils import render_jinja_template

    declared = [declaration(tool) for tool in tools] or None
    [theirs], _ = render_jinja_template([CHAT], declared, chat_template=source, **TOKENS)
    assert chat_format(source).template.render(CHAT, declared) == theirs


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_real_template_gets_the_chat_that_transformers_would_give_it(family):
    source = tiny.template(tiny.FAMILIES[family].template)
    from transformers.utils.chat_template_utils import render_jinja_template

    for chat, tools in ((CHAT, []), (CALLED, [SAY])):
        [theirs], _ = render_jinja_template(
            [chat],
            [declaration(tool) for tool in tools] or None,
            chat_template=source,
            add_generation_prompt=True,
            enable_thinking=False,
            **TOKENS,
        )
        assert chat_format(source).render(chat, tools) == theirs


@pytest.mark.parametrize(
    ("body", "prompt"),
    [
        ("{{ raise_exception('no') if m.role == 'system' else m.content }}", "Rules\n\nHall|"),
        ("{{ m.content if m.role != 'system' }}", "Rules\n\nHall|"),
        ("{{ m.content if m.role != 'system' or loop.length < 4 }}", "Rules\n\nHall|"),
        ("{% for part in m.content %}{{ part.text }}{% endfor %}", "Rules|Hall|"),
        ("{{ m.content[0].text if m.role == 'user' else m.content }}", "Rules|Hall|"),
        ("{{ m.content }}{% for tool in tools %}{% endfor %}", "Rules|Hall|"),
    ],
)
def test_a_chat_is_given_in_the_way_that_loses_nothing(body, prompt):
    source = "{% for m in messages %}" + body + "|{% endfor %}"
    assert chat_format(source).render(CHAT) == prompt + "north|Cellar|"


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{{ messages[0].content }}{{ messages[-1].content }}", "an earlier reply"),
        (TURNS.replace("in messages", "in messages[-8:]"), "the instructions"),
        (TURNS.replace("m.content", "m.content[:1000]"), "cuts an observation"),
        (TURNS.replace("m.content", "m.text"), "an observation and the instructions"),
        (TURNS + "{{ 1 // 0 }}", "by zero"),
        (TURNS + "\n{% if %}", "line 2"),
        (None, "has no chat template"),
    ],
)
def test_a_template_that_loses_a_part_is_refused_with_the_cure(source, said):
    with pytest.raises(InputError, match=rf"own\.jinja.*{said}.*`template = "):
        chat_format(source).render(START)


@pytest.mark.parametrize(
    "source",
    [
        with_calls("{{ c.function.name }}"),
        with_calls("{{ c.function.arguments | tojson }}"),
        with_calls("{{ c.function | tojson }}").replace(TOOLS, ""),
        with_calls("{{ c.function | tojson }}").replace("messages", "messages if m.role != 'tool'"),
    ],
)
def test_a_template_that_loses_a_tool_a_call_or_a_result_calls_no_tools(source):
    form = chat_format(source)
    assert not form.calls_tools and "Cellar" in form.render(CHAT)


def test_a_call_is_given_in_the_way_that_the_template_takes():
    call = "{% if m.content is none %}{{ c.function.name + c.function.arguments }}{% endif %}"
    source = with_calls(call).replace("{{ m.content }}", "{{ m.name }}{{ m.content or '' }}")
    form = chat_format(source)
    assert form.calls_tools and form.call(HI) == 'say{"words": "hi", "times": 2}'
    assert "[tool:sayEcho" in form.render(CALLED, [SAY])


def test_instructions_that_a_template_drops_after_a_tools_result_are_kept():
    form = chat_format(tiny.template("mistralai-Mistral-Nemo-Instruct-2407"))
    assert form.calls_tools and "[INST]Rules\n\nHall[/INST]" in form.render(CALLED, [SAY])
    assert "[INST]Rules\n\nCellar[/INST]" in form.render(CHAT)


def test_the_template_for_tools_serves_only_chats_with_tools():
    form = chat_format(TURNS, with_calls("{{ c.function | tojson }}"))
    assert form.calls_tools and form.render(CALLED, [SAY]).startswith("(say)")
    assert form.render(START) == "[system:Rules][user:Hall]"
    assert (form.cue(False, False), form.cue(False, True)) == ("", "[assistant:")


@pytest.mark.parametrize(
    "value",
    [
        r"""'{{ v | replace("\\", "\\\\") | replace("'", "\\'") | replace("\n", "\\n") }}'""",
        r'''"{{ v | replace("\\", "\\\\") | replace('"', '\\"') }}"''',
        """'{{ v | replace("'", "''") }}'""",
        "{{ '%r' % v }}",
        "<v>{{ v | e }}</v>",
        r"""<v>{{ v | replace("\\", "\\\\") | replace("\n", "\\n") }}</v>""",
        "{{ v | tojson }}",
    ],
)
def test_a_call_can_hold_any_text_however_it_is_quoted(engine, value):
    arguments = "{% for k, v in c.function.arguments.items() %}{{ k }}="
    arguments += "{% if v is string %}" + value + "{% else %}{{ v }}{% endif %};{% endfor %}"
    source = with_calls("{{ c.function.name }}:" + arguments).replace("</s>", "<|im_end|>")
    vocabulary = Vocabulary(engine.weights, TemplateSource("own.jinja", source))
    assert vocabulary.format.calls_tools
    calls = vocabulary.calls((SAY,))
    for words in ("", "elm", "it's \"a\" <b> & \\n\n\t雪';"):
        action = Action("say", {"words": words, "times": 3})
        tokens = list(vocabulary.call(action))
        matcher = vocabulary.matcher(LLMatcher.grammar_from_lark(calls.grammar))
        assert matcher.consume_tokens(tokens) and matcher.is_accepting()
        assert calls.read(vocabulary.text(tokens)) == action


def test_a_turn_ends_with_the_templates_token_though_the_gguf_does_not_list_it(engine):
    source = "{% for m in messages %}{{ m.content }}<issue_closed>{% endfor %}"
    vocabulary = Vocabulary(engine.weights, TemplateSource("own.jinja", source))
    decoding = Decoding(vocabulary, Request(START, temperature=0), 99)
    decoder = decoding.run()
    next(decoder)
    with pytest.raises(StopIteration) as ended:
        for text in ("Well", "<issue_closed>"):
            [token] = vocabulary.following(text, True)
            decoder.send(np.eye(1, vocabulary.size, token, np.float32)[0])
    assert ended.value.value == "Well"


def test_a_template_knows_the_special_tokens_that_the_gguf_names(engine):
    source = "{{ bos_token }} {{ eos_token }} {{ mask_token is defined }}" + TURNS
    vocabulary = Vocabulary(engine.weights, TemplateSource("own.jinja", source))
    assert vocabulary.encode(START)[0].startswith("<|im_start|> <|im_end|> False[")


def test_two_roles_share_a_model_but_not_a_template():
    Path("own.jinja").write_text(TURNS)
    plain = ModelSettings(model=need_model("smollm2-135m"), context=256, threads=1)
    replaced = plain.model_copy(update={"template": "own.jinja"})
    with closing(Models(replaced, plain)) as models:
        prompts = [
            models.get(role).complete(Request(START, ("a",))).prompt for role in (replaced, plain)
        ]
        assert models.get(plain).weights is models.get(replaced).weights
    assert prompts[0] == "[system:Rules][user:Hall]"
    assert prompts[1].startswith("<|im_start|>system\nRules")


def test_a_replacement_counts_in_the_digest_by_its_content():
    def digest_with(name, text):
        Path(name).write_text(text)
        return Models().digest(plain.model_copy(update={"template": name}))

    plain = ModelSettings(model=need_model("smollm2-135m"))
    first = digest_with("a.jinja", TURNS)
    assert first == digest_with("b.jinja", TURNS)
    assert len({first, digest_with("a.jinja", TURNS + "!"), Models().digest(plain)}) == 3
    with pytest.raises(InputError, match=r"Cannot read gone\.jinja"):
        Models().digest(plain.model_copy(update={"template": "gone.jinja"}))


def test_a_replacement_does_not_go_with_a_server():
    with pytest.raises(InputError, match="give the template to the server"):
        load_recipe("demo", ["policy.template=a.jinja", "policy.url=http://127.0.0.1:1/v1"])


def test_no_episode_is_scored_on_a_template_that_loses_the_task():
    template = Path("blank.jinja").absolute()
    template.write_text("Hello")
    Path("r.toml").write_text(
        'benchmark.name = "frozenlake"\ntasks.limit = 1\npolicy.threads = 1\n'
        f'policy.model = "{need_model("smollm2-135m")}"\n'
        f"policy.template = {json.dumps(str(template))}\n"
    )
    assert "blank.jinja leaves out" in envlab("score", "r.toml", "--db", "s.duckdb", code=2)
    assert not Path("s.duckdb").exists()


@pytest.mark.parametrize(
    "style, template", [("chat", TURNS), ("tools", TOOLS + "<tool_call>" + TURNS)]
)
def test_an_exported_chat_renders_as_the_prompt_that_was_played(style, template):
    Path("own.jinja").write_text(
        template.replace("in messages", "in messages if m.role != 'system'")
    )
    changes = [f"policy.model={need_model('smollm2-135m')}", "policy.template=own.jinja"]
    changes += [f"policy.style={style}", "policy.threads=1", "policy.temperature=5"]
    changes += ["policy.function-", "benchmark.options.digits=2", "tasks.seeds=8"]
    write_project()
    score("s.duckdb", load_recipe("locks.toml", changes))
    played = set()
    with Session("s.duckdb") as session:
        for episode in session.db.values("SELECT id FROM episodes"):
            played |= {store.browsing.whole_step(session.db, episode, n)["prompt"] for n in (1, 2)}
    own = Template(TemplateSource.read(Path("own.jinja")), {})
    assert export("s.duckdb", "chat.jsonl", "chat") and export(
        "s.duckdb", "pairs.jsonl", "preference"
    )
    for line in map(json.loads, Path("chat.jsonl").read_text().splitlines()):
        assert own.render(line["messages"][:-1], line.get("tools")) in played
        assert line["messages"][-1]["content"]
    for line in map(json.loads, Path("pairs.jsonl").read_text().splitlines()):
        assert own.render(line["prompt"], line.get("tools")) in played
        assert line["chosen"] != line["rejected"]
