"""A user at the lab, through Textual's pilot. UPDATE_GOLDEN=1 rewrites the snapshots."""

import asyncio
import os
import threading
import time
from contextlib import asynccontextmanager

from envlab.service import channel
from envlab.service.client import Client
from envlab.service.scheduler import Scheduler
from envlab.service.service import SessionService
from envlab.tui.app import Lab
from tests.support import ROOT, until

NARROW, WIDE = (80, 24), (140, 40)


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        strips = self.app.screen._compositor.render_strips()
        return "\n".join(strip.text.rstrip() for strip in strips)

    async def waits(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.05)
        await self.pilot.pause()

    async def sees(self, text, seconds=60):
        await self.waits(lambda: text in " ".join(self.screen.split()), seconds)

    async def press(self, keys, sees=None):
        await self.pilot.press(*keys.split())
        if sees:
            await self.sees(sees)

    async def finds_snapshot(self, name):
        golden = ROOT / f"tests/golden/lab-{name}-{self.app.size.width}.txt"
        if os.environ.get("UPDATE_GOLDEN"):
            await self.pilot.pause(2)
            golden.write_text(self.screen + "\n")
        await self.waits(lambda: self.screen + "\n" == golden.read_text())

    async def types(self, text, sees=None):
        self.app.focused.value = text
        await self.press("enter", sees)


@asynccontextmanager
async def opened(client, size=NARROW, page="2"):
    """Turn to the Rigger, or with no `page` stay where the session opens."""
    async with Lab(client).run_test(size=size, notifications=True) as pilot:
        user = User(pilot)
        await user.sees("Next:" if client else "Open a session")
        if client and page:
            await user.press(page, "Objective")
        yield user


@asynccontextmanager
async def lab(session, size=NARROW, page="2"):
    """The lab on a session with a scripted policy, whose owner is this process."""
    scheduler = Scheduler(session)
    threading.Thread(target=scheduler.serve, daemon=True).start()
    client = Client(session.path)
    client.close = scheduler.cancel
    with session, channel.serving(session.path, SessionService(scheduler)):
        async with opened(client, size, page) as user:
            yield user
        until(lambda: not session.jobs.active)
