"""The process that owns a session for the lab. It lives as long as its standard input."""

import json
import os
import sys
import threading
from contextlib import suppress

from envlab.core.errors import EnvlabError
from envlab.lab.channel import serving
from envlab.lab.desk import Desk
from envlab.lab.driver import Driver
from envlab.lab.recipe import Recipe
from envlab.lab.session import Session


def main() -> None:
    path, recipe = json.loads(sys.stdin.readline())
    try:
        session = Session(path, recipe and Recipe.model_validate(recipe))
    except EnvlabError as error:
        sys.exit(str(error))
    driver = Driver(session)

    def work() -> None:
        os.nice(10)  # the screen goes first. On Linux this is for one thread and those it starts
        driver.serve()

    with serving(session.path, Desk(driver)):
        threading.Thread(target=work, daemon=True).start()
        print("ready", flush=True)
        os.dup2(2, 1)
        with suppress(KeyboardInterrupt):
            sys.stdin.read()
    driver.cancel()
    session.db.close()
    session.workshop.benchmarks.close()
    os._exit(0)  # the model may be in the middle of a batch, and holds nothing worth waiting for


if __name__ == "__main__":
    main()
