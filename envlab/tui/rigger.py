"""The Rigger page."""

from collections.abc import Iterator
from operator import attrgetter

from rich.console import Group, RenderableType
from rich.text import Text
from textual import work
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from envlab import store
from envlab.rollout.job import SHOWN, JobView
from envlab.service.messages import Advance, Cancel, Draw, SetPace, Skip, Tell
from envlab.service.status import Pace
from envlab.store import Candidate, Diagnosis, Phase
from envlab.store.browsing import IterationDetail
from envlab.store.overview import IterationRates
from envlab.tui import draw
from envlab.tui.conversation import conversation
from envlab.tui.dialogs import AskDialog
from envlab.tui.page import Page
from envlab.tui.widgets import Pane, Rows, SceneView, side
from envlab.views import formatting

NO_TASKS = "This session has no tasks to rig. Press 6 to add some, or 5 for its episodes."
PHASES = {
    Phase.OBSERVE: "Press s, and the policy plays this task as it stands.",
    Phase.DIAGNOSE: "Press s, and the designer names a weakness.",
    Phase.WRITE: "Press s, and the designer writes a component.",
    Phase.VALIDATE: "Press s, and checks and fresh rollouts give a verdict.",
    Phase.REVIEW: "A candidate waits for your decision. Press Enter.",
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
        Binding("m", "tell", "Tell", tooltip="Add a line to the designer's conversation"),
        Binding("t", "episodes", "Episodes", False, tooltip="List this task's episodes"),
    ]
    iterations: dict[int, IterationRates] = {}
    candidates: list[Candidate] = []  # of the selected iteration
    jobs: dict[int, JobView] = {}
    shown: tuple[IterationRates, IterationDetail, bool] | None = None  # and whether it is busy

    def body(self) -> Iterator[Widget]:
        yield side(Rows("Task", "State", "Episodes", id="list"))
        parts = (Static(id=name) for name in ("head", "live", "conversation", "history"))
        yield Pane(*parts, SceneView())

    async def load(self) -> None:
        found = sorted(
            await self.lab.read(store.overview.rates) or [], key=attrgetter("round", "depth")
        )
        self.iterations = {iteration.id: iteration for iteration in found}
        self.query_one(Rows).fill(
            (iteration.id, _cells(iteration, iteration.id in self.jobs)) for iteration in found
        )
        if not found:
            self.query_one("#head", Static).update(draw.hint(NO_TASKS))
        await self.show_selected()
        self.refresh_bindings()

    async def show_selected(self) -> None:
        if (number := self.query_one(Rows).selected) is None:
            return
        found = await self.lab.read(store.browsing.iteration, number)
        if found and (status := self.lab.status):
            self.candidates = found.candidates
            iteration = self.iterations[number]
            if (shown := (iteration, found, number in self.jobs)) == self.shown:
                return
            await self.draw_scene(Draw(episodes=found.baseline, stack=iteration.base))
            self.shown = shown
            head = _head(iteration, number in self.jobs, status.objective, self.lab.log_pointer)
            self.query_one("#head", Static).update(head)
            history = _history(found.diagnosis, found.candidates)
            moves = draw.moves("Baseline episodes", found.moves)
            self.query_one("#history", Static).update(Group(history, moves))
            if status.listens:
                self.query_one("#conversation", Static).update(conversation(found.messages))

    def tick(self) -> None:
        super().tick()
        before = self.jobs
        self.jobs = self.lab.status.jobs if self.lab.status else {}
        live = self.query_one("#live", Static)
        live.display = bool(self.jobs)
        if self.jobs:
            live.update(_live(list(self.jobs.values())))
        if before.keys() != self.jobs.keys():
            self.reload()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        pace = self.lab.status and self.lab.status.pace
        listed = bool(self.iterations)
        allowed = {"step": listed, "skip": listed, "cancel": bool(self.jobs)}
        allowed["tell"] = listed and bool(self.lab.status and self.lab.status.listens)
        return parameters != (pace,) if action == "pace" else allowed.get(action, True)

    async def on_data_table_row_selected(self) -> None:
        if self.candidates:
            await self.lab.review(self.candidates[-1].id)
        else:
            await self.action_episodes()

    async def action_step(self) -> None:
        await self.lab.tell(Advance(iteration=self.query_one(Rows).selected or 0))

    async def action_pace(self, pace: str) -> None:
        await self.lab.tell(SetPace(pace=Pace(pace)))

    async def action_cancel(self) -> None:
        await self.lab.tell(Cancel())

    async def action_skip(self) -> None:
        await self.lab.tell(Skip(iteration=self.query_one(Rows).selected or 0))

    @work
    async def action_tell(self) -> None:
        number = self.query_one(Rows).selected or 0
        if text := await self.app.push_screen_wait(AskDialog("What should the designer know?")):
            await self.lab.tell(Tell(iteration=number, text=text))

    async def action_episodes(self) -> None:
        if (number := self.query_one(Rows).selected) is not None:
            await self.lab.find(f"stack:{self.iterations[number].base}")


