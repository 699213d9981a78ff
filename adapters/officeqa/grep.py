"""Searches files, in a process of its own: only so can a slow pattern be stopped."""

import json
import re
import signal
import sys
from itertools import islice
from pathlib import Path

MAX_MATCHES = 40
BEFORE, WIDTH = 100, 300  # characters shown of a line: before its match, and in all


def main() -> None:
    pattern, paths, seconds = json.load(sys.stdin)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    search = re.compile(pattern, re.IGNORECASE).search
    matches = (
        f"{path.name}:{number}: {line[max(0, found.start() - BEFORE) :][:WIDTH]}"
        for path in map(Path, paths)
        for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1)
        if (found := search(line))
    )
    shown = list(islice(matches, MAX_MATCHES))
    print(json.dumps("\n".join([*shown, "[more matches]"] if next(matches, None) else shown)))


if __name__ == "__main__":
    main()
