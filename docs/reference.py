"""Writes reference.md from the code: the commands, the lab's keys and a recipe's keys."""

import ast
import inspect
import json
import typing
from itertools import pairwise
from pathlib import Path

import typer
from pydantic import BaseModel
from textual.binding import Binding
from textual.keys import format_key

from envlab.cli.app import app
from envlab.cli.groups import GROUPS
from envlab.recipe.recipe import Recipe
from envlab.tui.app import EVERYWHERE, Lab
from envlab.tui.episode import EpisodeScreen
from envlab.tui.guide import TABS
from envlab.tui.page import Page
from envlab.tui.start import StartScreen

FILE = Path(__file__).with_suffix(".md")
HEAD = """# Reference

`make reference` writes this page from the code. It lists the [commands](#commands), the
[keys of the lab](#keys-of-the-lab) and the [keys of a recipe](#keys-of-a-recipe).

## Commands

The exit code is 0 if all went well, 1 if the answer is no, and 2 for bad input.
`BENCHMARK` is a name, an adapter's `.py` file or a recipe's `.toml` file,
and with it `--set` takes the keys of `[benchmark]`.
Many commands take these options:
"""
SHARED = ("--json", "--data", "--set", "--policy", "--teacher", "--hours")


def page():
    commands = typer.main.get_command(app).commands
    parts = [HEAD, options([own for own in commands["eval"].params if own.opts[0] in SHARED])]
    for names in GROUPS.values():
        for name in names:
            parts += command(name, commands[name])
    parts += ["## Keys of the lab\n", *lab_keys(), "## Keys of a recipe\n"]
    return "\n".join([*parts, *recipe_keys(Recipe, "", {})])


def command(name, found):
    arguments = [own for own in found.params if own.param_type_name == "argument"]
    usage = " ".join([name, *(own.metavar or own.name.upper() for own in arguments)])
    shared = [f"`{own.opts[0]}`" for own in found.params if own.opts[0] in SHARED]
    takes = f" It takes {', '.join(shared)}." if shared else ""
    yield f"### `envlab {usage}`\n\n{found.help}{takes}\n"
    if own := [own for own in found.params if own.opts[0] not in SHARED and own not in arguments]:
        yield options(own)
    for word, inner in getattr(found, "commands", {}).items():
        yield from command(f"{name} {word}", inner)


def options(params):
    rows = []
    for own in params:
        value = "" if own.is_flag else f" {own.metavar or own.name.upper()}"
        default = "" if own.default in (None, False) else f" The default is `{own.default}`."
        rows.append((f"`{own.opts[0]}{value}`", f"{own.help or ''}{default}"))
    return table(("Option", "Meaning"), rows)


def lab_keys():
    screens = {"Start": StartScreen, **{TABS[mode]: Lab.MODES[mode] for mode in TABS}}
    screens["An episode"] = EpisodeScreen
    rows = [("Everywhere", f"`{key}`", said) for key, said in EVERYWHERE]
    for place, screen in [("Everywhere", Lab), ("Everywhere", Page), *screens.items()]:
        for key in vars(screen).get("BINDINGS", []):
            if isinstance(key, Binding):
                name = format_key(key.key.partition(",")[0])
                rows.append((place, f"`{name}`", key.tooltip or key.description))
    yield table(("Where", "Key", "Does"), rows)


def recipe_keys(model, name, listed):
    """`listed` has the table in which each class's keys were first given."""
    rows = []
    inner = {}
    shared = set()
    for key, field in model.model_fields.items():
        kinds = (field.annotation, *typing.get_args(field.annotation))
        tables = [own for own in kinds if inspect.isclass(own) and issubclass(own, BaseModel)]
        owner = next(own for own in model.__mro__ if key in inspect.get_annotations(own))
        if tables and tables[0].model_fields:
            inner[f"{name}.{key}".lstrip(".")] = tables[0]
        elif listed.setdefault(owner, name) != name:
            shared.add(f"`[{listed[owner]}]`")
        else:
            rows.append((f"`{key}`", default(field), meanings(owner)[key]))
    if name:
        yield "### `[[chained]]`\n" if name == "chained" else f"### `[{name}]`\n"
    if shared:
        yield f"It also takes the keys of {' and '.join(sorted(shared))} that apply to it.\n"
    if rows:
        yield table(("Key", "Default", "Meaning"), rows)
    for inner_name, inner_model in inner.items() if name != "chained" else ():
        yield from recipe_keys(inner_model, inner_name, listed)


def default(field):
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    if value in (None, "", (), {}) or isinstance(value, BaseModel):
        return ""
    return f"`{json.dumps(value)}`"


def meanings(owner):
    """Return the docstring under each of a class's fields."""
    [definition] = ast.parse(inspect.getsource(owner)).body
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def table(titles, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [titles, *rows]]
    lines.insert(1, " | ".join("---" for _ in titles))
    return "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    FILE.write_text(page())
