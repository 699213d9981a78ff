"""What can be said of a command's target and of its text, from the screen and the goal alone."""

from collections import defaultdict

from envlab.core.groups import grouped
from envlab.teachers.search.commands.screen import ScreenLine
from envlab.teachers.search.commands.situation import Command, Situation
from envlab.teachers.search.commands.wording import PUNCTUATION, Phrase

FAR = 6  # places, beyond which they are not told apart

# Before any win, it prefers what the goal names, in the goal's order, and what is new.
PRIOR = {
    "named quoted": 2.0,
    "named exact": 1.0,
    "named loose": 0.5,
    "named first": 1.0,
    "named next line": 1.0,
    "new": 1.0,
    "touched": -1.0,
    "done before": -2.0,
    "writes while a text is left": 3.0,
    "writes over a named line": 4.0,
    "first untouched": 0.5,
    "quoted": 3.0,
    "first unwritten": 1.0,
    "written": -1.0,
    "shown and named": 1.5,
    "under target": 2.0,
    "after a named line": 1.5,
    "after its caption": 3.0,
    "its place is named": 1.5,
    "piece": -2.0,
}


def of_targets(situation: Situation) -> dict[ScreenLine, list[str]]:
    """Return the features of each thing that can be acted on."""
    found = {line: [line.kind, *line.marks, f"says {line.label}"] for line in situation.targets}
    for more in (_by_name(situation), _by_place(situation), _by_history(situation)):
        for line, features in more.items():
            found[line] += features
    return found


def of_command(situation: Situation, aim: Command) -> list[str]:
    """Return the features that depend on the verb as well."""
    features = []
    earlier = [own for own in situation.done if own.target.handle == aim.target.handle]
    if any(own.signature == aim.signature for own in earlier):
        features.append("done before")
    if aim.signature.takes_text:
        if not situation.written.issuperset(situation.wording.quoted):
            features.append("writes while a text is left")
        if any(line in situation.mentions for line in _under(situation.lines, aim.target)):
            features.append("writes over a named line")
    return features


def of_texts(situation: Situation, target: ScreenLine) -> dict[str, list[str]]:
    """Return each text that could be written into a target, with its features."""
    found: dict[str, list[str]] = defaultdict(list)
    caption = situation.caption(target)
    for phrase in situation.wording.phrases:
        found[phrase.text] += _of_phrase(phrase, caption)
    for quoted in situation.wording.quoted:
        found[quoted.upper()].append("in upper case")
        found[quoted.lower()].append("in lower case")
    for text, features in _shown_texts(situation, target):
        found[text] += features
    unwritten = [text for text in situation.wording.quoted if text not in situation.written]
    for text in unwritten[:1]:
        found[text].append("first unwritten")
    for text in found.keys() & situation.written:
        found[text].append("written")
    return found


def _by_name(situation: Situation) -> dict[ScreenLine, list[str]]:
    mentions = situation.mentions
    waiting = [
        line
        for line in situation.targets
        if line in mentions and line.handle not in situation.touched
    ]
    first = min((mentions[line].position for line in waiting), default=None)
    found: dict[ScreenLine, list[str]] = {}
    distance = None  # in targets, from the last line that the goal names
    for line, following in zip(situation.lines, [*situation.lines[1:], None], strict=True):
        if line in mentions:
            distance = 0
        if not line.handle:
            continue
        features = found[line] = [f"{min(len(waiting), 2)} named are left"]
        if line in mentions:
            features.append(f"named {mentions[line].closeness}")
            if line in waiting:
                features.append(
                    "named first" if mentions[line].position == first else "named later"
                )
            continue
        features.append("not named" if line.label else "no label")
        if following in mentions and following and not following.handle:
            features.append("named next line")
        if distance is not None:
            distance += 1
            features.append(f"{min(distance, FAR)} below a named line")
    return found


def _by_place(situation: Situation) -> dict[ScreenLine, list[str]]:
    found: dict[ScreenLine, list[str]] = {}
    for alike in grouped(situation.targets, lambda line: line.kind).values():
        for place, line in enumerate(alike, start=1):
            found[line] = [f"place {min(place, FAR)}"]
            found[line].append(f"place {min(len(alike) - place, FAR)} from the end")
            if place in situation.wording.numbers:
                found[line].append("its place is named")
            if place > 1:
                found[line] += [f"follows one that is {mark}" for mark in alike[place - 2].marks]
        untouched = [line for line in alike if line.handle not in situation.touched]
        for line in untouched[:1]:
            found[line].append("first untouched")
    return found


def _by_history(situation: Situation) -> dict[ScreenLine, list[str]]:
    last = " ".join(situation.done[-1].sort) if situation.done else "the start"
    has_text = not situation.written.issuperset(situation.wording.quoted)
    found: dict[ScreenLine, list[str]] = {}
    for line in situation.targets:
        found[line] = [f"after {last}", "a text is left" if has_text else "no text is left"]
        if line.handle in situation.touched:
            found[line].append("touched")
        if line.handle in situation.new:
            found[line].append("new")
    return found


def _of_phrase(phrase: Phrase, caption: str) -> list[str]:
    features = [
        "quoted" if phrase.is_quoted else f"word like {_shape(phrase.text)}",
        f"follows {phrase.before[0]}",
        f"precedes {phrase.after}",
        f"follows {phrase.before[0]} for {caption}",
        f"word like {_shape(phrase.text)} for {caption}",
    ]
    if any(word and word in caption.split() for word in phrase.before):
        features.append("after its caption")
    return features


def _shown_texts(situation: Situation, target: ScreenLine) -> list[tuple[str, list[str]]]:
    found = []
    lines = situation.lines
    caption = situation.caption(target)
    inner = _under(lines, target)
    with_text = [line for line in lines if any(line.texts) and line != target]
    for alike in grouped(with_text, lambda line: line.kind).values():
        for place, line in enumerate(alike, start=1):
            above = lines[max(0, line.number - 1)]
            features = [f"shown in {line.kind}"]
            if line in situation.mentions:
                features.append("shown and named")
            if line in inner:
                features.append("under target")
            if above in situation.mentions and above.kind == line.kind:
                features.append("after a named line")
            if above.label.lower() == caption and above.kind == line.kind:
                features.append("after its caption")
            if place in situation.wording.numbers:
                features.append("its place is named")
            found.append((line.texts[-1], features))
            found += _pieces(line.texts[-1], situation.wording.numbers)
    return found


def _pieces(text: str, numbers: set[int]) -> list[tuple[str, list[str]]]:
    """Return those words of a text that a goal may ask for: by their number, or at either end."""
    words = [word.strip(PUNCTUATION) for word in text.split()]
    if len(words) < 2:
        return []
    found = [(words[0], ["piece", "first piece"]), (words[-1], ["piece", "last piece"])]
    for number in sorted(numbers):
        if 0 < number <= len(words):
            found.append((words[number - 1], ["piece", "numbered piece", "its place is named"]))
    return found


def _under(lines: tuple[ScreenLine, ...], target: ScreenLine) -> list[ScreenLine]:
    inner = []
    for line in lines[target.number + 1 :]:
        if line.indent <= target.indent:
            break
        inner.append(line)
    return inner


def _shape(word: str) -> str:
    if word[-1].isdigit():
        return "1"
    return "A" if word[0].isupper() else "a"
