"""Makes the manual's screenshots from a real run of the demo. It goes on from an earlier run."""

import asyncio
import sys
from pathlib import Path

import envlab
from envlab.lab import needs
from envlab.lab.client import Client
from envlab.tui.app import Lab

IMAGES = Path(__file__).parent / "images"
SHOTS = {"rigger": ["1"], "review": ["2"], "episode": ["enter", "enter"], "overview": ["4"]}


async def shoot(path):
    (client := Client(path)).connect()
    async with Lab(client).run_test(size=(116, 32)) as pilot:
        await pilot.pause(2)
        for name, keys in SHOTS.items():
            for key in keys:
                await pilot.press(key)
                await pilot.pause(1)
            (IMAGES / f"{name}.svg").write_text(pilot.app.export_screenshot(simplify=True))


def main(path=Path("sessions/screenshots.duckdb")):
    recipe = envlab.load_recipe("demo")
    needs.fetch_models(recipe, lambda *progress: None)
    with envlab.Session(path, recipe) as session:
        session.run(lambda card: envlab.Decision(approve=True) if card["id"] == 1 else None)
    IMAGES.mkdir(exist_ok=True)
    asyncio.run(shoot(path))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
