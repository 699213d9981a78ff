"""Commands on one stack: `play`, `check` and `judge`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from envlab.cli.common import (
    Changes,
    Data,
    Json,
    Policy,
    bare_recipe,
    benchmark_recipe,
    progress_bar,
    recipe_of,
    show,
    with_policy,
)
from envlab.cli.progress import say
from envlab.core.errors import ComponentError, InputError
from envlab.core.text import counted

if TYPE_CHECKING:
    from envlab.harness.game import Episode
    from envlab.harness.stack import Stack
    from envlab.runtime.benchmarks import Benchmarks

Name = Annotated[str | None, typer.Argument(metavar="BENCHMARK")]
TaskId = Annotated[str | None, typer.Argument(metavar="TASK")]
StackFile = Annotated[
    Path | None,
    typer.Option(
        "--stack",
        metavar="FILE",
        help="A stack, a Contract's .py file, or upstream's checkpoint or corpus.",
    ),
]
MaxSteps = Annotated[int | None, typer.Option(min=1, help="By default, the benchmark's limit.")]


def play(
    name: Name = None,
    task: TaskId = None,
    file: StackFile = None,
    actions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON list of {name, kwargs}.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For a Contract's random choices.")] = 0,
    max_steps: MaxSteps = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Play a list of actions, or be asked for each."""
    from envlab.harness import game
    from envlab.harness.files import read_json, validate
    from envlab.harness.stack import Stage
    from envlab.loop import checks

    listed = validate(Stage, {"actions": read_json(actions)}, actions).actions if actions else None
    with _opened(name, task, file, data, changes) as (stack, benchmarks):
        if listed is None:
            episode = _by_hand(stack, benchmarks, max_steps, seed)
        else:
            episode = game.play(stack, listed, benchmarks, seed=seed, max_steps=max_steps)
    with suppress(ComponentError):  # the outcome names that
        for warning in (*checks.unused_rules(stack), *checks.idle_actions(episode)):
            say(f"Warning ({warning.code}): {warning.message}")
    steps = [
        {
            "action": step.sent,
            "ran": step.ran,
            "blocked": step.blocked is not None,
            "refused": step.refused,
            "observation": step.shown,
            "reward": step.reward,
            "terminated": step.terminated,
            "truncated": step.truncated,
        }
        for step in episode.steps
    ]
    result = {key: getattr(episode, key) for key in ("outcome", "score", "error", "error_source")}
    lines = [episode.start.shown.text, *(f"> {s.sent}\n{s.shown.text}" for s in episode.steps)]
    ending = f"Outcome: {episode.outcome}. {episode.error or ''}".strip()
    if episode.error and as_json:
        say(episode.error)
    text = ending if listed is None else "\n".join([*lines, ending]).strip()
    result |= {"start": episode.start.shown, "steps": steps}
    show(result, as_json, text, ok=not episode.error)


