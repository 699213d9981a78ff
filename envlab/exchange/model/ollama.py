"""A Modelfile. Ollama reads no Jinja, so its template is put together from rendered chats."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from envlab.core.errors import EnvlabError
from envlab.core.records import Action
from envlab.exchange.model.serving import Serving
from envlab.llm.messages import Message, exchange, message

SYSTEM, USER, WORDS, NAME, RESULT = (f"Sample{n}Part" for n in range(5))
ARGUMENTS = {"sample": "SampleArgument"}
SPACED = json.dumps(ARGUMENTS)
PART = re.compile(rf"Sample\dPart|{re.escape(SPACED)}")
OTHER_TOOLS = "{{ if .Tools }}\n\nTools:{{ range .Tools }}\n{{ json .Function }}{{ end }}{{ end }}"
# Go would write the arguments with no spaces.
GO_ARGUMENTS = (
    '{{ "{" }}{{ $comma := "" }}{{ range $key, $value := .Function.Arguments }}'
    '{{ $comma }}"{{ $key }}": {{ json $value }}{{ $comma = ", " }}{{ end }}{{ "}" }}'
)


@dataclass(frozen=True)
class ChatPieces:
    """The texts around a chat's parts. Each runs up to the next part."""

    before_system: str
    after_system: str
    after_user: str
    after_words: str
    cue: str  # after a user's message that is the last


@dataclass(frozen=True)
class CallPieces:
    before_name: str
    before_arguments: str
    before_result: str
    after_result: str
    cue: str  # after a result that is the last


def modelfile(served: Serving, template: str | None) -> str:
    """Return a Modelfile that samples as the policy did, without Ollama's own penalty."""
    policy = served.policy
    parameters = {
        "temperature": policy.temperature,
        # Ollama's OpenAI endpoint sets a temperature of its own, if a request names none.
        "top_k": policy.top_k or (0 if policy.temperature else 1),
        "repeat_penalty": 1,
        "num_ctx": policy.context,
    }
    lines = ["FROM ./model.gguf"]
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    if template:
        lines.append(f"PARAMETER stop {json.dumps(served.format.end)}")
        lines.append(f'TEMPLATE """{template}"""')
    system = re.sub('"{3,}', '""', served.system)  # three would end it, and nothing escapes them
    lines.append(f'SYSTEM """{system}"""')
    return "\n".join(lines) + "\n"


def template_of(served: Serving) -> str | None:
    """Return the chat template in Go, or None if the model's own has no such simple form."""
    with suppress(EnvlabError, ValueError):
        plain = _chat_pieces(served, with_tools=False)
        if not served.tools:
            return _head(plain, tools="") + _messages(plain, None)
        chat = _chat_pieces(served, with_tools=True)
        text = "{{ if " + _has_these_tools(served) + " }}" + _head(chat, tools="")
        text += "{{ else }}" + _head(plain, tools=OTHER_TOOLS) + "{{ end }}"
        return text + _messages(chat, _call_pieces(served, chat))
    return None


def _has_these_tools(served: Serving) -> str:
    """Go would write the tools' schemas in its own way, so the trained ones are spelled out."""
    names = [json.dumps(tool.name) for tool in served.declared]
    tests = [f"(eq (index .Tools {n}).Function.Name {name})" for n, name in enumerate(names)]
    return f"and (eq (len .Tools) {len(names)}) {' '.join(tests)}"


def _head(chat: ChatPieces, tools: str) -> str:
    return f"{_go(chat.before_system)}{{{{ .System }}}}{tools}{_go(chat.after_system)}"


def _messages(chat: ChatPieces, call: CallPieces | None) -> str:
    def ending(cue: str, otherwise: str) -> str:
        if cue == otherwise:
            return _go(cue)
        return f"{{{{ if $last }}}}{_go(cue)}{{{{ else }}}}{_go(otherwise)}{{{{ end }}}}"

    text = "{{ range $n, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $n)) 1 }}"
    text += '{{ if eq .Role "user" }}{{ .Content }}' + ending(chat.cue, chat.after_user)
    if call:
        text += '{{ else if eq .Role "tool" }}{{ .Content }}' + ending(call.cue, call.after_result)
        text += "{{ else }}{{ if .ToolCalls }}{{ range .ToolCalls }}" + _go(call.before_name)
        text += "{{ .Function.Name }}" + _go(call.before_arguments) + GO_ARGUMENTS
        text += _go(call.before_result) + "{{ end }}"
    text += '{{ else if eq .Role "assistant" }}{{ .Content }}' + _go(chat.after_words)
    return text + "{{ end }}" * (3 if call else 2)


def _chat_pieces(served: Serving, *, with_tools: bool) -> ChatPieces:
    chat = [message("user", USER), message("assistant", WORDS), message("user", USER)]
    return ChatPieces(*_split(served, chat, [USER, WORDS, USER], with_tools=with_tools))


def _call_pieces(served: Serving, chat: ChatPieces) -> CallPieces:
    steps = [turn for n in range(2) for turn in exchange(n, Action(NAME, ARGUMENTS), RESULT)]
    parts = [USER, *[NAME, SPACED, RESULT] * 2]
    pieces = _split(served, [message("user", USER), *steps], parts, with_tools=True)
    _, _, opening, before_arguments, before_result, between, _, _, cue = pieces
    before_name = opening.removeprefix(chat.after_user)
    if before_name == opening or not between.endswith(before_name):
        raise ValueError("a call does not begin as an answer does")
    after_result = between.removesuffix(before_name)
    return CallPieces(before_name, before_arguments, before_result, after_result, cue)


def _split(
    served: Serving, chat: list[Message], parts: list[str], *, with_tools: bool
) -> list[str]:
    """Return the texts around a chat's parts, or raise `ValueError` if it shows other parts."""
    tools = served.declared if with_tools else []
    text = served.format.render([message("system", SYSTEM), *chat], tools)
    if PART.findall(text) != [SYSTEM, *parts]:
        raise ValueError("the template rewrites a part")
    return PART.split(text)


def _go(text: str) -> str:
    """Return a text as it stands in a template. Ollama reads a call's tag from plain text only."""
    if "{{" in text or '"""' in text or "\r" in text or text.endswith("{"):
        return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}"
    return text
