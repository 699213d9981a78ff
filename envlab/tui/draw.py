"""Records as things to draw. Outside text only ever becomes `Text`, so it is never parsed."""

import difflib
from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from envlab.core.rate import Rate
from envlab.core.text import printable
from envlab.harness.stack import Chain, Contract, Stack, Stage
from envlab.scoring.results import Figures
from envlab.store.browsing import Moves
from envlab.views.tables import figure_cells, success

AXIS = 21  # characters from 0% to 100%
MARKS = {"won": "✓", "lost": "✗", "truncated": "…", "error": "!", "accept": "✓", "approved": "✓"}
COLOURS = {"✓": "green", "✗": "red", "…": "yellow", "!": "bold red"}


def plain(text: object, style: str = "") -> Text:
    """Return outside text, made safe to draw."""
    return Text(printable(str(text)), style)


def line(text: object, width: int = 200, style: str = "") -> Text:
    """Return a text on one line, for a cell."""
    shown = plain(" ".join(str(text)[: 4 * width].split()), style)
    shown.truncate(width, overflow="ellipsis")
    return shown


def short(task: str, width: int = 32) -> Text:
    """Return a task's id, shortened. Of a path, the longest part tells tasks apart."""
    name = task if len(task) <= width else max(task.split("/"), key=len)
    half = width // 2
    return line(name if len(name) <= width else f"{name[: half - 1]}…{name[-half:]}", width + 1)


def marked(word: str) -> Text:
    """Return an outcome, verdict or decision, with a sign that needs no colour."""
    mark = MARKS.get(word, "✗")
    return plain(f"{mark} {word.replace('_', ' ')}", COLOURS[mark])


def hint(text: str) -> Text:
    """Return a text in italics."""
    return plain(text, "italic")


def section(title: str, *parts: RenderableType) -> Group:
    """Return parts under a heading."""
    return Group(plain(title, "bold underline"), *parts, Text())


def pairs(*rows: tuple[RenderableType, ...]) -> Table:
    """Draw rows of a label and its cells. A `str` is parsed, so it must be envlab's own."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True, style="bold")
    for _ in range(max(map(len, rows), default=1) - 1):
        grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def gauge(rate: Rate) -> Text:
    """Return the rate as a dot and its interval as a bar, on an axis from 0 to 100%."""
    bar = _bar(rate.wins / rate.n, *rate.interval, AXIS) if rate.n else "·" * AXIS
    return Text(f"{bar} {rate}")


def intervals(named: Mapping[str, Figures], width: int) -> Table:
    """Draw several successes with their intervals, over one axis that fits in `width`."""
    names = [line(name, 24) for name in named]
    cells = max(AXIS, min(81, width - 26 - max(name.cell_len for name in names)))
    cells -= (cells - 1) % 4
    rows = [
        (
            name,
            Text(_bar(own.success, own.low, own.high, cells)),
            Text(figure_cells(own)["Won"]),
            Text(success(own)),
        )
        for name, own in zip(names, named.values(), strict=True)
        if own.success is not None
    ]
    parts = 4 if cells > 30 else 2
    ticks = "".join(f"{100 * n // parts}%".ljust(cells // parts) for n in range(parts))[: cells - 4]
    return pairs(*rows, (Text(), hint(ticks.ljust(cells - 4) + "100%")))


def strip(outcomes: Sequence[str], most: int = 32) -> Text:
    """Return episodes as a row of wins and losses. One that ran out of steps is a yellow loss."""
    marks = [MARKS[outcome] for outcome in outcomes[:most]]
    shown = Text.assemble(*((mark.replace("…", "✗"), COLOURS[mark]) for mark in marks))
    return shown + Text("+") if len(outcomes) > most else shown


def moves(title: str, episodes: Sequence[Moves]) -> Group:
    """Draw episodes, each as one line of its actions."""
    rows = [(Text(str(e.id)), marked(e.outcome), line(" › ".join(e.actions))) for e in episodes]
    return section(title, *aligned(rows, 1)) if episodes else Group()


def aligned(rows: Sequence[Sequence[Text]], gap: int) -> list[Text]:
    """Return each row as one line, in columns. It is drawn several times as fast as a table."""
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        joined = Text(no_wrap=True, overflow="ellipsis")
        column = 0
        for cell, width in zip(row, widths, strict=True):
            joined.append(" " * (column - joined.cell_len)).append_text(cell)
            column += width + gap
        lines.append(joined)
    return lines


def table(rows: Sequence[Mapping[str, str]]) -> Table:
    """Draw rows of cells, each under its column's title."""
    drawn = Table(box=None, pad_edge=False)
    for title in rows[0]:
        drawn.add_column(plain(title), overflow="fold")
    for row in rows:
        drawn.add_row(*map(plain, row.values()))
    return drawn


def labelled(facts: Mapping[str, str]) -> list[tuple[str, Text]]:
    """Return rows for `pairs`, of envlab's own labels and any text."""
    return [(label, plain(text)) for label, text in facts.items()]


def components(stack: Stack, dark: bool) -> Group:
    """Return a stack's components in full."""
    parts: list[RenderableType] = []
    for component in stack.components:
        parts.append(plain(component, "bold"))
        if isinstance(component, Stage):
            parts += [plain(f"{n:3}. {a}"[:2000]) for n, a in enumerate(component.actions, 1)]
        elif isinstance(component, Contract):
            parts.append(code(component.source.rstrip(), "python", dark))
        else:
            parts.append(tree(component.next))
    return Group(*parts)


def code(source: str, language: str, dark: bool) -> Syntax:
    """Return highlighted source."""
    theme = "ansi_dark" if dark else "ansi_light"
    numbered = language == "python"
    return Syntax(printable(source), language, theme=theme, word_wrap=True, line_numbers=numbered)


def diff(before: str, after: str, dark: bool) -> Syntax:
    """Return the changed lines between two texts."""
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm="")
    return code("\n".join(line for line in list(lines)[2:] if line[:2] != "@@"), "diff", dark)


def tree(stack: Stack, note: str = "") -> Tree:
    """Return a stack as a tree of its tasks and components."""
    root = Tree(Text.assemble(plain(f"{stack.benchmark} ", "bold"), short(stack.task, 44), note))
    for component in stack.components:
        if isinstance(component, Chain):
            root.add(Text("Chain")).add(tree(component.next))
        else:
            root.add(plain(component))
    return root


def _bar(at: float, low: float, high: float, width: int) -> str:
    cells = ["·"] * width
    first, last, dot = (round(x * (width - 1)) for x in (low, high, at))
    cells[first : last + 1] = "━" * (last + 1 - first)
    cells[dot] = "●"
    return "".join(cells)