def check(
    name: Name = None,
    task: TaskId = None,
    file: StackFile = None,
    max_steps: MaxSteps = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Run the checks that need no model."""
    from envlab.loop import checks, probes
    from envlab.runtime.held_out import require_training

    with _opened(name, task, file, data, changes) as (stack, benchmarks):
        if not benchmarks.task(stack.benchmark, stack.task).held_out:
            require_training(stack, benchmarks)  # it would pass here, and be refused everywhere
        solution = probes.solution_of(stack, benchmarks)
        report = checks.check(stack, benchmarks, max_steps, wins=[solution] if solution else [])
    lines = [f"Refused ({p.code}): {p.message}" for p in report.problems]
    lines += [f"Warning ({w.code}): {w.message}" for w in report.warnings]
    if not report.problems:
        actions = report.proof and "; ".join(map(str, report.proof.actions))
        lines.append(f"It passes. Solvable: {f'yes, by {actions}' if report.proof else 'unknown'}")
    ok = not report.problems
    solvable = "yes" if report.proof else "unknown"
    result = {"ok": ok, "problems": report.problems, "warnings": report.warnings}
    show({**result, "solvable": solvable, "proof": report.proof}, as_json, "\n".join(lines), ok=ok)


def judge(
    file: Annotated[Path, typer.Argument(metavar="STACK", help="A stack file.")],
    recipe: Annotated[
        str | None,
        typer.Option(help="Gives the policy, the objective and the benchmark's settings."),
    ] = None,
    antidote: Annotated[str | None, typer.Option(help="One line of advice: tests the aim.")] = None,
    placebo: Annotated[str | None, typer.Option(help="By default, one as long is made.")] = None,
    policy: Policy = None,
    data: Data = None,
    changes: Changes = None,
    as_json: Json = False,
) -> None:
    """Give the rigger's verdict on a stack, from checks and fresh rollouts."""
    from envlab.exchange.importing import read_stack
    from envlab.llm.pull import pull
    from envlab.session import judging
    from envlab.views import card_episodes, formatting

    stack = read_stack(file, None)
    if not recipe and stack.benchmark.endswith((".py", ".toml")):
        raise InputError(f"To run {stack.benchmark}, name it in a recipe.")
    changes = with_policy(changes, policy)
    chosen = (
        recipe_of(recipe, data, changes) if recipe else bare_recipe(stack.benchmark, data, changes)
    )
    if chosen.policy.is_model and not chosen.policy.url:
        with progress_bar() as progress:
            pull(chosen.policy.model, progress)
    found, card = judging.judge(stack, chosen, None, antidote, placebo)
    lines = [f"Verdict: {found.verdict}, in {found.rollouts} rollouts. {found.detail}"]
    errors = card_episodes.errors([*card.baseline, *card.episodes])
    if errors:
        lines.append(f"Not counted: {counted(errors, 'error')}.")
    lines += [f"{label}: {text}" for label, text in formatting.causes(card).items()]
    lines += [f"Warning: {warning.message}" for warning in card.report.warnings]
    result = vars(found) | {"aim": card.aim, "chance": card.report.chance, "errors": errors}
    show(result | {"warnings": card.report.warnings}, as_json, "\n".join(lines), ok=card.accepted)


@contextmanager
def _opened(
    name: str | None,
    task: str | None,
    file: Path | None,
    data: Path | None,
    changes: list[str] | None,
) -> "Iterator[tuple[Stack, Benchmarks]]":
    from envlab.exchange.importing import read_stack
    from envlab.harness.files import validate
    from envlab.harness.library import read_contract
    from envlab.harness.stack import Stack

    python = file is not None and file.suffix.lower() == ".py"
    loaded = read_stack(file, task) if file and not python else None
    if not loaded and not (name and task):
        raise InputError("Name a benchmark and a task, or give a stack file that does.")
    if loaded and not name and loaded.benchmark.endswith((".py", ".toml")):
        raise InputError(f"To run {loaded.benchmark}, name it on the command line.")
    recipe = benchmark_recipe(name or (loaded.benchmark if loaded else ""), data, changes)
    fields = dict(loaded) if loaded else {"task": task}
    stack = validate(Stack, {**fields, "benchmark": recipe.benchmark.name}, "The stack")
    if file and python:
        stack = stack.wrap(read_contract(file))
    with recipe.benchmarks() as benchmarks:
        benchmarks.require([stack])
        yield stack, benchmarks


def _by_hand(stack: "Stack", benchmarks: "Benchmarks", limit: int | None, seed: int) -> "Episode":
    from envlab.rollout.manual import ManualGame

    try:
        game = ManualGame(stack, benchmarks, limit, seed)
    except ComponentError as error:
        raise InputError(str(error)) from error
    view = game.view()
    say(f"{view.instructions}\nTools: {', '.join(view.tools)}. ? lists actions; Ctrl-D ends.")
    say(view.shown)
    while not game.over:
        print("> ", end="", file=sys.stderr, flush=True)
        if (line := sys.stdin.readline()).strip() == "?":
            say("\n".join(view.admissible or view.tools))
        elif line.strip() or not line:
            game.act(line or None)
            say((view := game.view()).shown if line else "")
    return game.episode
