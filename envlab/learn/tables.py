"""The results in words and cells, the same on the command line, in the lab and in the report."""

from collections import defaultdict

from envlab.core.rate import Rate
from envlab.store import Row

Lines = dict[str, list[tuple[int, float, float, float]]]  # for each arm: x, a rate, its interval


def sections(results: Row) -> dict[str, list[dict[str, str]]]:
    """Each table that has rows, by its title."""
    found = {
        f"Held-out tasks after round {results['round']}": _arms(results),
        "Differences, paired by task": _differences(results),
        "By round": _rounds(results),
        "Training": _training(results),
        "By split": _parts(results, "splits"),
        "By task type": _parts(results, "kinds"),
    }
    return {title: rows for title, rows in found.items() if rows}


def _rounds(results: Row) -> list[dict[str, str]]:
    rounds: dict[int, dict[str, str]] = defaultdict(dict)
    for row in results["curves"] * (results["round"] > 1):
        rounds[row["round"]][row["arm"]] = _success(row)
    return [
        {"Round": str(number), **{arm: cells.get(arm, "") for arm in results["arms"]}}
        for number, cells in rounds.items()
    ]


def _arms(results: Row) -> list[dict[str, str]]:
    return [
        {
            "Arm": name,
            "Won": f"{arm['wins']}/{arm['episodes']}",
            "Success (95%)": _success(arm),
            "Steps": _number(arm["steps"], ".1f"),
            "Wins by seed": " ".join(map(str, arm["wins_by_seed"])),
            "Rollouts": str(arm["rigging"] + arm["training"]),
            **({"Skills": str(arm["skills"])} if arm["learner"] == "skills" else {}),
        }
        for name, arm in results["arms"].items()
    ]


def _differences(results: Row) -> list[dict[str, str]]:
    return [
        {"Paired": f"{gap['arm']} – {gap['against']}", **_gap(gap)}
        for gap in results["differences"]
    ]


def _parts(results: Row, by: str) -> list[dict[str, str]]:
    """By `splits` or by `kinds`; nothing if there is only one."""
    arms, title = results["arms"], {"splits": "Split", "kinds": "Task type"}[by]
    parts = list(dict.fromkeys(part for arm in arms.values() for part in arm[by]))
    main = {gap["arm"]: gap for gap in reversed(results["differences"])} | {
        gap["arm"]: gap for gap in results["differences"] if gap["against"] == "original"
    }
    return [
        {
            title: part,
            "Arm": name,
            "Won": f"{found['wins']}/{found['episodes']}",
            "Success (95%)": _success(found),
            "Steps": _number(found["steps"], ".1f"),
            **_against(main.get(name), by, part),
        }
        for part in parts * (len(parts) > 1)
        for name, arm in arms.items()
        if (found := arm[by].get(part))
    ]


def _training(results: Row) -> list[dict[str, str]]:
    arms = defaultdict(list)
    for step in results["training"]:
        arms[step["arm"]].append(step)
    return [
        {
            "Arm": arm,
            "Steps": str(len(steps)),
            "Won while training": _pooled(steps, "wins", "n"),
            "Groups with a gradient": _pooled(steps, "useful", "groups"),
        }
        for arm, steps in arms.items()
    ]


def plots(results: Row) -> dict[str, Lines]:
    found = {
        "Held-out success by round": _round_lines(results),
        "Success by step while training": _step_lines(results),
    }
    return {title: lines for title, lines in found.items() if lines}


def _round_lines(results: Row) -> Lines:
    """None, while there is only one round."""
    lines: Lines = defaultdict(list)
    for row in results["curves"] * (results["round"] > 1):
        if row["episodes"]:
            lines[row["arm"]].append((row["round"], row["success"], row["low"], row["high"]))
    return lines


def _step_lines(results: Row) -> Lines:
    """An arm's steps are counted on through its rounds."""
    lines: Lines = defaultdict(list)
    for row in results["training"]:
        line, rate = lines[row["arm"]], Rate(row["wins"], row["n"])
        line.append((len(line) + 1, rate.wins / rate.n, *rate.interval))
    return lines


def sentences(results: Row) -> list[str]:
    """What the evidence shows, and what limits it."""
    arms = results["arms"]
    said = [_sentence(gap) for gap in results["differences"] if gap["arm"] == "harnessed"]
    for name, arm in arms.items():
        if name != "none" and not (arm["skills"] or arm["lora"]):
            said.append(f"{name} found nothing to learn from, so it plays as none does.")
        if arm["errors"]:
            said.append(f"{name}: {arm['errors']} episodes ended in an error and are not counted.")
    return said


def _success(figures: Row) -> str:
    if not figures["episodes"]:
        return "no rollouts"
    return f"{figures['success']:.0%} ({100 * figures['low']:.0f}–{figures['high']:.0%})"


def _sentence(gap: Row) -> str:
    one, other = gap["arm"], gap["against"]
    if gap["finding"] == "too little evidence":
        return (
            f"There is too little evidence to tell {one} from {other}: "
            f"they differ on {gap['differing']} of {gap['tasks']} tasks."
        )
    if gap["finding"] == "no clear difference":
        return f"There is no clear difference between {one} and {other}: the interval holds zero."
    return f"{one} does {gap['finding']} than {other}, by {abs(100 * gap['success']):.1f} points."


def _gap(gap: Row) -> dict[str, str]:
    return {"Points (95%)": _span(gap, "success", 100), "Steps (95%)": _span(gap, "steps", 1)}


def _against(gap: Row | None, by: str, part: str) -> dict[str, str]:
    if gap is None or part not in gap[by]:
        return {"Against": "", "Points (95%)": "", "Steps (95%)": ""}
    return {"Against": gap["against"], **_gap(gap[by][part])}


def _span(gap: Row, name: str, scale: int) -> str:
    """An interval of no width says only that no task differed, so it is not shown."""
    if gap[f"{name}_low"] == gap[f"{name}_high"]:
        return _number(gap[name] and scale * gap[name], "+.1f")
    mean, low, high = (scale * gap[f"{name}{end}"] for end in ("", "_low", "_high"))
    return f"{mean:+.1f} ({low:+.1f} to {high:+.1f})"


def _pooled(rows: list[Row], part: str, whole: str) -> str:
    return str(Rate(sum(row[part] for row in rows), sum(row[whole] for row in rows)))


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
