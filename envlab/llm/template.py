"""A model's Jinja chat template, rendered as transformers renders it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from envlab.core.errors import InputError, ModelError
from envlab.harness.files import read_text

MARK = r"<[^<>\s]+>|\[/?[A-Z_]+\]"  # how templates spell a special token
CURE = 'Name a Jinja file that replaces it with `template = "FILE.jinja"`, beside `model`.'


@dataclass(frozen=True)
class TemplateSource:
    """A model may have a second template, for chats with tools."""

    origin: str  # the file that holds it
    default: str | None
    tool_use: str | None = None

    @classmethod
    def read(cls, path: Path) -> "TemplateSource":
        """Return the template in a Jinja file, or raise `InputError`."""
        return cls(str(path), read_text(path))

    def with_tools(self) -> "TemplateSource":
        """Return it with envlab's own form of tools and calls, for chats that have tools."""
        before = files("envlab.llm").joinpath("tool_template.jinja").read_text().rstrip()
        return replace(self, tool_use=self.default and before + self.default)


class Template:
    """`tokens` are the texts of the special tokens that the model has, such as `bos_token`."""

    def __init__(self, source: TemplateSource, tokens: Mapping[str, str]) -> None:
        self.source = source
        self._jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols]
        )
        self._jinja.filters["tojson"] = _to_json
        self._jinja.globals["raise_exception"] = _refuse
        # The clock stands still, so that the start of a prompt stays cached.
        self._jinja.globals["strftime_now"] = datetime.now().strftime
        self._jinja.globals.update(tokens)
        self._compiled: dict[str, jinja2.Template] = {}

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        tools: list[dict[str, Any]] | None = None,
        *,
        think: bool = False,
        opens_reply: bool = True,
    ) -> str:
        """Return a chat as text. Raise `ModelError` if the template does not take it."""
        compiled = self._chosen(with_tools=bool(tools))
        try:
            return compiled.render(
                messages=messages,
                tools=tools,
                documents=None,
                add_generation_prompt=opens_reply,
                enable_thinking=think,
                thinking=think,
            )
        except Exception as error:  # a template is a program, and can fail in any way
            raise ModelError(
                f"The chat template in {self.source.origin} failed: {str(error).rstrip('.')}."
            ) from error

    def _chosen(self, *, with_tools: bool) -> jinja2.Template:
        text = self.source.default
        if with_tools and self.source.tool_use:
            text = self.source.tool_use
        if text is None:
            raise ModelError(f"{self.source.origin} has no chat template.")
        if text not in self._compiled:
            try:
                self._compiled[text] = self._jinja.from_string(text)
            except jinja2.TemplateSyntaxError as error:
                raise InputError(
                    f"The chat template in {self.source.origin} is not valid Jinja, "
                    f"at line {error.lineno}: {str(error.message).rstrip('.')}. {CURE}"
                ) from error
        return self._compiled[text]


class GenerationTag(Extension):
    """Transformers' own tag, which marks the assistant's text for training and adds nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> None:
    raise jinja2.TemplateError(message)
