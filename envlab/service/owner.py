"""The process that owns a session for the lab. It lives as long as its standard input."""

import os
import pickle
import sys
import threading
from contextlib import suppress

from envlab.core import log
from envlab.core.errors import EnvlabError
from envlab.core.streams import reserve_stdout
from envlab.service.channel import serving
from envlab.service.scheduler import Scheduler
from envlab.service.service import SessionService
from envlab.session.session import OpenSession


def main() -> None:
    output = reserve_stdout()
    path, recipe = pickle.loads(bytes.fromhex(sys.stdin.readline()))
    try:
        session = OpenSession(path, recipe)
    except EnvlabError as error:
        sys.exit(str(error))
    scheduler = Scheduler(session)

    def work() -> None:
        os.nice(10)  # the screen goes first. On Linux this is for one thread and those it starts
        scheduler.serve()

    with serving(session.path, SessionService(scheduler)):
        threading.Thread(target=work, daemon=True).start()
        print("ready", file=output, flush=True)
        with suppress(OSError), log.path_of(session.path).open("ab") as file:
            os.dup2(file.fileno(), 2)  # so that the log also holds a native crash's last words
        os.dup2(2, 1)
        with suppress(KeyboardInterrupt):
            sys.stdin.read()
    scheduler.cancel()
    session.give_up_more()
    session.db.close()
    session.close_benchmarks()
    os._exit(0)  # the model may be in the middle of a batch, and holds nothing worth waiting for


if __name__ == "__main__":
    main()
