"""`envlab --help`: the commands along the path from a task to a model, with the rest apart."""

from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "From a task to a model": {
        "init": "Bring a task: write a small project to start from.",
        "score": "Score the model. With --stress, see what breaks it.",
        "open": "Open the lab, and approve what to teach.",
        "eval": "Teach, and score on held-out tasks.",
        "harden": "Teach a model that passes to recover from what breaks it.",
        "export": "Take the model, or a report.",
    },
    "The same steps, one at a time": {
        "run": "Propose what to teach, without a screen.",
        "review": "List the proposals, or decide on many.",
        "train": "Train a LoRA, and score nothing.",
        "evolve": "Add rounds of teaching.",
        "compare": "Compare two sessions, task by task.",
    },
    "Tasks and components": {
        "tasks": "List a benchmark's tasks.",
        "verify": "Check a benchmark and its verifier.",
        "play": "Play a task by hand.",
        "check": "Check a component, with no model.",
        "judge": "Give the verdict on a component.",
        "import": "Bring components, episodes or skills into a session.",
        "serve": "Serve tasks to other programs.",
    },
    "Sessions and this machine": {
        "recipe": "Print a recipe, with its memory and time.",
        "sql": "Query a session.",
        "trust": "Let a session from elsewhere run.",
        "doctor": "Check this machine, or plan for a card.",
        "install": "Install an extra.",
        "models": "List or download models.",
        "data": "List or download benchmark files.",
        "images": "Build a recipe's Docker images.",
        "sites": "Manage a recipe's web sites.",
        "bench": "Measure envlab itself.",
    },
}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:7}", said) for name, said in commands.items()])
