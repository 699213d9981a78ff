"""A model's card: what it has scored, and the commands that serve it."""

import re

from envlab.exchange.model.serving import Serving
from envlab.rollout.templates import render
from envlab.scoring.results import comparison
from envlab.store import Arm, Reader
from envlab.store.loras import Trained
from envlab.views import tables


def text(read: Reader, trained: Trained, served: Serving, ollama_template: str | None) -> str:
    """Return the card as Markdown."""
    found = read(comparison)
    own = found.arms.get(trained.arm)
    figures = []
    if own and own.lora and trained.lora.as_posix().endswith(own.lora):
        if before := found.arms.get(Arm.NONE):
            figures.append(f"Before training, it won {tables.won_of(before)}.")
        figures.append(f"In envlab it wins {tables.won_of(own)}, on {own.tasks} held-out tasks.")
        figures += tables.outside("it", own)
    longest = max(map(len, re.findall("`+", served.first_prompt)), default=0)
    return render(
        "envlab.exchange.model",
        "card",
        served=served,
        trained=trained,
        figures=figures,
        served_as=re.sub(r"[^a-z0-9]+", "-", served.benchmark.lower()).strip("-") or "taught",
        has_ollama_template=ollama_template is not None,
        fence="`" * max(3, longest + 1),
    )
