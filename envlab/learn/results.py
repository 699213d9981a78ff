"""The comparison of the arms, from a session's `arms` and `scores`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import itemgetter
from statistics import fmean

from envlab.learn.intervals import clustered, resampled
from envlab.store import Query, Row

ORDER = ("none", "original", "harnessed", "mixed", "solutions", "backplay", "random", "imported")
FEWEST_TASKS = 10
FEWEST_DIFFERING = 6  # with fewer, not even a clean sweep is rarer than 5% by chance


def results(query: Query) -> Row:
    """The newest round that has been scored, and each round's success for the curves."""
    scores = query("FROM scores ORDER BY round, task, seed")
    scores.sort(key=lambda row: (row["round"], ORDER.index(row["arm"])))
    played = {key: list(rows) for key, rows in groupby(scores, itemgetter("round", "arm"))}
    last = max((round for round, _ in played), default=0)
    now = {arm: rows for (round, arm), rows in played.items() if round == last}
    costs = query(
        f"""SELECT name, sum(rigging)::INTEGER AS rigging, sum(training)::INTEGER AS training,
                   arg_max(learner, round) AS learner, arg_max(knowledge->>'lora', round) AS lora,
                   arg_max(json_array_length(knowledge->'skills'), round) AS skills
            FROM arms WHERE round <= {last:d} GROUP BY name"""
    )
    spent = {row.pop("name"): row for row in costs}
    pairs = [("harnessed", arm) for arm in now if arm != "harnessed" and "harnessed" in now]
    pairs += [(arm, "none") for arm in now if arm not in ("none", "harnessed") and "none" in now]
    return {
        "round": last,
        "arms": {arm: {**_broken_down(figures, now[arm]), **spent[arm]} for arm in now},
        "differences": [
            {"arm": one, "against": other, **_broken_down(difference, now[one], now[other])}
            for one, other in pairs
        ],
        "curves": [
            {"arm": arm, "round": round, **figures(rows)} for (round, arm), rows in played.items()
        ],
        "training": query(
            """SELECT arm, round, step, wins, n, groups, useful, loss FROM gradients
               WHERE run IN (SELECT arg_max(run, id) FROM gradients GROUP BY arm, round)
               ORDER BY arm, round, step"""
        ),
    }


def figures(rows: list[Row]) -> Row:
    counted = [row for row in rows if row["outcome"] != "error"]
    wins, rates = [r["length"] for r in counted if _won(r)], _by_task(counted, _won)
    low, high = clustered(list(rates.values()), len(counted)) if counted else (0.0, 1.0)
    seeds = sorted({row["seed"] for row in rows})
    return {
        "tasks": len(rates),
        "episodes": len(counted),
        "errors": len(rows) - len(counted),
        "wins": len(wins),
        "success": _mean(rates.values()),
        "low": low,
        "high": high,
        "steps": _mean(_by_task(counted, itemgetter("length")).values()),
        "steps_to_win": _mean(wins),
        "wins_by_seed": [sum(_won(r) for r in counted if r["seed"] == seed) for seed in seeds],
    }


def difference(one: list[Row], other: list[Row]) -> Row:
    """Paired by task, over the seeds that both played without an error."""
    theirs = {(row["task"], row["seed"]): row for row in other if row["outcome"] != "error"}
    gaps = [
        {"task": a["task"], "success": _won(a) - _won(b), "steps": a["length"] - b["length"]}
        for a in one
        if a["outcome"] != "error" and (b := theirs.get((a["task"], a["seed"])))
    ]
    success, steps = (list(_by_task(gaps, itemgetter(k)).values()) for k in ("success", "steps"))
    found: Row = {"tasks": len(success), "differing": sum(gap != 0 for gap in success)}
    for name, values in (("success", success), ("steps", steps)):
        low, high = resampled(values) if values[1:] else (None, None)
        found |= {name: _mean(values), f"{name}_low": low, f"{name}_high": high}
    return {**found, "finding": _finding(found)}


def disagreements(query: Query, one: str, other: str) -> list[Row]:
    """The tasks that two arms win unequally, each with one seed's episodes that show it."""
    rows = query("FROM scores WHERE round = (SELECT max(round) FROM scores) ORDER BY task, seed")
    found = []
    for task, group in groupby(rows, itemgetter("task")):
        played = list(group)
        mine, theirs = ([row for row in played if row["arm"] == arm] for arm in (one, other))
        pairs = [p for p in zip(mine, theirs, strict=False) if "error" not in map(_outcome, p)]
        wins = [sum(_won(pair[side]) for pair in pairs) for side in (0, 1)]
        if wins[0] != wins[1]:
            sign = 1 if wins[0] > wins[1] else -1
            telling = next(pair for pair in pairs if _won(pair[0]) - _won(pair[1]) == sign)
            episodes = [row["episode"] for row in telling]
            found.append({"task": task, "wins": wins, "n": len(pairs), "episodes": episodes})
    return sorted(found, key=lambda row: row["wins"][1] - row["wins"][0])


def _finding(found: Row) -> str:
    if found["tasks"] < FEWEST_TASKS or found["differing"] < FEWEST_DIFFERING:
        return "too little evidence"
    if found["success_low"] > 0:
        return "better"
    return "worse" if found["success_high"] < 0 else "no clear difference"


def _broken_down(measure: Callable[..., Row], *arms: list[Row]) -> Row:
    def by(key: str) -> Row:
        values = sorted({row[key] for row in arms[0]} - {""})
        return {v: measure(*([r for r in rows if r[key] == v] for rows in arms)) for v in values}

    return {**measure(*arms), "splits": by("split"), "kinds": by("kind")}


def _by_task(rows: list[Row], value: Callable[[Row], float]) -> dict[str, float]:
    values = defaultdict(list)
    for row in rows:
        values[row["task"]].append(value(row))
    return {task: fmean(found) for task, found in values.items()}


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None


def _outcome(row: Row) -> str:
    return str(row["outcome"])


def _won(row: Row) -> int:
    return int(row["outcome"] == "won")