def _cells(iteration: IterationRates, busy: bool) -> list[Text]:
    task = draw.short(iteration.task, 28)
    if iteration.round > 1:
        task.append(f" (round {iteration.round})")
    if iteration.depth > 1:
        task.append(f" (depth {iteration.depth})")
    if iteration.control:
        task.append(f" ({iteration.control})")
    elif iteration.imported:
        task.append(" (yours)")
    marks = {"▶": busy, "!": iteration.error, "?": iteration.phase is Phase.REVIEW}
    marks["✓"] = iteration.approved and iteration.phase is Phase.DONE
    mark = next((mark for mark in marks if marks[mark]), " ")
    state = draw.line(f"{mark} {formatting.state(iteration)}", 24, "bold" if mark in "▶?!" else "")
    return [task, state, draw.strip(iteration.outcomes, 8)]


def _head(
    iteration: IterationRates, busy: bool, objective: str, log_pointer: str
) -> RenderableType:
    phases = (Text(f"[{p}]", "bold reverse") if p is iteration.phase else Text(p) for p in PHASES)
    said = PHASES.get(iteration.phase) or f"Done: {formatting.state(iteration)}."
    if iteration.error:
        said = f"! {iteration.error} Press s to try again. {log_pointer}"
    facts = {
        "Task": draw.plain(iteration.task),
        "Objective": draw.plain(objective),
        "Now": draw.gauge(iteration.before) + Text(" ") + draw.strip(iteration.outcomes),
    }
    hints = [] if busy else [draw.hint(said)]
    return Group(Text(" › ").join(phases), *hints, draw.pairs(*facts.items()), Text())


def _live(jobs: list[JobView]) -> RenderableType:
    if {job.phase for job in jobs} <= {Phase.DIAGNOSE, Phase.WRITE}:
        said = [draw.plain(text[-1000:]) for job in jobs for text in job.written][-4:]
        return draw.section("The designer writes", *said or [draw.hint("It reads the evidence…")])
    lines = []
    for rollout in [rollout for job in jobs for rollout in job.rollouts][-SHOWN:]:
        state = draw.marked(rollout.outcome) if rollout.outcome else Text("▶ playing")
        seen = draw.line(f"{rollout.action} → {rollout.shown}".removeprefix(" → "))
        step = f" step {rollout.steps}: "
        lines.append(Text.assemble(state, step, seen, no_wrap=True, overflow="ellipsis"))
    return draw.section("Rollouts", *lines or [draw.hint("Starting…")])


def _history(diagnosis: Diagnosis | None, candidates: list[Candidate]) -> RenderableType:
    parts = []
    if diagnosis:
        said = [draw.plain(diagnosis.fact)]
        said += [draw.hint(f"The designer adds: {diagnosis.text}")] if diagnosis.text else []
        parts.append(draw.section(f"Weakness: {formatting.spaced(diagnosis.weakness)}", *said))
    for candidate in candidates:
        word = None if candidate.replaced else candidate.decision or candidate.verdict
        result = draw.marked(word) if word else draw.hint(formatting.standing(candidate))
        result.append(draw.plain(f" {candidate.detail}" if candidate.verdict else ""))
        title = f"Candidate {candidate.id}"
        if candidate.attempt:
            title += f", attempt {candidate.attempt}"
        effects = (
            draw.plain(formatting.effect(component)) for component in candidate.body.components
        )
        parts.append(draw.section(title, *effects, result))
    return Group(*parts)
