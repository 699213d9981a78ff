"""The Session page."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rich.console import Group
from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.widget import Widget

from envlab.core.errors import EnvlabError
from envlab.core.paths import expanded
from envlab.core.text import counted
from envlab.service.client import Client
from envlab.service.messages import Bring, GetRecipe, Grow, SaveRecipe
from envlab.session import recent
from envlab.tui import draw
from envlab.tui.contrast import ContrastScreen
from envlab.tui.dialogs import AskDialog, Confirm, Pick
from envlab.tui.page import Page
from envlab.tui.threads import off_thread
from envlab.tui.widgets import Detail

GROWTH = {
    "tasks.limit": "Tasks to score and rig",
    "tasks.ids": "Those tasks, by their ids",
    "tasks.seeds": "Episodes of each task in a score",
    "rigger.attempts": "Candidates that the designer may try on a task",
    "tasks.rig": "Whether the designer works on the tasks",
    "eval.limit": "Held-out tasks",
    "eval.seeds": "Episodes of each held-out task",
    "learn.rounds": "Rounds of rigging and learning",
}
EXPORTS = {  # each format's meaning, and the end of its file's name
    "model": ("The trained model, for llama.cpp, Ollama and PEFT", "-model"),
    "html": ("A report to read", ".html"),
    "stacks": ("The approved stacks, as a folder of stack files", "-stacks"),
    "chat": ("Won episodes, for supervised training", "-chat.jsonl"),
    "preference": ("Pairs of a win and a loss", "-preference.jsonl"),
    "jsonl": ("All episodes", ".jsonl"),
    "parquet": ("All episodes, as a table", ".parquet"),
    "checkpoints": ("The approved stacks, as upstream's checkpoints", "-checkpoints"),
    "corpus": ("The approved stacks, as upstream's corpus", "-corpus.jsonl"),
    "skills": ("The skills, as upstream's bank", "-skills.jsonl"),
}
SOURCES = "A stack file, a folder of them, another session, or a Contract's .py for every task:"


class SessionPage(Page):
    """This session's recipe, and the ways to grow it, add to it, export it and compare it."""

    BINDINGS = [
        Binding("g", "grow", "Grow", tooltip="More tasks, attempts or seeds"),
        Binding("i", "bring", "Import", tooltip="Put your own stacks or Contract up for a verdict"),
        Binding("c", "compare", "Compare", tooltip="Compare its scores with another session's"),
        Binding("e", "export", "Export", tooltip="Write the model, the report or the episodes"),
        Binding("w", "save", "Save recipe", tooltip="Write the recipe as a TOML file"),
        Binding("o", "leave", "Other", tooltip="Close it, and go to the Start screen"),
    ]
    sizes: dict[str, str] = {}

    @property
    def client(self) -> Client:
        assert self.lab.client
        return self.lab.client

    def body(self) -> Iterator[Widget]:
        yield Detail()

    async def load(self) -> None:
        if (recipe := await self.lab.ask(GetRecipe())) and (counts := self.lab.summary):
            self.sizes = recipe.sizes
            held = {
                "task": counts.tasks,
                "episode": counts.episodes,
                "candidate": counts.candidates,
            }
            said = ", ".join(counted(n, noun) for noun, n in held.items())
            facts = {"File": counts.db, "Holds": f"{said}, {counts.approved} approved"}
            toml = draw.code(recipe.toml, "toml", self.app.current_theme.dark)
            parts = draw.pairs(*draw.labelled(facts)), Text(), draw.section("Recipe", toml)
            self.query_one(Detail).show(Group(*parts))

    @work
    async def action_grow(self) -> None:
        now = {key: self.sizes.get(key, "") for key in GROWTH}
        options = [draw.line(f"{said}: {now[key] or 'all'}") for key, said in GROWTH.items()]
        if (chosen := await self.app.push_screen_wait(Pick("What should grow?", options))) is None:
            return
        key = list(GROWTH)[chosen]
        value = await self.app.push_screen_wait(AskDialog(f"{GROWTH[key]} ({key}):", now[key]))
        if not value:
            return
        change = f"{key}-" if value == "all" else f"{key}={value}"
        if await self.lab.tell(Grow(changes=[change])):
            self.notify("Done. Score, rig or evaluate again: only what is new is played.")

    @work
    async def action_bring(self) -> None:
        from envlab.service import sources  # it imports nearly everything

        if not (path := await self.app.push_screen_wait(AskDialog(SOURCES))):
            return
        antidote = None
        if self.lab.status and self.lab.status.needs_antidote:
            question = "One line of advice against the weakness, or nothing for a stack's own:"
            if (antidote := await self.app.push_screen_wait(AskDialog(question))) is None:
                return
        try:
            brought = await off_thread(sources.read, path.strip())
        except EnvlabError as error:
            return self.lab.warn(str(error))
        if added := await self.lab.tell(Bring(brought, antidote or None, judge=True)):
            await self.lab.review(added[0])
        elif added is not None:
            self.notify("They are all candidates already.")

    @work
    async def action_compare(self) -> None:
        others = [path for path in recent.sessions() if path != self.client.path]
        options = [draw.line(f"{path.stem}  {path.parent}") for path in others]
        picking = Pick("Compare this session with:", [*options, Text("Another file…")])
        if (chosen := await self.app.push_screen_wait(picking)) is None:
            return
        if chosen < len(others):
            self.app.push_screen(ContrastScreen(Client(others[chosen])))
        elif named := await self.app.push_screen_wait(AskDialog("Its session file:")):
            self.app.push_screen(ContrastScreen(Client(Path(named.strip()))))

    @work
    async def action_export(self) -> None:
        from envlab.exchange import exporting

        is_trained = bool(self.lab.milestones and self.lab.milestones.trained)
        formats = [name for name in EXPORTS if is_trained or name != "model"]
        options = [Text.assemble((f"{name:12}", "bold"), EXPORTS[name][0]) for name in formats]
        if (chosen := await self.app.push_screen_wait(Pick("Export:", options))) is None:
            return
        format = formats[chosen]
        session = self.client.path
        asking = AskDialog("Write it to:", session.stem + EXPORTS[format][1])
        if not (named := await self.app.push_screen_wait(asking)):
            return
        out = expanded(named.strip())
        if out.is_file() and not await self.app.push_screen_wait(Confirm(f"Replace {out}?")):
            return
        self.notify("Exporting…", timeout=1)
        try:
            written = await off_thread(
                partial(exporting.export, self.client.read, session, out, format)
            )
        except EnvlabError as error:
            return self.lab.warn(str(error))
        self.lab.inform(written.said(out, format))

    @work
    async def action_save(self) -> None:
        asking = AskDialog("Save the recipe as:", f"sessions/my-{self.client.path.stem}.toml")
        if named := await self.app.push_screen_wait(asking):
            path = expanded(named.strip()).absolute()
            if await self.lab.ask(SaveRecipe(path=path)):
                self.lab.inform(f"Saved {named}.")

    def action_leave(self) -> None:
        self.lab.exit(True)
