"""The list of recent sessions."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envlab.session import recent


def session_file(name):
    path = Path(name).resolve()
    path.touch()
    return path


def test_writers_at_once_lose_no_entry():
    paths = [session_file(f"{n}.duckdb") for n in range(recent.RECENT)]
    together = threading.Barrier(len(paths))

    def remember(path):
        together.wait()
        recent.remember(path)

    with ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(remember, paths))
    assert sorted(recent.sessions()) == sorted(paths)


def test_odd_paths_come_back_newest_first():
    odd = ["a\nb", "c\rd", "e\u2028f", "100%41", " größe ", os.fsdecode(b"\xff")]
    paths = [session_file(f"{name}.duckdb") for name in odd]
    for path in paths:
        recent.remember(path)
    assert recent.sessions() == paths[::-1]


def test_a_damaged_list_keeps_its_sound_lines():
    old = session_file("my größe.duckdb")
    new = session_file("new.duckdb")
    Path("state/envlab").mkdir(parents=True)
    Path("state/envlab/recent.txt").write_bytes(b"\xff\0\n" + b"x" * 5000 + b"\n" + bytes(old))
    recent.remember(new)
    assert recent.sessions() == [new, old]
