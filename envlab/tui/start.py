"""The Start screen."""

import asyncio
import json
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import cast

from rich.console import Group, RenderableType
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Grid
from textual.screen import Screen
from textual.suggester import SuggestFromList
from textual.widgets import Footer, Input, Label, ProgressBar, Static

from envlab.core import extras
from envlab.core.environment import Progress
from envlab.core.errors import EnvlabError
from envlab.core.text import counted
from envlab.llm import discovery
from envlab.llm.files import presets
from envlab.recipe import requirements, writing
from envlab.recipe.loading import load_recipe, own_recipes, recipes
from envlab.recipe.recipe import Recipe
from envlab.runtime.settings import installed
from envlab.service.client import Client
from envlab.session import recent
from envlab.store.knowledge import SkillSettings
from envlab.tui import draw
from envlab.tui.connected import ConnectedApp
from envlab.tui.dialogs import AskDialog, Pick
from envlab.tui.form import OBJECTIVES, RULES, StartForm
from envlab.tui.threads import off_thread
from envlab.tui.widgets import Choices

FIELDS = {  # each with its label, and what it takes
    "benchmark": ("Benchmark", "a name, or an adapter's .py file"),
    "data": ("Data folder", "if the benchmark needs one"),
    "tasks": ("Tasks", "all, 20, 20 sampled, or ids"),
    "policy": ("Policy", "a preset, a .gguf file, or FILE.py:NAME"),
    "designer": ("Designer", "a model, or backplay, random, teacher"),
    "objective": ("Objective", "band 0.2 0.8, aimed, easier, harder, steps 4 8"),
    "file": ("Session file", "a new one, or one to go on with"),
}
DEFINES_ONE = re.compile(rb"from_tools\(|class \w+\(.*(Environment|Replayed|Contained)\)")
ESTIMATES = {"time": "Time", "memory": "Memory", "training": "Training"}


