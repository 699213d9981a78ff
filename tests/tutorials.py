"""The commands of a tutorial, as a reader would copy them."""

import os
import re
import shlex

from tests.support import ROOT, envlab

TAKE_SETTINGS = ("score", "eval", "harden")


def commands(page):
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def follow(lines, settings):
    """Run envlab's commands at the size of `settings`. Return each one's JSON, by its name."""
    found = {}
    for program, *words in lines:
        if program == "cd":
            os.chdir(*words)  # each test's folder is restored after it
        elif program == "envlab":
            smaller = settings if words[0] in TAKE_SETTINGS else ()
            found[words[0]] = envlab(*words, *smaller, "--json")
    return found
