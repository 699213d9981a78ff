"""The Rigger page."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from envlab.harness.stack import Stack
from envlab.lab import words
from envlab.store import Row
from envlab.tui import draw
from envlab.tui.page import Page
from envlab.tui.widgets import Pane, Rows

NO_TASKS = "This session has no tasks to rig. Press 3 for its episodes, or 6 for its skills."
PHASES = {
    "observe": "Next, the policy plays the task as it stands. Press s.",
    "diagnose": "Next, the designer names a weakness. Press s.",
    "write": "Next, the designer writes a component. Press s.",
    "validate": "Next, checks and fresh rollouts give a verdict. Press s.",
    "review": "A candidate waits for your decision. Press Enter.",
}


class RiggerPage(Page):
    """Each task goes through observe, diagnose, write and validate, and then waits for you."""

    BINDINGS = [
        Binding("s", "step", "Step", tooltip="Do one phase of this task"),
        Binding("n", "pace('review')", "Next review", tooltip="Run until a candidate waits"),
        Binding("g", "pace('run')", "Run on", tooltip="Run on; reviews queue up"),
        Binding("p", "pace('paused')", "Pause", tooltip="Pause when this phase ends"),
        Binding("c", "cancel", "Cancel", tooltip="Stop now; finished episodes are kept"),
        Binding("x", "skip", "Skip", tooltip="Skip this task, or take it up again"),
        Binding("t", "trajectories", "Episodes", False, tooltip="List this task's episodes"),
    ]
    iterations: dict[int, Row] = {}
    history: Row = {}
    working: list[list[object]] = []

    def body(self) -> Iterator[Widget]:
        yield Rows("Task", "State", id="list")
        yield Pane(Static(id="head"), Static(id="live"), Static(id="history"))

    async def load(self) -> None:
        self.iterations = {row["id"]: row for row in await self.lab.ask("iterations") or ()}
        busy = dict(self.lab.status.get("busy", ()))
        rows = self.query_one(Rows)
        rows.fill((number, _cells(row, number in busy)) for number, row in self.iterations.items())
        if not self.iterations:
            self.query_one("#head", Static).update(draw.hint(NO_TASKS))
        await self._detail()
        self.refresh_bindings()

    async def _detail(self) -> None:
        if (number := self.query_one(Rows).selected) is not None:
            iteration, history = self.iterations[number], await self.lab.ask("history", number)
            if history:
                self.history = history
                busy = number in dict(self.lab.status.get("busy", ()))
                self.query_one("#head", Static).update(_head(iteration, busy, self.lab.objective))
                self.query_one("#history", Static).update(_history(history))

    def tick(self) -> None:
        super().tick()
        status, live = self.lab.status, self.query_one("#live", Static)
        live.display = bool(busy := status.get("busy", []))
        if busy:
            live.update(_live(status))
        if busy != self.working:
            self.working = busy
            self.reload()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        mode, busy = self.lab.status.get("mode"), bool(self.lab.status.get("busy"))
        if action in ("step", "skip"):
            return bool(self.iterations)
        return {"pace": parameters != (mode,), "cancel": busy}.get(action, True)

    def on_data_table_row_highlighted(self) -> None:
        self.run_worker(self._detail, group="detail", exclusive=True)  # type: ignore[arg-type]

    async def on_data_table_row_selected(self) -> None:
        if candidates := self.history.get("candidates"):
            await self.lab.review(candidates[-1]["id"])
        else:
            await self.action_trajectories()

    async def action_step(self) -> None:
        await self.lab.tell("advance", self.query_one(Rows).selected)

    async def action_pace(self, mode: str) -> None:
        await self.lab.tell("pace", mode)

    async def action_cancel(self) -> None:
        await self.lab.tell("cancel")

    async def action_skip(self) -> None:
        await self.lab.tell("skip", self.query_one(Rows).selected)

    async def action_trajectories(self) -> None:
        if (number := self.query_one(Rows).selected) is not None:
            await self.lab.find(f"stack:{self.iterations[number]['base']}")


def _cells(iteration: Row, busy: bool) -> list[Text]:
    task = draw.short(iteration["task"], 28)
    task.append(f" (round {iteration['round']})" * (iteration["round"] > 1))
    task.append(f" ({iteration['control']})" * bool(iteration["control"]))
    state = words.state(iteration)
    mark = (
        "▶"
        if busy
        else {"review": "?", "approved": "✓"}.get(state, "!" if iteration["error"] else " ")
    )
    return [task, draw.line(f"{mark} {state}", 24, "bold" if mark in "▶?!" else "")]


def _head(iteration: Row, busy: bool, objective: str) -> RenderableType:
    phase = iteration["phase"]
    strip = Text(" › ").join(
        Text(f"[{p}]", "bold reverse") if p == phase else Text(p) for p in PHASES
    )
    said = PHASES.get(phase) or f"Done: {words.state(iteration)}."
    if iteration["error"]:
        said = f"! {iteration['error']} Press s to try again."
    rates = draw.pairs(
        (Text("Task"), draw.plain(iteration["task"])),
        (Text("Aim"), draw.plain(objective)),
        (Text("Now"), draw.gauge(iteration["wins"], iteration["n"])),
    )
    return Group(strip, *[draw.hint(said)] * (not busy), rates, Text())


def _live(status: Row) -> RenderableType:
    if {phase for _, phase in status["busy"]} <= {"diagnose", "write"}:
        said = [draw.plain(text[-1000:]) for text in status["designer"][-4:]]
        return draw.section("The designer writes", *said or [draw.hint("It reads the evidence…")])
    lines = []
    for rollout in status["rollouts"]:
        state = draw.marked(rollout["outcome"]) if rollout["outcome"] else Text("▶ playing")
        seen = draw.line(f"{rollout['action']} → {rollout['shown']}".removeprefix(" → "))
        lines.append(
            Text.assemble(
                state, f" step {rollout['steps']}: ", seen, no_wrap=True, overflow="ellipsis"
            )
        )
    return draw.section("Rollouts", *lines or [draw.hint("Starting…")])


def _history(history: Row) -> RenderableType:
    parts = []
    if found := history["diagnosis"]:
        said = draw.plain(f"{found['fact']} {found['text']}")
        parts.append(draw.section(f"Weakness: {found['weakness'].replace('_', ' ')}", said))
    for row in history["candidates"]:
        verdict = row["decision"] or row["verdict"]
        result = (
            Text.assemble(draw.marked(verdict), " ") if verdict else draw.hint("No verdict yet.")
        )
        result.append(draw.plain(row["detail"] or ""))
        stack = draw.plain(Stack.model_validate(row["body"]))
        parts.append(
            draw.section(f"Candidate {row['id']}, attempt {row['attempt']}", stack, result)
        )
    return Group(*parts)
