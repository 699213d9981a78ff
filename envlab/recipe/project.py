"""The project that `envlab init` writes: a help desk, as a pattern for the user's own task."""

import json
import random
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from envlab.core.errors import InputError

COPIED = ("desk.py", "recipe.toml")
TASKS = "tasks.jsonl"
COUNT = 800
NAMES = "amara boris chen dalia emre farah goran hana ines jonas kofi lena milo nadia omar".split()  # noqa: SIM905
DEVICES = ("laptop", "phone", "printer", "tablet", "router")
REQUESTS = (
    "This is {user}. My {device} is not working.",
    "Can you fix my {device}? My user name is {user}.",
    "User {user} here, something is wrong with my {device}.",
)
FIXES = {"offline": "open_ticket", "full_disk": "clear_disk", "frozen": "restart"}  # by kind


def write(folder: Path) -> list[str]:
    """Write the project, and return its files' names. It replaces none."""
    source = files("envlab.recipe").joinpath("project_files")
    texts = {name: source.joinpath(f"{name}.txt").read_text("utf-8") for name in COPIED}
    texts[TASKS] = "".join(json.dumps(task) + "\n" for task in _tasks())
    for name in texts:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
    return list(texts)


def _tasks() -> Iterator[dict[str, object]]:
    rng = random.Random(0)
    for number in range(COUNT):
        user = f"{rng.choice(NAMES)}{rng.randint(10, 99)}"
        ids = [f"D{n}" for n in rng.sample(range(10, 100), 2)]
        types = rng.sample(DEVICES, 2)
        troubles = rng.choices(list(FIXES), k=2)
        asked = rng.randrange(2)
        devices = {
            device: {
                "owner": user,
                "type": type,
                "online": trouble != "offline",
                "disk": rng.randint(90, 99) if trouble == "full_disk" else rng.randint(10, 79),
            }
            for device, type, trouble in zip(ids, types, troubles, strict=True)
        }
        yield {
            "id": f"request-{number}",
            "kind": troubles[asked],
            "prompt": rng.choice(REQUESTS).format(user=user, device=types[asked]),
            "state": {"devices": devices, "done": []},
            "expected": [FIXES[troubles[asked]], ids[asked]],
        }
