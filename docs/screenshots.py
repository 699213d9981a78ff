"""Makes the manual's screenshots from real runs. It goes on from earlier ones."""

import asyncio
import subprocess
import sys
from pathlib import Path

import envlab
from envlab.recipe import requirements
from envlab.service.client import Client
from envlab.tui.app import Lab

IMAGES = Path(__file__).parent / "images"
DEMO, TAUGHT = Path("sessions/screenshots.duckdb"), Path("sessions/demo-teach.duckdb")


async def shoot(path, rows, **shots):
    (client := Client(path)).connect()
    async with Lab(client).run_test(size=(116, rows)) as pilot:
        await pilot.pause(2)
        for name, keys in shots.items():
            for key in keys.split():
                await pilot.press(key)
                await pilot.pause(1)
            (IMAGES / f"{name}.svg").write_text(pilot.app.export_screenshot(simplify=True))


if __name__ == "__main__":
    recipe = envlab.load_recipe("demo")
    requirements.fetch_models(recipe, lambda *progress: None)
    with envlab.Session(DEMO, recipe) as session:
        session.run(lambda card: envlab.Decision(approve=True) if card["id"] == 1 else None)
    subprocess.run([sys.executable, "-m", "envlab", "eval", "demo-teach"], check=True)
    asyncio.run(shoot(DEMO, 32, review="2", episode="enter enter"))
    asyncio.run(shoot(TAUGHT, 43, results="7"))
