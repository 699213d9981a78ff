"""Makes the manual's screenshots from real runs, after `make teach`. It resumes earlier ones."""

import asyncio
import os
import shutil
from pathlib import Path

import envlab
from envlab.recipe import requirements
from envlab.service.client import Client
from envlab.session import recent
from envlab.tui.app import Lab

IMAGES = Path(__file__).resolve().parent / "images"
DEMO, TAUGHT = Path("sessions/screenshots.duckdb"), Path("sessions/desk.duckdb")
MODELS = {Path(f"sessions/{name}.duckdb"): name for name in ("smollm2-135m", "smollm2-360m")}


async def shoot(path, rows=38, wait=2, **shots):
    if client := path and Client(path):
        client.connect()
    async with Lab(client).run_test(size=(130, rows)) as pilot:
        await pilot.pause(wait)
        for name, keys in shots.items():
            for key in keys.split():
                await pilot.press(key)
                await pilot.pause(wait)
            (IMAGES / f"{name}.svg").write_text(pilot.app.export_screenshot(simplify=True))


def recipe_of(*changes):
    recipe = envlab.load_recipe("demo", changes)
    requirements.fetch_models(recipe, lambda *progress: None)
    return recipe


if __name__ == "__main__":
    # A folder of its own, so that no screen shows this user's sessions or paths.
    (folder := Path("/tmp/envlab-screenshots")).mkdir(exist_ok=True)
    os.chdir(folder)
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    with envlab.Session(DEMO, recipe_of()) as session:
        session.run(lambda card: envlab.Decision(approve=True) if card["id"] == 1 else None)
    for path, model in MODELS.items():
        envlab.score(path, recipe_of(f"policy.model={model}", "tasks.limit=12", "tasks.max_steps-"))
    shutil.copy(IMAGES.parents[1] / TAUGHT, TAUGHT)
    small, large = MODELS
    asyncio.run(shoot(TAUGHT, results="4"))
    asyncio.run(shoot(DEMO, 30, review="3", episode="enter j j j enter j j j"))
    recent.remember(small)
    asyncio.run(shoot(large, score="1", compare="6 c enter"))
    os.chdir(folder / "state")
    os.environ["XDG_STATE_HOME"] = str(folder / "none")
    asyncio.run(shoot(None, wait=15, start=""))
