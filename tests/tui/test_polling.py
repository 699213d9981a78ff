from types import SimpleNamespace

from envlab.tui import connected


async def test_keys_put_off_a_poll_but_not_for_long(monkeypatch):
    class Counting(connected.ConnectedApp):
        async def poll(self):
            polled.append(now)

    polled = []
    monkeypatch.setattr(connected, "time", SimpleNamespace(monotonic=lambda: now))
    async with Counting().run_test() as pilot:
        for now in range(100, 106):
            if now < 104:
                await pilot.press("j")
            await pilot.app._poll_between_keys()
    assert polled == [100, 102, 104, 105]
