"""The peak memory of each export of a large session, and of a tenth of it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from envlab.core.errors import EnvlabError

FORMATS = ("jsonl", "parquet", "chat", "preference", "html")
LENGTH = 250  # steps an episode
OBSERVATION = 5000  # characters a step
BATCH = 4  # episodes a transaction
RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes


def run(data: Path | None, say: Callable[[str], None], gb: float = 8) -> dict[str, float]:
    """Export a session file of this size. The temporary folder needs four times as much room."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.duckdb")
        small, large = (_measure(path, size * 10**9, say) for size in (gb / 10, gb))
    return large | {f"{name}_growth": large[name] / small[name] for name in large}


def _measure(path: Path, size: float, say: Callable[[str], None]) -> dict[str, float]:
    say(f"Filling {size / 10**9:g} GB")
    # A child's peak begins at its parent's, so this process must stay small.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_grow, path, size).result()
    figures = {"session_gb": path.stat().st_size / 10**9}
    for name in FORMATS:
        say(f"Exporting {name}")
        figures[f"{name}_mb"] = _export(path, name)
    return figures


def _grow(path: Path, size: float) -> None:
    from envlab.recipe.loading import load_recipe
    from envlab.session.session import OpenSession
    from envlab.store import synthetic

    recipe = load_recipe("demo", [f"tasks.limit={synthetic.TASKS}", "designer.kind=backplay"])
    with OpenSession(
        path, recipe, policy=lambda turn: next(iter(turn.admissible or ()))
    ) as session:
        session.db.expect_long_rows()
        while path.stat().st_size < size:
            synthetic.fill(session.db, BATCH * LENGTH, LENGTH, OBSERVATION)


def _export(path: Path, name: str) -> float:
    """Return the peak memory of `envlab export`, in MB."""
    out = path.with_name("out")
    command = [sys.executable, "-P", "-m", "envlab", "export", "--format", name]
    with subprocess.Popen([*command, path, out], stdout=subprocess.DEVNULL) as export:
        _, status, usage = os.wait4(export.pid, 0)
    if status:
        raise EnvlabError(f"The export as {name} failed.")
    out.unlink()
    return usage.ru_maxrss * RSS_UNIT / 10**6