class StartScreen(Screen[None]):
    """Open a recent session, or begin one from a recipe. Tab leads to its fields, Esc back."""

    BINDINGS = [
        Binding("enter", "begin", "Open"),
        Binding("b", "choose('benchmark')", "Benchmark", tooltip="Choose a benchmark"),
        Binding("m", "choose_model", "Model", tooltip="Choose a preset, or one of your GGUFs"),
        Binding("o", "choose('objective')", "Objective", tooltip="Choose an objective"),
        Binding("w", "save", "Save recipe", tooltip="Write the recipe as a TOML file"),
        Binding("d", "download", "Download", tooltip="Download the models"),
        Binding("i", "install", "Install", tooltip="Install the missing extra"),
        # First of all, so that what is typed right after Tab goes to the next field.
        Binding("tab", "app.focus_next", "The next field", False, priority=True),
        Binding("escape", "back", "Back to the list", False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.own = own_recipes()
        built_in = sorted(set(recipes()) - set(self.own), key=lambda name: (name != "demo", name))
        self.entries: list[Path | str] = [*recent.sessions()[:5], *self.own, *built_in]
        self.absent: list[str] = []
        self.extra: str | None = None  # the one that is missing

    def compose(self) -> ComposeResult:
        title = Text.assemble(("envlab", "bold"), "  Open a session, or begin one from a recipe.")
        yield Static(title, id="tabs")
        yield Choices(
            *(_entry(entry, entry in self.own) for entry in self.entries),
            id="choices",
            compact=True,
        )
        models = list(presets())
        known = {"benchmark": list(installed()), "policy": models, "objective": list(OBJECTIVES)}
        known["designer"] = [*models, *RULES]
        with Grid(id="form"):
            for name, (label, takes) in FIELDS.items():
                yield Label(label)
                suggester = SuggestFromList(known.get(name, []))
                yield Input(id=name, placeholder=takes, compact=True, suggester=suggester)
        yield Static(id="needs")
        yield ProgressBar(show_eta=False)
        yield Footer(compact=True, show_command_palette=False)

    @property
    def entry(self) -> Path | str:
        return self.entries[self.query_one(Choices).highlighted or 0]

    def on_option_list_option_highlighted(self) -> None:
        self.query_one("#form").display = isinstance(entry := self.entry, str)
        if isinstance(entry, str):
            try:
                recipe = load_recipe(entry)
            except EnvlabError as error:
                self._say(draw.plain(f"✗ {error}"))
                return
            values = vars(StartForm.of(recipe)) | {"file": str(recent.unused_path(entry))}
            with self.prevent(Input.Changed):
                for name, value in values.items():
                    self.query_one(f"#{name}", Input).value = value
        self.refresh_bindings()
        self._check()

    def on_input_changed(self) -> None:
        self._check()

    def on_option_list_option_selected(self) -> None:
        self.action_begin()

    def on_input_submitted(self) -> None:
        self.action_begin()

    def action_back(self) -> None:
        self.query_one(Choices).focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("choose", "choose_model", "save"):
            return self.query_one("#form").display
        return bool({"download": self.absent, "install": self.extra}.get(action, True))

    @work(exclusive=True, group="model")
    async def action_choose(self, field: str) -> None:
        options = OBJECTIVES if field == "objective" else _benchmarks()
        lines = [
            Text.assemble(draw.plain(f"{name.split()[0]:9} ", "bold"), said)
            for name, said in options.items()
        ]
        if (chosen := await self.app.push_screen_wait(Pick(f"The {field}:", lines))) is not None:
            self.query_one(f"#{field}", Input).value = list(options)[chosen]

    @work(exclusive=True, group="model")
    async def action_save(self) -> None:
        asking = AskDialog("Save the recipe as:", f"sessions/my-{self._value('benchmark')}.toml")
        if path := await self.app.push_screen_wait(asking):
            try:
                writing.save_recipe(self._recipe(str(self.entry)), path.strip())
            except EnvlabError as error:
                self._say(draw.plain(f"✗ {error}"))
            else:
                self._say(draw.plain(f"✓ Saved {path}. Enter begins."))

    @work(exclusive=True, group="model")
    async def action_choose_model(self) -> None:
        """Offer the user's GGUFs and the presets as the policy. A like designer follows."""
        found = await off_thread(discovery.models)
        options = {str(recipe.path): draw.line(recipe.description) for recipe in found}
        options |= {
            name: draw.line(f"{name}: {preset.description}") for name, preset in presets().items()
        }
        del options[SkillSettings().embedder]
        question = f"{counted(len(found), 'GGUF')} found on this machine, and the presets:"
        if (chosen := await self.app.push_screen_wait(Pick(question, [*options.values()]))) is None:
            return
        shared = self._value("designer") == self._value("policy")
        for role in ("policy", "designer") if shared else ("policy",):
            self.query_one(f"#{role}", Input).value = list(options)[chosen]

    @work(exclusive=True, group="open")
    async def action_begin(self) -> None:
        try:
            entry = self.entry
            recipe = None if isinstance(entry, Path) else self._recipe(entry)
            if recipe and requirements.absent_models(recipe):
                raise EnvlabError("A model is not on disk. Press Esc, then d to download it.")
            client = Client(Path(self._value("file") if recipe else entry), recipe)
            self._say(draw.hint("Opening…"))
            await off_thread(client.connect)
        except EnvlabError as error:
            self._say(draw.plain(f"✗ {error}"))
        else:
            cast(ConnectedApp, self.app).enter(client)

    def action_download(self) -> None:
        try:
            self._fetch(partial(requirements.fetch_models, self._recipe(str(self.entry))))
        except EnvlabError as error:
            self._say(draw.plain(f"✗ {error}"))

    def action_install(self) -> None:
        def install(progress: Progress) -> None:
            progress(f"Installing {extra}", 0, 0)
            extras.install(extra)

        extra = str(self.extra)
        self._fetch(install)

    @work(exclusive=True, group="download")
    async def _fetch(self, fetch: Callable[[Progress], None]) -> None:
        bar = self.query_one(ProgressBar)
        app = self.app

        def show(what: str, done: int, total: int) -> None:
            self._say(draw.plain(what))
            bar.update(total=total or None, progress=done)

        bar.display = True
        try:
            await off_thread(fetch, lambda *news: app.call_from_thread(show, *news))
        except EnvlabError as error:
            self._say(draw.plain(f"✗ {error}"))
        else:
            self._check()
        bar.display = False

    @work(exclusive=True, group="check")
    async def _check(self) -> None:
        self.absent = []
        self.extra = None
        if isinstance(entry := self.entry, Path):
            self._say(draw.hint("Enter opens it."))
            return
        self._say(draw.hint("Checking…"))
        await asyncio.sleep(0.3)  # a check starts the benchmark, so wait for the keys to rest
        try:
            recipe = self._recipe(entry)
            self.absent = requirements.absent_models(recipe)
            problems = await off_thread(requirements.problems, recipe)
        except EnvlabError as error:
            problems = [str(error)]
        self.extra = extras.named_in(" ".join(problems))
        problems = [
            f"{problem} Or press i." if extras.named_in(problem) else problem
            for problem in problems
        ]
        problems += [f"{name} is not on disk. Press d to download it." for name in self.absent]
        ready = Text("✓ Nothing is missing. Enter begins.")
        self._say(*[draw.plain(f"✗ {problem}") for problem in problems] or [ready])
        self.refresh_bindings()
        if not problems:
            self._say(ready, draw.pairs(*draw.labelled(await self._estimates(entry))))

    async def _estimates(self, name: str) -> dict[str, str]:
        """Ask another process, since llama.cpp must read the models' files."""
        flags = [f"--set={change}" for change in self._form().changes(name)]
        command = sys.executable, "-P", "-m", "envlab", "recipe", name, "--json", *flags
        process = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL
        )
        try:
            output, _ = await process.communicate()
        finally:
            if process.returncode is None:
                process.terminate()
                await process.wait()
        found = json.loads(output)["estimates"] if process.returncode == 0 else {}
        return {label: found[key] for key, label in ESTIMATES.items() if key in found}

    def _form(self) -> StartForm:
        return StartForm(**{name: self._value(name) for name in FIELDS if name != "file"})

    def _recipe(self, name: str) -> Recipe:
        return load_recipe(name, self._form().changes(name))

    def _value(self, field: str) -> str:
        return self.query_one(f"#{field}", Input).value.strip()

    def _say(self, *lines: RenderableType) -> None:
        self.query_one("#needs", Static).update(Group(*lines))


def _benchmarks() -> dict[str, str]:
    """Return the user's Python files that define one, and then the installed ones."""
    own = [path for path in sorted(Path().glob("*.py")) if DEFINES_ONE.search(path.read_bytes())]
    return dict.fromkeys(map(str, own), "your own") | dict.fromkeys(installed(), "")


def _entry(entry: Path | str, is_own: bool) -> Text:
    if isinstance(entry, Path):
        origin = "recent"
        name = entry.stem
        said = str(entry.parent)
    else:
        origin = "yours" if is_own else "built in"
        name = entry
        try:
            said = load_recipe(entry).description
        except EnvlabError:
            said = "has a mistake"
    parts = f"{origin:9}", draw.plain(f"{name:17} ", "bold"), draw.line(said)
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")
