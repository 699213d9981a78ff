"""A task's map, with the Stage's path, the agent and the places where it has lost."""

from collections import Counter
from collections.abc import Mapping

from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.text import Text

from envlab.core.text import counted, printable
from envlab.harness.scene import Place, Scene
from envlab.tui import draw

STAGED = ("■", "blue")
WALKED = ("•", "green")
AGENT = ("@", "bold reverse")
LOST = ("✗", "bold red")
ROWS = 24  # that are drawn at most
COLUMNS = 64  # that are drawn at most


def drawn(scene: Scene) -> RenderableType:
    """Draw the map, and beneath it what its signs mean."""
    return Group(_map(scene), draw.line(scene.picture.legend), _legend(scene))


def gallery(named: Mapping[str, Scene]) -> RenderableType:
    """Draw several tasks' maps side by side."""
    maps = [Group(draw.short(task, 22), _map(scene)) for task, scene in named.items()]
    signs = Text.assemble(AGENT, " the start  ", STAGED, " a Stage's path  ", LOST, " a loss")
    return Group(Columns(maps, padding=(0, 6)), signs)


def _map(scene: Scene) -> RenderableType:
    marks: dict[Place, tuple[str, str]] = dict.fromkeys(scene.staged, STAGED)
    marks |= dict.fromkeys(scene.walked, WALKED) | dict.fromkeys(scene.losses, LOST)
    marks |= dict.fromkeys(scene.walked[-1:], AGENT)
    lines = [
        Text.assemble(
            "  ",
            *(marks.get((row, n), c) for n, c in enumerate(printable(text)[:COLUMNS])),
            no_wrap=True,
        )
        for row, text in enumerate(scene.picture.rows[:ROWS])
    ]
    return Group(Text(), *lines, Text())


def _legend(scene: Scene) -> Text:
    said = [Text.assemble(AGENT, " the agent")]
    said += [Text.assemble(STAGED, " the Stage's path")] if scene.staged else []
    said += [Text.assemble(WALKED, " its own")] if set(scene.walked) - {*scene.walked[-1:]} else []
    for _, most in Counter(scene.losses).most_common(1):
        lost = counted(len(scene.losses), "lost episode")
        shared = f", {most} at one place" if most > 1 else ""
        said.append(Text.assemble(LOST, f" the end of {lost}{shared}"))
    return Text("  ").join(said)
