"""The worker's side: answer calls on one adapter, a JSON line each, until input ends."""

import os
import signal
import sys

from envlab.core import loading, wire
from envlab.core.errors import EnvlabError, InputError


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the owner decides what Ctrl-C means
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever the benchmark prints must not reach the replies
    env = None
    try:
        for line in sys.stdin.buffer:
            method, args = wire.decode(line)
            try:
                if env is None:
                    address, data, options = args
                    env = loading.create(loading.load(address), data, options)
                    reply: dict[str, object] = {"value": None}
                else:
                    reply = {"value": loading.call(env, method, *args)}
            except EnvlabError as error:
                reply = {"error": str(error), "input": isinstance(error, InputError)}
            replies.write(wire.encode(reply))
            replies.flush()
    finally:
        if env is not None:
            env.close()


if __name__ == "__main__":
    main()
