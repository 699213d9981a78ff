"""The rules of OfficeQA's scorer (databricks/officeqa, reward.py), and two plainer measures."""

import re
from collections import Counter
from typing import NamedTuple

MAX_LENGTH = 250
REACH = 20  # characters on each side of a number in which its unit counts
CURRENCY = "[$£€¥₹¢₩₽]"
NUMBER = r"-?\d+\.?\d*%?"
GROUPED = r"\d{1,3}(?:,\d{3})+"
UNITS = ("trillions?", "billions?|b", "millions?|m", "thousands?|k")  # the first that occurs
UNIT_WORDS = r"\b(?:(?:trillion|billion|million|thousand|hundred)s?|percent|percentage)\b"


class Number(NamedTuple):
    value: float
    unit: str | None = None

    @property
    def year(self) -> bool:
        return 1900 <= self.value <= 2100 and self.value.is_integer()

    def admits(self, other: "Number", tolerance: float) -> bool:
        near = abs(other.value - self.value) <= tolerance * abs(self.value)
        return near and (self.unit == other.unit or None in (self.unit, other.unit))


def final(reply: str) -> str:
    """Return the last tagged answer in a reply, or else the whole reply."""
    tagged = re.findall(r"<FINAL_ANSWER>(.*?)</FINAL_ANSWER>", reply, re.DOTALL | re.IGNORECASE)
    return str([reply, *tagged][-1]).strip()


def correct(gold: str, said: str, tolerance: float) -> bool:
    """Return whether `said` is a short line with the gold's numbers and words, and no others."""
    if len(said.splitlines()) != 1 or len(said) > MAX_LENGTH:
        return False
    if "unable to determine" in said.lower():
        return False
    wanted, given = _numbers(gold), _numbers(said)
    if not wanted:
        return not given and _phrase(gold) == _phrase(said)
    if re.search("<[^>]*>", said):
        return False
    if not (any(n.year for n in wanted) or (len(wanted) == 1 and _words(gold))):
        given = [n for n in given if not n.year]
    counted = len(given) == len(wanted)
    if len(wanted) > 1 and _bracketed(gold) and _lists(_items(gold), wanted, 0):
        in_order = counted and all(
            w.admits(g, tolerance) for w, g in zip(wanted, given, strict=True)
        )
        return in_order or _lists(_items(said), wanted, tolerance)
    ours, theirs = _words(gold), _words(said)
    worded = not ours or (bool(theirs) and (ours in theirs or theirs in ours))
    return counted and worded and all(any(w.admits(g, tolerance) for g in given) for w in wanted)


def exact_match(gold: str, said: str) -> float:
    """Return 1 if the two have the same words and numbers, and else 0."""
    return float(_tokens(gold) == _tokens(said))


def f1(gold: str, said: str) -> float:
    """Return the F1 score over words and numbers."""
    ours, theirs = _tokens(gold), _tokens(said)
    shared = (Counter(ours) & Counter(theirs)).total()
    return shared and 2 * shared / (len(ours) + len(theirs))


def _tokens(text: str) -> list[str]:
    return re.findall(r"-?\d+(?:\.\d+)?|[^\W\d]+", _ungrouped(_tidy(text)))


def _numbers(text: str) -> list[Number]:
    text = _ungrouped(_signed(_tidy(text)))
    found = []
    for match in re.finditer(NUMBER, text):
        around = text[max(0, match.start() - REACH) : match.end() + REACH]
        unit = next((unit for unit in UNITS if re.search(rf"\b({unit})\b", around)), None)
        found.append(Number(float(match[0].rstrip("%")), unit))
    return found


def _lists(items: list[str], wanted: list[Number], tolerance: float) -> bool:
    """Return whether the items read as `wanted`. A comma may part numbers, or digits."""
    if not (items and wanted):
        return not (items or wanted)
    for end in range(1, len(items) + 1):
        text = _signed(",".join(items[:end]).strip())
        if re.fullmatch(rf"-?(?:{GROUPED}|\d+)(?:\.\d+)?%?", text):
            number = Number(float(text.rstrip("%").replace(",", "")))
            if wanted[0].admits(number, tolerance) and _lists(items[end:], wanted[1:], tolerance):
                return True
    return False


def _items(text: str) -> list[str]:
    return _tidy(_bracketed(text) or text).split(",")


def _bracketed(text: str) -> str | None:
    """Return the inside of the only list in `text`, if no digit stands outside it."""
    parts = re.split(r"\[([^\[\]]+)\]", text)
    return parts[1] if len(parts) == 3 and not re.search(r"\d", parts[0] + parts[2]) else None


def _tidy(text: str) -> str:
    return " ".join(text.lower().replace("\N{MINUS SIGN}", "-").split())


def _signed(text: str) -> str:
    """Drop currency signs, and read an accountant's (5) as -5. A (1999) stays a year."""

    def negate(match: re.Match[str]) -> str:
        year = not match[1] and Number(float(match[2].replace(",", ""))).year
        return match[0] if year else f"-{match[2]}"

    text = re.sub(rf"\( ?({CURRENCY})? ?((?:{GROUPED}|\d+)(?:\.\d+)?) ?\)", negate, text)
    return re.sub(CURRENCY, "", text)


def _ungrouped(text: str) -> str:
    return re.sub(rf"(?<![\d.]){GROUPED}(?!\d)", lambda match: match[0].replace(",", ""), text)


def _words(text: str) -> str:
    """Return the text without numbers, units and punctuation, unless one letter is left."""
    left = re.sub(UNIT_WORDS, "", re.sub(f"{NUMBER}|,", "", _tidy(text)))
    words = " ".join(re.findall(r"\w+", left))
    return words if len(words) > 1 else ""


def _phrase(text: str) -> str:
    return " ".join(re.sub(r"\([^)]*\)", "", text.lower().strip().strip("\"'")).split())
