"""How often each designer leaves an ALFWorld game with a stack that is won some of the time."""

from collections.abc import Callable, Sequence
from pathlib import Path

from envlab.core.rate import Rate
from envlab.harness.stack import Stack
from envlab.lab.recipe import load_recipe
from envlab.lab.session import Session
from envlab.llm.models import Models
from envlab.rigger.sampler import at_least
from envlab.store.episodes import load_stack

FURTHER = 16
BAND = (0.2, 0.8)


def run(
    data: Path | None,
    say: Callable[[str], None],
    games: int = 12,
    folder: str = "sessions/bench-rigger",
    threads: int | None = None,
    draws: int = 2,
    arms: Sequence[str] = ("model", "backplay", "bare", "random"),
) -> dict[str, float]:
    """Each arm is a session in `folder`, so the same command goes on where it stopped.

    `random` gets `draws` attempts a game, since each one on a lost game is costly to play out.
    """
    changes = ["tasks.kinds=[]", f"tasks.limit={games}"]
    changes += [f"benchmark.data={data}"] * bool(data) + [f"policy.threads={threads}"] * bool(
        threads
    )
    recipe = load_recipe("alfworld-small", changes)
    # One engine for all arms: they draw the same seeds, so it remembers what they have in common.
    models, figures = Models(recipe.policy, recipe.designer), dict[str, float]()
    try:
        for arm in arms:
            kind = [] if arm == "bare" else [f"designer.kind={arm}"]
            kind += [f"rigger.attempts={draws}"] * (arm == "random")
            path = Path(folder) / f"{arm}.duckdb"
            with Session(path, load_recipe("alfworld-small", changes + kind)) as session:
                session.workshop.models = models
                try:
                    measured = _arm(session, arm, say)
                finally:
                    del session.workshop.models
            figures |= {f"{arm}_{name}": value for name, value in measured.items()}
    finally:
        models.close()
    return figures


def _arm(session: Session, arm: str, say: Callable[[str], None]) -> dict[str, float]:
    db = session.db
    if arm != "bare":
        session.run(report=lambda row: say(f"{arm}: {row['task']}: {row['phase']}"))
    hits = 0
    for row in db.rows("FROM iterations ORDER BY id"):
        sql = "SELECT stack FROM candidates WHERE iteration = ? AND decision = 'approved'"
        kept = [found["stack"] for found in db.rows(sql, row["id"])]
        if arm == "bare" or row["baseline"] == "accept":
            kept = [row["base"]]
        if kept:
            rate = _further(session, load_stack(db, kept[0]))
            hits += BAND[0] <= rate.wins / rate.n <= BAND[1]
            say(f"{arm}: {row['task']}: further rollouts won {rate}")
    games = len(session.workshop.tasks)
    spent = db.row("SELECT count(*) AS n FROM episode WHERE purpose <> 'evaluation'")["n"]
    low, high = Rate(hits, games).interval
    return {"in_band": hits / games, "in_band_low": low, "in_band_high": high, "rollouts": spent}


def _further(session: Session, stack: Stack) -> Rate:
    _, results = session.rigger().sampler.sample(stack, at_least(FURTHER), "evaluation")
    return Rate.of(result.outcome for result in results)
