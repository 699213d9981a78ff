"""How often each designer leaves an ALFWorld game with a stack that is won some of the time."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from envlab import store
from envlab.core.rate import Rate
from envlab.llm.models import Models
from envlab.loop.review import auto
from envlab.recipe.loading import load_recipe
from envlab.rollout.job import Job
from envlab.session.session import OpenSession
from envlab.store import Purpose, Verdict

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
    """Rig the games with each arm, in a session in `folder`, so that it can be resumed.

    `random` gets `draws` attempts a game, since each one on a lost game is costly to play out.
    """
    changes = ["tasks.kinds=[]", f"tasks.limit={games}"]
    changes += [f"benchmark.data={data}"] if data else []
    changes += [f"policy.threads={threads}"] if threads else []
    recipe = load_recipe("alfworld-small", changes)
    # One engine for all arms: they draw the same seeds, so it remembers what they have in common.
    figures: dict[str, float] = {}
    with closing(Models(recipe.policy, recipe.designer)) as models:
        for arm in arms:
            kind = [] if arm == "bare" else [f"designer.kind={arm}"]
            kind += [f"rigger.attempts={draws}"] if arm == "random" else []
            path = Path(folder) / f"{arm}.duckdb"
            with OpenSession(path, load_recipe("alfworld-small", changes + kind)) as session:
                session.models = models  # the session closes only those that it made
                measured = _arm(session, arm, say)
            figures |= {f"{arm}_{name}": value for name, value in measured.items()}
    return figures


def _arm(session: OpenSession, arm: str, say: Callable[[str], None]) -> dict[str, float]:
    db = session.db
    if arm != "bare":
        session.jobs.run(
            auto, report=lambda iteration: say(f"{arm}: {iteration.task}: {iteration.phase}")
        )
    hits = 0
    games = store.iterations.every(db)
    kept = {
        candidate.iteration: candidate.body for candidate in reversed(store.candidates.approved(db))
    }
    for game in games:
        if arm == "bare" or game.baseline is Verdict.ACCEPT:
            kept[game.id] = store.stacks.load(db, game.base)
        if game.id in kept:
            results = session.sampler(Job()).at_least(kept[game.id], FURTHER, Purpose.EVALUATION)
            rate = Rate.of(result.outcome for result in results)
            if BAND[0] <= rate.wins / rate.n <= BAND[1]:
                hits += 1
            say(f"{arm}: {game.task}: further rollouts won {rate}")
    spent = store.episodes.count(db, Purpose.BASELINE, Purpose.VALIDATION)
    share = hits / len(games)
    low, high = Rate(hits, len(games)).interval
    return {"in_band": share, "in_band_low": low, "in_band_high": high, "rollouts": spent}
